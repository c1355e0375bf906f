//! The consumer's end of decoding.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use crossbeam_channel::{Receiver, RecvTimeoutError, bounded};
use nybble_diagnostics::{Code, Error, ErrorKind, Result};

use super::assemble::Assembler;
use super::feed::{Message, check_whole, feed};
use super::{Decoder, Event, FileSummary, Layout};
use crate::input::Input;

pub(crate) const DEFAULT_MAX_REJECTS: u64 = 1000;

/// Finds what to try after an error in the data, given its code.
type Hint = fn(&Layout, &Input, Option<Code>) -> String;

/// Yields [`Event`]s in file order, and nothing after an error.
///
/// Decoding runs only a few batches ahead of the consumer, and stops when this is dropped. A file's rows are known to
/// be whole only once its [`Event::FileDone`] has come.
pub struct Reader {
    decoder: Decoder,
    inputs: Arc<[Input]>,
    messages: Receiver<Message>,
    ready: VecDeque<Event>,
    /// Of the current file. `None` once reading is over.
    assembler: Option<Assembler>,
    rejected: u64,
    bytes_decoded: u64,
    progress: Arc<AtomicU64>,
    should_stop: Box<dyn Fn() -> bool + Send + Sync>,
    hint: Hint,
}

impl Reader {
    pub(crate) fn start(decoder: Decoder, inputs: Arc<[Input]>, hint: Hint) -> Self {
        let (sender, messages) = bounded(2 * decoder.threads() + 1);
        let progress = Arc::default();
        let shared = (decoder.clone(), Arc::clone(&inputs), Arc::clone(&progress));
        // If the thread cannot start, the dropped sender reports it.
        let _ = std::thread::Builder::new()
            .name("nybble-feed".into())
            .spawn(move || feed(&shared.0, &shared.1, &shared.2, &sender));
        let assembler = Self::assembler(&decoder, &inputs, 0);
        Self {
            decoder,
            inputs,
            messages,
            ready: VecDeque::new(),
            assembler,
            rejected: 0,
            bytes_decoded: 0,
            progress,
            should_stop: Box::new(|| false),
            hint,
        }
    }

    fn assembler(decoder: &Decoder, inputs: &[Input], file: usize) -> Option<Assembler> {
        inputs.get(file).map(|input| Assembler::new(&decoder.outputs, file, input.split.is_none()))
    }

    /// Ends with [`ErrorKind::Interrupted`] soon after `flag` is set, even while it waits for a pipe.
    pub fn with_stop_flag(self, flag: Arc<AtomicBool>) -> Self {
        self.with_stop_check(move || flag.load(Ordering::Relaxed))
    }

    /// Likewise once `should_stop` says so. The consumer's thread calls it for each batch, and often while it waits.
    pub fn with_stop_check(self, should_stop: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        Self { should_stop: Box::new(should_stop), ..self }
    }

    /// Stored bytes of all inputs taken so far, for a progress bar.
    pub fn bytes_read(&self) -> u64 {
        self.progress.load(Ordering::Relaxed)
    }

    /// Bytes behind the batches so far, after decompression.
    #[doc(hidden)]
    pub fn bytes_decoded(&self) -> u64 {
        self.bytes_decoded
    }

    fn check_stop(&self) -> Result<()> {
        match (self.should_stop)() {
            true => Err(Error::new(ErrorKind::Interrupted, "interrupted")),
            false => Ok(()),
        }
    }

    /// Checks what takes more than one chunk to tell.
    fn finish(&self, input: &Input, mut assembler: Assembler) -> Result<FileSummary> {
        let (layout, ends) = (&self.decoder.layout, std::mem::take(&mut assembler.ends));
        let has_totals = self.decoder.outputs.iter().any(|output| output.totals.is_some());
        let checks_totals = has_totals && input.split.as_ref().is_some_and(|split| split.is_first());
        let is_in_doubt = ends.has_marker(layout) || (input.split.is_some() && ends.has_low_values(layout));
        let mut totals = Vec::new();
        if checks_totals || (is_in_doubt && !input.is_pipe()) {
            totals = check_whole(&self.decoder, input, || self.check_stop())?;
        } else {
            ends.check(layout).map_err(|error| error.about(input.name()))?;
        }
        let summary = assembler.finish().map_err(|error| error.about(input.name()))?;
        Ok(if checks_totals { FileSummary { totals, ..summary } } else { summary })
    }

    fn receive<T>(&self, from: &Receiver<T>) -> Result<T> {
        loop {
            self.check_stop()?;
            match from.recv_timeout(Duration::from_millis(50)) {
                Ok(message) => return Ok(message),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(Error::new(ErrorKind::Io, "a decoding thread stopped"));
                }
            }
        }
    }

    fn step(&mut self, mut assembler: Assembler) -> Result<()> {
        let file = assembler.summary.file;
        let name = self.inputs[file].name();
        match self.receive(&self.messages)? {
            Message::Chunk(chunk) => {
                let decoded = self.receive(&chunk)??;
                let most = self.decoder.layout.options.max_rejects.unwrap_or(DEFAULT_MAX_REJECTS);
                if let Some(excess) = decoded.rejects.get(usize::try_from(most - self.rejected).unwrap_or(usize::MAX)) {
                    let why = &excess.reason;
                    let message = format!("{name}: {why}; that is more rejects than max_rejects, {most}");
                    return Err(Error::data(message).in_record(excess.record, None));
                }
                self.bytes_decoded += decoded.bytes as u64;
                self.rejected += decoded.rejects.len() as u64;
                assembler.chunk(decoded, &mut self.ready).map_err(|error| error.about(name))?;
                self.assembler = Some(assembler);
            }
            Message::Parent(decoded) => {
                assembler.parent(*decoded).map_err(|error| error.about(name))?;
                self.assembler = Some(assembler);
            }
            Message::End(outcome) => {
                outcome?;
                self.inputs[file].check_unchanged(None)?;
                self.ready.push_back(Event::FileDone(self.finish(&self.inputs[file], assembler)?));
                self.assembler = Self::assembler(&self.decoder, &self.inputs, file + 1);
            }
        }
        Ok(())
    }
}

impl Iterator for Reader {
    type Item = Result<Event>;

    fn next(&mut self) -> Option<Self::Item> {
        while self.ready.is_empty() {
            let assembler = self.assembler.take()?;
            let file = assembler.summary.file;
            if let Err(mut error) = self.step(assembler) {
                self.ready.clear();
                if error.kind() == ErrorKind::Data && error.help().is_none() {
                    let layout = Arc::clone(&self.decoder.layout);
                    let input = self.inputs[file].clone();
                    let hint = self.hint;
                    let code = error.code().cloned();
                    error = error.with_lazy_help(move || hint(&layout, &input, code));
                }
                let error = error.in_file(self.inputs[file].name());
                let spelling = self.decoder.layout.options.spelling;
                return Some(Err(error.reworded(move |text| spelling.respell(text))));
            }
        }
        self.ready.pop_front().map(Ok)
    }
}
