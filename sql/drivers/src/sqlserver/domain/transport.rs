//! TDS packets, and the streams that carry them.

use std::collections::VecDeque;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::net::TcpStream;

use super::messages::{self, Encryption, PRELOGIN, REPLY};

const HEADER: usize = 8;
/// The size that holds until the login is over.
const PACKET: usize = 4096;
const LONGEST_REPLY: usize = 1 << 20;

pub(super) trait Stream: AsyncRead + AsyncWrite + Unpin + Send + Sync {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send + Sync> Stream for T {}

fn packets(kind: u8, message: &[u8]) -> Bytes {
    let (mut all, count) = (Vec::new(), message.len().div_ceil(PACKET - HEADER));
    for (number, content) in (1..).zip(message.chunks(PACKET - HEADER)) {
        let [high, low] = ((HEADER + content.len()) as u16).to_be_bytes();
        all.extend([kind, u8::from(number == count), high, low, 0, 0, number as u8, 0]);
        all.extend_from_slice(content);
    }
    all.into()
}

fn content_length(header: &[u8]) -> io::Result<usize> {
    let length = usize::from(u16::from_be_bytes([header[2], header[3]]));
    let length = length.checked_sub(HEADER).filter(|&length| length > 0 && [REPLY, PRELOGIN].contains(&header[0]));
    length.ok_or_else(|| io::Error::other("the answer is not SQL Server's"))
}

/// An empty message is not sent.
pub(super) async fn send(stream: &mut impl Stream, kind: u8, message: &[u8]) -> io::Result<()> {
    stream.write_all(&packets(kind, message)).await?;
    stream.flush().await
}

pub(super) async fn receive(stream: &mut impl Stream) -> io::Result<Vec<u8>> {
    let (mut message, mut header) = (Vec::new(), [0; HEADER]);
    while header[1] & 1 == 0 {
        if message.len() > LONGEST_REPLY {
            return Err(io::Error::other("the answer does not end"));
        }
        stream.read_exact(&mut header).await?;
        let start = message.len();
        message.resize(start + content_length(&header)?, 0);
        stream.read_exact(&mut message[start..]).await?;
    }
    Ok(message)
}

/// What tiberius reads and writes.
pub(crate) struct Transport {
    stream: Box<dyn Stream>,
    /// The replies to the login that tiberius believes it makes. Until it has had them, what it writes goes nowhere.
    replies: VecDeque<Bytes>,
}

impl Transport {
    pub(in crate::sqlserver) fn new(socket: TcpStream) -> Self {
        Self { stream: Box::new(socket), replies: VecDeque::new() }
    }

    /// `reply` is the server's last word on the login. Any encryption is already in `stream`.
    pub(super) fn logged_in(stream: Box<dyn Stream>, reply: &[u8]) -> Self {
        Self {
            stream,
            replies: [packets(REPLY, &messages::prelogin(Encryption::Nothing)), packets(REPLY, reply)].into(),
        }
    }
}

impl AsyncRead for Transport {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let Some(reply) = self.replies.front_mut() else {
            return Pin::new(&mut self.stream).poll_read(context, buffer);
        };
        buffer.put_slice(&reply.split_to(reply.len().min(buffer.remaining())));
        self.replies.pop_front_if(|reply| reply.is_empty());
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Transport {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        if self.replies.is_empty() {
            Pin::new(&mut self.stream).poll_write(context, bytes)
        } else {
            Poll::Ready(Ok(bytes.len()))
        }
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

/// A socket on which, before TDS 8, the TLS handshake travels inside PRELOGIN packets.
pub(super) struct Enveloped {
    socket: TcpStream,
    is_handshaking: bool,
    /// Of the packet being read: as much of its header as has come, then how much of its content has not.
    header: Vec<u8>,
    unread: usize,
    /// Written since the last flush, and then in packets.
    message: Vec<u8>,
    unsent: Bytes,
}

impl Enveloped {
    pub(super) fn new(socket: TcpStream) -> Self {
        Self { socket, is_handshaking: true, header: Vec::new(), unread: 0, message: Vec::new(), unsent: Bytes::new() }
    }

    pub(super) fn end_handshake(&mut self) {
        self.is_handshaking = false;
    }

    /// Up to `most` bytes. The end of the stream is an error.
    fn poll_some(&mut self, context: &mut Context<'_>, most: usize) -> Poll<io::Result<Vec<u8>>> {
        let mut bytes = vec![0; most];
        let mut buffer = ReadBuf::new(&mut bytes);
        ready!(Pin::new(&mut self.socket).poll_read(context, &mut buffer))?;
        Poll::Ready(
            Some(buffer.filled().to_vec()).filter(|it| !it.is_empty()).ok_or(io::ErrorKind::UnexpectedEof.into()),
        )
    }
}

impl AsyncRead for Enveloped {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if !self.is_handshaking {
            return Pin::new(&mut self.socket).poll_read(context, buffer);
        }
        while self.unread == 0 {
            let missing = HEADER - self.header.len();
            let more = ready!(self.poll_some(context, missing))?;
            self.header.extend(more);
            if self.header.len() == HEADER {
                self.unread = content_length(&std::mem::take(&mut self.header))?;
            }
        }
        let most = self.unread.min(buffer.remaining());
        let content = ready!(self.poll_some(context, most))?;
        self.unread -= content.len();
        buffer.put_slice(&content);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Enveloped {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        if !self.is_handshaking {
            return Pin::new(&mut self.socket).poll_write(context, bytes);
        }
        self.message.extend_from_slice(bytes);
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let Self { socket, message, unsent, .. } = &mut *self;
        while !(unsent.is_empty() && message.is_empty()) {
            if unsent.is_empty() {
                *unsent = packets(PRELOGIN, &std::mem::take(message));
            }
            let count = ready!(Pin::new(&mut *socket).poll_write(context, unsent))?;
            unsent.advance(count);
        }
        Pin::new(socket).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(context)
    }
}
