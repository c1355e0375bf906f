//! The thread that cuts inputs into chunks and hands them to rayon.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use crossbeam_channel::{Receiver, Sender, bounded};
use nybble_diagnostics::{Error, ErrorKind, Result};

use super::assemble::Assembler;
use super::chunk::{self, Decoded};
use super::cutter::Cutter;
use super::{Decoder, Layout, Total};
use crate::input::{Input, Window};
use crate::options::Anomaly;
use crate::split::Anchor;

/// What the reader receives, in file order.
pub(super) enum Message {
    /// A chunk that may still be being decoded.
    Chunk(Receiver<Result<Decoded>>),
    /// A record from before a split, which its own may belong to.
    Parent(Box<Decoded>),
    /// The end of a file, or of all reading.
    End(Result<()>),
}

pub(super) fn feed(decoder: &Decoder, inputs: &[Input], progress: &Arc<AtomicU64>, messages: &Sender<Message>) {
    for (file, input) in inputs.iter().enumerate() {
        let outcome = feed_file(decoder, (file, input), progress, messages);
        // A file that changed explains any other error.
        let outcome = input.check_unchanged(None).and(outcome);
        let failed = outcome.is_err();
        if messages.send(Message::End(outcome)).is_err() || failed {
            return;
        }
    }
}

/// An input's content, and the decoder for it.
fn open(decoder: Decoder, input: &Input, progress: &Arc<AtomicU64>) -> Result<(Decoder, Window)> {
    let (window, layout) = match &input.split {
        Some(split) => {
            (input.plain_window(split.bytes(), progress)?, decoder.layout.counting(split.counts_characters)?)
        }
        None => {
            let window = input.window(decoder.layout.options.compression, progress)?;
            let layout = decoder.layout.for_file(input, window.data_set)?;
            (window, layout)
        }
    };
    let layout = layout.map_or(decoder.layout, Arc::new);
    Ok((Decoder { layout, ..decoder }, window))
}

fn feed_file(
    decoder: &Decoder,
    (file, input): (usize, &Input),
    progress: &Arc<AtomicU64>,
    messages: &Sender<Message>,
) -> Result<()> {
    // Sums are seldom wanted, so a file is read again for them. A pipe cannot be.
    let decoder = if input.is_pipe() { decoder.summing() } else { decoder.clone() };
    let input = &if decoder.layout.has_open_widths() { input.clone().spooled()? } else { input.clone() };
    let (decoder, window) = open(decoder, input, progress)?;
    let send = |message| messages.send(message).map_err(|_| Error::new(ErrorKind::Interrupted, "nobody is reading"));
    let mut cutter = match &input.split {
        None => Cutter::new(&decoder.layout, input, window)?,
        Some(split) => {
            for anchor in &split.parents {
                send(Message::Parent(Box::new(read_parent(&decoder, input, anchor)?)))?;
            }
            Cutter::between(&decoder.layout, input, window, (split.start, split.end))?
        }
    };
    while let Some((mut cut, (bytes, start))) = cutter.next()? {
        let error = cut.error.take();
        let (own, input, (sender, receiver)) = (decoder.clone(), input.clone(), bounded(1));
        // Waiting here is what bounds memory.
        send(Message::Chunk(receiver))?;
        decoder.spawn(move || {
            let decoded = bytes.with_range(start..start + cut.consumed, |bytes| {
                chunk::decode(&own, (file, &input.rejected), &cut, bytes)
            });
            let decoded = decoded.map_err(|error| error.about(input.name()));
            let _ = sender.send(input.check_unchanged(Some(&bytes)).and(decoded));
        });
        if let Some(error) = error {
            return Err(error);
        }
    }
    Ok(())
}

fn read_parent(decoder: &Decoder, input: &Input, &Anchor { start, end, record }: &Anchor) -> Result<Decoded> {
    // Its own split judges its text, among enough other records.
    let mut layout = Layout::clone(&decoder.layout);
    layout.options.accept.push(Anomaly::ForeignText);
    let decoder = Decoder { layout: Arc::new(layout), ..decoder.clone() };
    let window = input.plain_window(start.offset..end, &Arc::default())?;
    let mut cutter = Cutter::between(&decoder.layout, input, window, (start, Some(end)))?;
    while let Some((mut cut, (bytes, start))) = cutter.next()? {
        if let Some(index) = cut.records.iter().position(|&other| cut.number(other) == record) {
            cut.keep_only(index);
            let decoded = chunk::decode(&decoder, (0, &input.rejected), &cut, &bytes[start..]);
            input.check_unchanged(Some(&bytes))?;
            return decoded.map_err(|error| error.about(input.name()));
        }
        cut.error.map_or(Ok(()), Err)?;
    }
    Err(Error::new(ErrorKind::Io, format!("{} changed after it was split: record {record} has moved", input.name())))
}

/// Reads all of an input on this thread, whatever its split, and checks its ends and its control totals.
pub(super) fn check_whole(decoder: &Decoder, input: &Input, proceed: impl Fn() -> Result<()>) -> Result<Vec<Total>> {
    let input = &input.whole();
    let (decoder, window) = open(decoder.summing(), input, &Arc::default())?;
    let mut cutter = Cutter::new(&decoder.layout, input, window)?;
    let mut assembler = Assembler::new(&decoder.outputs, 0, true);
    while let Some((cut, (bytes, start))) = cutter.next()? {
        proceed()?;
        let decoded = bytes.with_range(start..start + cut.consumed, |bytes| {
            chunk::decode(&decoder, (0, &Default::default()), &cut, bytes)
        });
        input.check_unchanged(Some(&bytes))?;
        let assembled = decoded.and_then(|decoded| assembler.chunk(decoded, &mut Default::default()));
        assembled.map_err(|error| error.about(input.name()))?;
        cut.error.map_or(Ok(()), Err)?;
    }
    let ends = std::mem::take(&mut assembler.ends);
    // As in any read, what is wrong with the ends is told first.
    ends.check(&decoder.layout)
        .and_then(|()| assembler.finish())
        .map(|summary| summary.totals)
        .map_err(|error| error.about(input.name()))
}
