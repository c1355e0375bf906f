//! Planning a file's splits.

use std::collections::BTreeMap;
use std::sync::Arc;

use nybble_diagnostics::{ErrorKind, Result};

use super::cutter::Cutter;
use super::tables::Link;
use super::{Decoder, Layout};
use crate::framing::{Checkpoint, Cut, Framing};
use crate::input::Input;
use crate::options::{LowValues, Widths};
use crate::plan::Positioned;
use crate::split::{Anchor, Split};

/// Where a split starts, and its parents.
type Start = (Checkpoint, Vec<Anchor>);

impl Decoder {
    /// Cuts an input into splits of about `size` bytes, which between them read as the whole does: with the same rows,
    /// record numbers, parents' keys and errors. Only `max_rejects` counts for each read by itself.
    ///
    /// A pipe or a compressed file is one split. Control totals are checked by a file's first split, which reads the
    /// whole file for them.
    pub fn splits(&self, input: &Input, size: u64) -> Result<Vec<Split>> {
        let (input, size) = (&input.whole(), size.max(1));
        let mut splits = vec![Split::whole(input.name())];
        if input.size().is_none_or(|stored| stored <= size) {
            return Ok(splits);
        }
        match self.add_splits(input, size, &mut splits) {
            // The last split meets it again, and reports it as one pass would.
            Err(error) if error.kind() == ErrorKind::Data => {}
            outcome => outcome?,
        }
        input.check_unchanged(None).map(|()| splits)
    }

    /// Whether [`splits`](Self::splits) finds them by arithmetic. Otherwise it makes one pass over the records' lengths.
    pub fn splits_at_once(&self) -> bool {
        let Layout { framing, positions, options, .. } = &*self.layout;
        matches!(framing, Framing::Fixed(_))
            && (positions.is_empty() || options.low_values != LowValues::Skip)
            && Parents::of(self).is_none()
    }

    fn add_splits(&self, input: &Input, size: u64, splits: &mut Vec<Split>) -> Result<()> {
        let window = input.window(self.layout.options.compression, &Arc::default())?;
        let Some(file_size) = window.plain_size else { return Ok(()) };
        let own = self.layout.for_file(input, None)?;
        let layout = own.as_ref().unwrap_or(&self.layout);
        let counts_characters = layout.options.widths == Widths::Characters;
        let mut cutter = Cutter::new(layout, input, window)?;
        let mut add = |(start, parents): Start| {
            if let Some(last) = splits.last_mut() {
                (last.end, last.counts_characters) = (Some(start.offset), counts_characters);
            }
            splits.push(Split { start, parents, counts_characters, ..Split::whole(input.name()) });
        };
        if let (Framing::Fixed(length), true) = (layout.framing, self.splits_at_once()) {
            let (head, length) = (layout.options.skip_head as u64, length as u64);
            let records = file_size.saturating_sub(head + layout.options.skip_tail as u64) / length;
            let each = records.div_ceil(records.div_ceil(size.div_ceil(length)).max(1)).max(1);
            for index in (each..records).step_by(each as usize) {
                add((Checkpoint::at(head + index * length, index), Vec::new()));
            }
            return Ok(());
        }
        // Splits of one size keep the last from being a sliver, and short cuts keep them near that size.
        let size = file_size.div_ceil(file_size.div_ceil(size));
        cutter.limit_cuts(size.div_ceil(8));
        let (mut parents, mut next, mut has_records) = (Parents::of(self), size, false);
        while let Some((cut, (bytes, start))) = cutter.next()? {
            // Each split has a record, so only the last has the file's last.
            if cut.offset >= next && has_records && !cut.records.is_empty() {
                add((cut.checkpoint(), parents.as_ref().map(Parents::anchors).unwrap_or_default()));
                next = (cut.offset / size + 1) * size;
            }
            has_records |= !cut.records.is_empty();
            bytes.with_range(start..start + cut.consumed, |bytes| {
                parents.iter_mut().for_each(|parents| parents.note(layout, &cut, cut.bytes(bytes)));
            });
            cut.error.map_or(Ok(()), Err)?;
        }
        Ok(())
    }
}

/// The latest record of each type that others belong to.
struct Parents {
    /// For each plan, that of its parent.
    above: Vec<Option<usize>>,
    /// By plan. A record of no known type is under `None`, as it might have been anyone's parent.
    latest: BTreeMap<Option<usize>, Anchor>,
}

impl Parents {
    /// `None` if no record type has a parent.
    fn of(decoder: &Decoder) -> Option<Self> {
        let mut above = vec![None; decoder.layout.plans.len()];
        for output in decoder.outputs.iter() {
            if let Link::Latest { parent, .. } = output.link {
                above[output.plan] = Some(decoder.outputs[parent].plan);
            }
        }
        above.iter().any(Option::is_some).then(|| Self { above, latest: BTreeMap::new() })
    }

    fn note(&mut self, layout: &Layout, cut: &Cut, bytes: &[u8]) {
        let (start, end) = (cut.checkpoint(), cut.offset + cut.consumed as u64);
        for &record in &cut.records {
            let content = &bytes[record.range()];
            let plan =
                layout.classify(&layout.positioned(cut, record, content).unwrap_or(Positioned::anywhere(content))).ok();
            if plan.is_none() || self.above.contains(&plan) {
                self.latest.insert(plan, Anchor { start, end, record: cut.number(record) });
            }
        }
    }

    /// Without those that a later record of an ancestor's type has closed.
    fn anchors(&self) -> Vec<Anchor> {
        let is_closed = |plan: Option<usize>, anchor: &Anchor| {
            let mut ancestors = std::iter::successors(plan, |&plan| self.above[plan]).skip(1);
            ancestors.any(|above| self.latest.get(&Some(above)).is_some_and(|later| later.record > anchor.record))
        };
        let open = self.latest.iter().filter(|(plan, anchor)| !is_closed(**plan, anchor));
        let mut anchors: Vec<Anchor> = open.map(|(_, anchor)| *anchor).collect();
        anchors.sort_by_key(|anchor| anchor.record);
        anchors
    }
}
