//! Takes a file's wrappers off, one inside another.

use std::io::{self, Read, Seek};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use nybble_diagnostics::Error;

use super::members::{Bzip2, Gzip, Members, Zstd};
use super::window::{DataSet, Stream, refusal};
use super::xmit::Xmit;
use super::zip::{self, Seekable};
use crate::limits;
use crate::options::Compression;

/// Enough to tell any wrapper.
const SIGNATURE: u64 = 10;

#[derive(Clone, Copy, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub(super) enum Wrapper {
    Gzip,
    Bzip2,
    Zstd,
    Zip,
    #[strum(to_string = "XMIT")]
    Xmit,
}

impl Wrapper {
    pub(super) fn of(start: &[u8], compression: Compression) -> Option<Self> {
        Some(match start {
            _ if compression == Compression::None => return None,
            _ if compression == Compression::Gzip => Self::Gzip,
            [0x1F, 0x8B, 0x08, ..] => Self::Gzip,
            // A block follows, or the end of an empty stream.
            [b'B', b'Z', b'h', b'1'..=b'9', rest @ ..]
                if rest.starts_with(b"1AY&SY") || rest.starts_with(b"\x17rE8P") =>
            {
                Self::Bzip2
            }
            [0x28, 0xB5, 0x2F, 0xFD, ..] | [0x50, 0x2A, 0x4D, 0x18, ..] => Self::Zstd,
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => Self::Zip,
            // A control record's first segment, and INMR01.
            [_, 0xA0 | 0xE0, 0xC9, 0xD5, 0xD4, 0xD9, 0xF0, 0xF1, ..] => Self::Xmit,
            _ => return None,
        })
    }

    /// Says whose fault an error is, unless that is known.
    fn blame(self, error: io::Error) -> io::Error {
        if error.raw_os_error().is_some() || error.get_ref().is_some_and(|inner| inner.is::<Error>()) {
            return error;
        }
        refusal(
            format!("its {self} data is damaged or cut off: {error}"),
            &format!("transfer it again in binary mode; if it is not {self}, add --compression none"),
        )
    }
}

/// What one wrapper holds.
struct Content {
    wrapper: Wrapper,
    stream: Stream,
    given: u64,
    stored: Arc<AtomicU64>,
}

impl Read for Content {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.stream.read(buffer).map_err(|error| self.wrapper.blame(error))?;
        self.given += count as u64;
        if self.given > limits::FREE_EXPANSION + limits::EXPANSION * self.stored.load(Ordering::Relaxed) {
            return Err(refusal(
                format!("its {} data expands more than {} times", self.wrapper, limits::EXPANSION),
                "if it really is a file of records, unpack it first",
            ));
        }
        Ok(count)
    }
}

pub(super) struct Unpacked {
    pub(super) stream: Stream,
    pub(super) data_set: Option<DataSet>,
    /// It had no wrapper.
    pub(super) is_plain: bool,
}

/// The content of `stream`. `stored` counts the bytes that are taken from it, or from `file`, which has them too.
pub(super) fn unpack(
    mut stream: Stream,
    mut file: Option<Box<dyn Seekable>>,
    mut compression: Compression,
    stored: &Arc<AtomicU64>,
) -> io::Result<Unpacked> {
    let mut data_set = None;
    for depth in 0..=limits::WRAPPERS {
        let mut start = Vec::new();
        (&mut stream).take(SIGNATURE).read_to_end(&mut start)?;
        let wrapper = Wrapper::of(&start, compression);
        stream = Box::new(io::Cursor::new(start).chain(stream));
        let Some(wrapper) = wrapper else { return Ok(Unpacked { stream, data_set, is_plain: depth == 0 }) };
        let (file, blame) = (file.take(), |error| wrapper.blame(error));
        data_set = None;
        let content: Stream = match wrapper {
            Wrapper::Gzip => Box::new(Members::<Gzip>::open(stream)?),
            Wrapper::Bzip2 => Box::new(Members::<Bzip2>::open(stream)?),
            Wrapper::Zstd => Box::new(Members::<Zstd>::open(stream)?),
            Wrapper::Xmit => {
                let xmit = Xmit::open(stream).map_err(blame)?;
                data_set = Some(xmit.data_set());
                Box::new(xmit)
            }
            Wrapper::Zip => match zip::open(file.map_or_else(|| spool(stream), Ok)?).map_err(blame)? {
                zip::Opened::Member(member) => member,
                zip::Opened::Document(stream) => return Ok(Unpacked { stream, data_set: None, is_plain: false }),
            },
        };
        stream = Box::new(Content { wrapper, stream: content, given: 0, stored: Arc::clone(stored) });
        if compression == Compression::Gzip {
            compression = Compression::None;
        }
    }
    Err(refusal(format!("it has more than {} wrappers, one inside another", limits::WRAPPERS), "unpack it first"))
}

/// A zip file's directory is at its end.
fn spool(mut stream: Stream) -> io::Result<Box<dyn Seekable>> {
    let mut file = tempfile::tempfile()?;
    io::copy(&mut stream, &mut file)?;
    file.rewind()?;
    Ok(Box::new(file))
}
