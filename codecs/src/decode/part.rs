//! Reads one part's fields across a chunk, a tile of rows at a time.

use arrow_array::ArrayRef;

use super::Layout;
use super::chunk::{Faults, Placement};
use super::column::{ColumnBuilder, Lanes};
use crate::framing::Framing;
use crate::kernel::{Invalid, Kernel, LANES, SLACK, Tile, lanes};
use crate::plan::{Field, clipped, read_indicator};

/// Where one row has a part.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Spot {
    /// In the chunk.
    pub(super) start: u32,
    /// Bytes from there to the end of the record.
    pub(super) available: u32,
}

impl Spot {
    pub(super) const ABSENT: Self = Self { start: u32::MAX, available: 0 };

    /// A field's position in the chunk, and as many of its bytes as the record has.
    fn field<'a>(self, field: &Field, bytes: &'a [u8]) -> (usize, &'a [u8]) {
        let row = clipped(bytes, self.start as usize, self.available as usize);
        (self.start as usize + field.offset.min(row.len()), clipped(row, field.offset, field.width))
    }
}

pub(super) struct PartReader<'a> {
    pub(super) kernel: Kernel,
    pub(super) layout: &'a Layout,
    pub(super) placement: &'a Placement<'a>,
    pub(super) part: usize,
    pub(super) bytes: &'a [u8],
}

impl PartReader<'_> {
    /// Sets the part's fields in `arrays`.
    pub(super) fn read(&self, arrays: &mut [Option<ArrayRef>], faults: &mut Faults) {
        let plan = self.placement.plan;
        let (part, spots) = (&plan.parts[self.part], &self.placement.spots[self.part]);
        if part.fields.is_empty() {
            return;
        }
        let (width, space) = (part.width, self.layout.page.space());
        let is_line = matches!(self.layout.framing, Framing::Lines { .. });
        let filled = spots.iter().filter(|&&spot| spot != Spot::ABSENT).count();
        let column = |&field: &usize| {
            let field = &plan.fields[field];
            let indicated = field.indicator.map(|indicator| self.indicated_nulls(&plan.fields[indicator], faults));
            (field, ColumnBuilder::new(field, space, spots.len(), filled), indicated)
        };
        let mut columns: Vec<_> = part.fields.iter().map(column).collect();

        // Rows that are short, or too near the end of the input for a wide load, are read from a padded copy.
        let mut copies = Vec::new();
        let zeros = vec![0; if filled < spots.len() { width + SLACK } else { 0 }];
        for (index, tile_spots) in spots.chunks(LANES).enumerate() {
            let first_row = index * LANES;
            let (present, copied) = self.copy_rows(tile_spots, &mut copies);
            let mut copy = 0;
            let row = |(lane, spot): (usize, &Spot)| match (present >> lane & 1, copied >> lane & 1) {
                (0, _) => zeros.as_slice(),
                (_, 0) => &self.bytes[spot.start as usize..],
                _ => {
                    copy += width;
                    &copies[copy - width..]
                }
            };
            let tile = Tile::new(width, tile_spots.iter().enumerate().map(row));
            let upcoming = self.upcoming(&spots[first_row + tile_spots.len()..]);
            let mut upcoming = upcoming.chunks(upcoming.len().div_ceil(columns.len()).next_multiple_of(64).max(64));
            for (field, builder, indicated) in &mut columns {
                Tile::prefetch(upcoming.next().unwrap_or_default());
                let mut state =
                    Lanes { wanted: present & !indicated.as_ref().map_or(0, |nulls| nulls[index]), missing: 0, cut: 0 };
                for lane in lanes(copied) {
                    let available = tile_spots[lane].available as usize;
                    // A line that ends where binary data starts was most likely ended by that data.
                    let is_split = is_line && available == field.offset && field.codec.is_binary_data();
                    let inside = field.offset + 1..field.offset + field.codec.unpadded_width(field.width);
                    state.missing |= u64::from(available <= field.offset && !is_split) << lane;
                    state.cut |= u64::from(inside.contains(&available) || is_split) << lane;
                }
                let real_bytes = |lane: usize| tile_spots[lane].field(field, self.bytes).1;
                let mut invalid = |lane, why| self.fault(faults, field, first_row + lane, why);
                builder.push(self.kernel, &tile, state, &real_bytes, &mut invalid);
            }
        }
        for (&index, (field, builder, _)) in part.fields.iter().zip(columns) {
            arrays[index] = Some(builder.finish(&mut |row, why| self.fault(faults, field, row, why)));
        }
    }

    /// Returns the lanes that have the part, and those whose rows are now end to end in `copies`.
    fn copy_rows(&self, spots: &[Spot], copies: &mut Vec<u8>) -> (u64, u64) {
        let width = self.placement.plan.parts[self.part].width;
        let (mut present, mut copied) = (0, 0);
        copies.clear();
        for (lane, spot) in spots.iter().enumerate().filter(|(_, spot)| **spot != Spot::ABSENT) {
            let (start, available) = (spot.start as usize, spot.available as usize);
            present |= 1 << lane;
            if available < width || start + width + SLACK > self.bytes.len() {
                copied |= 1 << lane;
                let end = copies.len() + width;
                copies.extend_from_slice(&self.bytes[start..start + available.min(width)]);
                copies.resize(end, self.layout.page.space());
            }
        }
        copies.resize(copies.len() + SLACK, 0);
        (present, copied)
    }

    /// The bytes of the next tile, if they are dense and few enough to be worth fetching ahead.
    fn upcoming(&self, spots: &[Spot]) -> &[u8] {
        const MOST: usize = 32 << 10;
        let width = self.placement.plan.parts[self.part].width;
        let (Some(first), Some(last)) = (spots.first(), spots[..spots.len().min(LANES)].last()) else { return &[] };
        let bytes = self.bytes.get(first.start as usize..last.start as usize + width).unwrap_or_default();
        if bytes.len() <= MOST.min(4 * LANES * width) { bytes } else { &[] }
    }

    /// A bit for each row whose indicator says null, or is invalid.
    fn indicated_nulls(&self, indicator: &Field, faults: &mut Faults) -> Vec<u64> {
        let spots = &self.placement.spots[indicator.part];
        let mut nulls = vec![0; spots.len().div_ceil(LANES)];
        for (row, spot) in spots.iter().enumerate() {
            let bytes = spot.field(indicator, self.bytes).1;
            let is_null = match bytes.len() {
                0 => Ok(false),
                length if length < indicator.width => Err("the record ends inside it"),
                _ => read_indicator(bytes, self.layout.page.is_ebcdic),
            };
            let is_null = is_null.inspect_err(|why| self.fault(faults, indicator, row, why)).unwrap_or(true);
            nulls[row / LANES] |= u64::from(is_null) << (row % LANES);
        }
        nulls
    }

    fn fault(&self, faults: &mut Faults, field: &Field, row: usize, why: Invalid) {
        let Placement { plan, frames, spots, .. } = self.placement;
        let record = frames[plan.parts[field.part].frame].records[row];
        faults.field(record, field, spots[field.part][row].field(field, self.bytes), why);
    }
}
