//! Records that stand for a whole file: some for each value of the fields that may give their type.

use std::collections::HashMap;
use std::ops::{ControlFlow, Range};

use super::scan;
use crate::decode::Layout;
use crate::input::Input;
use crate::plan::clipped;

/// A field that has more values is no type code.
pub(super) const MOST_VALUES: usize = 64;
const FIRST_RECORDS: usize = 100;
const RECORDS_OF_VALUE: usize = 16;
/// Past this, a record is kept only for a new value.
const MOST_BYTES: usize = 1 << 20;

/// Of the first `most` records: the first few, and a few for each value at each of `places`, however late it comes.
pub(super) fn collect(layout: &Layout, input: &Input, places: &[Range<usize>], most: u64) -> Vec<Vec<u8>> {
    let mut counts: Vec<_> = places.iter().map(|place| (place, HashMap::<Vec<u8>, usize>::new())).collect();
    let (mut examples, mut size, mut seen) = (Vec::new(), 0, 0);
    // The records before a fault in the framing are examples all the same.
    let _ = scan::file(layout, input, |_, _, record| {
        let has_room = size < MOST_BYTES;
        let mut is_wanted = has_room && examples.len() < FIRST_RECORDS;
        counts.retain_mut(|(place, counts)| {
            let value = clipped(record, place.start, place.len());
            match counts.get_mut(value) {
                Some(count) => {
                    *count += 1;
                    is_wanted |= has_room && *count <= RECORDS_OF_VALUE;
                }
                None => {
                    counts.insert(value.to_vec(), 1);
                    is_wanted |= size < 64 * MOST_BYTES;
                }
            }
            counts.len() <= MOST_VALUES
        });
        if is_wanted {
            size += record.len();
            examples.push(record.to_vec());
        }
        seen += 1;
        let is_done = seen == most || (counts.is_empty() && !is_wanted);
        if is_done { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    examples
}
