//! Cutting one input into runs of records.

use std::sync::Arc;

use nybble_diagnostics::{Error, Result};

use super::Layout;
use super::misframing::{other_framing, other_kind_of_file};
use crate::framing::{Checkpoint, Cut, Framer, Framing, uneven_size};
use crate::input::{Bytes, Input, Window};
use crate::options::LowValues;
use crate::plan::Walk;

/// A cut, with the bytes that it refers to and where in them it starts.
type Piece = (Cut, (Arc<Bytes>, usize));

pub(crate) struct Cutter<'a> {
    layout: &'a Layout,
    input: &'a Input,
    window: Window,
    framer: Framer,
    walk: Walk,
    /// Bytes at the end that are not records.
    tail: usize,
    /// Where its split ends, if that is before the file does.
    end: Option<u64>,
    is_first: bool,
    /// The latest cut that has records, while it is not known whether more follow.
    held: Option<Piece>,
    records: u64,
}

impl<'a> Cutter<'a> {
    pub(crate) fn new(layout: &'a Layout, input: &'a Input, mut window: Window) -> Result<Self> {
        let (head, tail) = (layout.options.skip_head, layout.options.skip_tail);
        let too_short = || {
            Error::data(format!("{}: it is shorter than the {} bytes to skip", input.name(), head.saturating_add(tail)))
        };
        let size = window.length();
        if let Some(error) = other_kind_of_file(layout, window.unread(), size) {
            return Err(error.about(input.name()));
        }
        let mut to_skip = head;
        loop {
            let skipped = to_skip.min(window.unread().len());
            window.advance(skipped);
            to_skip -= skipped;
            if to_skip == 0 && window.unread().len() >= tail {
                break;
            }
            if !window.refill().map_err(|error| input.explain(&error))? {
                // An empty file is valid, though it lacks a header.
                if to_skip == head && window.unread().is_empty() {
                    break;
                }
                return Err(too_short());
            }
        }
        let size = size.or(window.is_last().then(|| (head + window.unread().len()) as u64));
        if let (Framing::Fixed(length), Some(size)) = (layout.framing, size) {
            let records = size.saturating_sub(head.saturating_add(tail) as u64);
            if !records.is_multiple_of(length as u64) {
                return Err(Error::data(format!("{}: {}", input.name(), uneven_size(records, length))));
            }
        }
        Ok(Self { is_first: true, ..Self::resumed(layout, input, window, Checkpoint::at(head as u64, 0)) })
    }

    /// Cuts from `start` to `end`. `window` begins at `start`.
    pub(super) fn between(
        layout: &'a Layout,
        input: &'a Input,
        window: Window,
        (start, end): (Checkpoint, Option<u64>),
    ) -> Result<Self> {
        let cutter = if start.offset == 0 {
            Self::new(layout, input, window)?
        } else {
            Self::resumed(layout, input, window, start)
        };
        Ok(Self { end, ..cutter })
    }

    fn resumed(layout: &'a Layout, input: &'a Input, window: Window, start: Checkpoint) -> Self {
        let mut framer = layout.framer();
        framer.resume(start);
        Self {
            layout,
            input,
            window,
            framer,
            walk: Walk::default(),
            tail: layout.options.skip_tail,
            end: None,
            is_first: false,
            held: None,
            records: start.records_before,
        }
    }

    /// From now on a cut ends with the record that reaches this many bytes, at the latest.
    pub(super) fn limit_cuts(&mut self, bytes: u64) {
        self.framer.limit_cuts(bytes);
    }

    pub(crate) fn next(&mut self) -> Result<Option<Piece>> {
        if self.layout.positions.is_empty() {
            return self.cut();
        }
        while self.held.as_ref().is_none_or(|(held, _)| held.error.is_none()) {
            let Some((mut cut, shared)) = self.cut()? else {
                self.held.iter_mut().for_each(|(last, _)| last.is_last = self.end.is_none());
                break;
            };
            (cut.records_before, cut.is_last) = ((!self.input.holds_rejects()).then_some(self.records), false);
            self.records += cut.records.len() as u64;
            if cut.records.is_empty() && cut.error.is_none() {
                return Ok(Some((cut, shared)));
            }
            if let Some(earlier) = self.held.replace((cut, shared)) {
                return Ok(Some(earlier));
            }
        }
        Ok(self.held.take())
    }

    fn cut(&mut self) -> Result<Option<Piece>> {
        match self.end.map(|end| end.saturating_sub(self.framer.offset())) {
            Some(0) => return Ok(None),
            Some(left) => self.framer.limit_cuts(left),
            None => {}
        }
        loop {
            let unread = self.window.unread();
            let records = &unread[..unread.len().saturating_sub(self.tail)];
            let (layout, walk) = (self.layout, &mut self.walk);
            let mut cut = self.framer.cut(records, self.window.is_last(), &mut |bytes| layout.measure(bytes, walk));
            if cut.consumed == 0 && cut.error.is_none() {
                if self.window.refill().map_err(|error| self.input.explain(&error))? {
                    continue;
                }
                return Ok(None);
            }
            if std::mem::take(&mut self.is_first)
                && let Some(why) = other_framing(layout, &cut, records)
            {
                return Err(Error::data(format!("{}: {why}", self.input.name())));
            }
            if layout.options.low_values == LowValues::Skip {
                cut.skip_low_values(records);
            }
            cut.error = cut.error.map(|error| error.about(self.input.name()));
            let shared = self.window.share();
            self.window.advance(cut.consumed);
            return Ok(Some((cut, shared)));
        }
    }
}
