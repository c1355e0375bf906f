//! From a file's cells to batches and rejects.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use arrow_array::{ArrayRef, BooleanArray, RecordBatch, RecordBatchOptions, new_null_array};
use arrow_select::filter::filter_record_batch;
use nybble_diagnostics::{Error, ErrorKind, Result};
use rayon::prelude::*;

use super::convert::{Converter, Misfits};
use super::csv::write_line;
use super::header::column_name;
use super::sheet::{Cell, Chunk, Sheet};
use super::{Column, Survey, Tabular};
use crate::decode::{Batch, DEFAULT_MAX_REJECTS, Event, FileSummary, Reject};
use crate::input::Input;
use crate::options::OnError;

/// Yields [`Event`]s in file order, and nothing after an error.
pub struct TabularReader {
    tabular: Tabular,
    inputs: Vec<Input>,
    /// The index of the input that is read, or is next.
    file: usize,
    open: Option<Open>,
    ready: VecDeque<Event>,
    rejected: u64,
    progress: Arc<AtomicU64>,
    stop: Arc<AtomicBool>,
}

struct Open {
    sheet: Sheet,
    survey: Arc<Survey>,
    /// For each column, the place of its heading.
    places: Vec<Option<usize>>,
    summary: FileSummary,
}

impl TabularReader {
    pub(super) fn new(tabular: Tabular, inputs: Vec<Input>, stop: Arc<AtomicBool>) -> Self {
        Self {
            tabular,
            inputs,
            file: 0,
            open: None,
            ready: VecDeque::new(),
            rejected: 0,
            progress: Arc::default(),
            stop,
        }
    }

    /// Stored bytes of all inputs taken so far, for a progress bar.
    pub fn bytes_read(&self) -> u64 {
        self.progress.load(Ordering::Relaxed)
    }

    fn start(&self, survey: Arc<Survey>) -> Result<Open> {
        let (tabular, sheet) = (&self.tabular, self.tabular.open(&self.inputs[self.file], &self.progress)?);
        let mut places = Vec::new();
        for column in tabular.columns() {
            let name = column_name(&column.name);
            if let Some(profile) = survey.column(&name) {
                column.refuse_doubts(profile, tabular.settings.dates.contains_key(&name), sheet.place)?;
            }
            places.push(sheet.names.iter().position(|own| own.as_ref() == Some(&name)));
        }
        Ok(Open { sheet, survey, places, summary: FileSummary { file: self.file, ..FileSummary::default() } })
    }

    fn step(&mut self) -> Result<()> {
        if self.stop.load(Ordering::Relaxed) {
            return Err(Error::new(ErrorKind::Interrupted, "interrupted"));
        }
        let (tabular, input) = (self.tabular.clone(), self.inputs[self.file].clone());
        let blame = |error| input.check_unchanged(None).err().unwrap_or_else(|| tabular.blame(error, &input));
        let mut open = match self.open.take() {
            Some(open) => open,
            None => self.start(tabular.survey(&input, &self.stop)?).map_err(blame)?,
        };
        let Some(chunk) = open.sheet.chunks.next() else {
            input.check_unchanged(None)?;
            self.ready.push_back(Event::FileDone(open.summary));
            self.file += 1;
            return Ok(());
        };
        chunk.and_then(|chunk| self.take(&chunk, &mut open)).map_err(blame)?;
        self.open = Some(open);
        Ok(())
    }

    fn convert(&self, chunk: &Chunk, open: &Open) -> Result<Vec<(ArrayRef, Misfits)>> {
        let (settings, survey) = (&self.tabular.settings, &open.survey);
        let convert = |(column, place): (&Column, &Option<usize>)| {
            let name = column_name(&column.name);
            let Some((profile, place)) = survey.column(&name).zip(*place) else {
                return Ok((new_null_array(&column.data_type, chunk.lines.len()), Misfits::new()));
            };
            let (format, null_dates) = (settings.dates.get(&name), &settings.reading.null_dates[..]);
            Converter { column, mark: profile.mark, order: profile.order, format, null_dates }
                .convert(&chunk.columns[place])
        };
        self.tabular.columns().par_iter().zip(&open.places).map(convert).collect()
    }

    fn take(&mut self, chunk: &Chunk, open: &mut Open) -> Result<()> {
        let (arrays, misfits): (Vec<_>, Vec<_>) = self.convert(chunk, open)?.into_iter().unzip();
        let (reading, first) = (&self.tabular.settings.reading, open.summary.records + 1);
        let mut faults: BTreeMap<usize, String> =
            chunk.malformed.iter().map(|(at, row)| (*at, row.fault.clone().unwrap_or_default())).collect();
        for ((column, place), misfits) in self.tabular.columns().iter().zip(&open.places).zip(misfits) {
            if reading.on_error == OnError::Null {
                open.summary.nulled += misfits.len() as u64;
            } else if let Some(place) = place.filter(|_| !misfits.is_empty()) {
                let cells = chunk.columns[place].cells()?;
                for (at, why) in misfits {
                    let value = if column.is_sensitive {
                        "(sensitive)".into()
                    } else {
                        format!("{:?}", format!("{:.80}", cells[at].text()))
                    };
                    faults.entry(at).or_insert_with(|| format!("{} is {value}: {why}", column.name));
                }
            }
        }
        let placed = |at: usize, why: &str| {
            let text = format!("record {}, {} {}: {why}", first + at as u64, open.sheet.place, chunk.lines[at]);
            reading.spelling.respell(&text)
        };
        if let Some((at, why)) = faults.first_key_value().filter(|_| reading.on_error != OnError::Reject) {
            return Err(
                Error::data(placed(*at, why)).with_help("mend it, or set such records aside with --on-error reject")
            );
        }
        for (record, why) in self.inputs[self.file].rejected.range(first..first + chunk.lines.len() as u64) {
            faults.entry((record - first) as usize).or_insert_with(|| why.clone());
        }
        let most = reading.max_rejects.unwrap_or(DEFAULT_MAX_REJECTS);
        let cells = chunk.columns.iter().take_while(|_| !faults.is_empty()).map(|values| values.cells());
        let cells = cells.collect::<Result<Vec<_>>>()?;
        for (at, why) in &faults {
            let reason = placed(*at, why);
            if self.rejected == most {
                return Err(Error::data(format!("{reason}; that is more rejects than max_rejects, {most}")));
            }
            let (mut bytes, separator) = (Vec::new(), open.sheet.separator.unwrap_or(b','));
            if open.summary.rejected == 0 {
                write_line(open.sheet.headings.iter().map(String::as_str), separator, &mut bytes);
            }
            match chunk.malformed.binary_search_by_key(at, |(own, _)| *own) {
                Ok(found) => write_line(chunk.malformed[found].1.cells.iter().map(Cell::text), separator, &mut bytes),
                Err(_) => write_line(cells.iter().map(|column| column[*at].text()), separator, &mut bytes),
            }
            self.ready.push_back(Event::Rejected(Reject {
                file: self.file,
                record: first + *at as u64,
                bytes,
                reason,
            }));
            self.rejected += 1;
            open.summary.rejected += 1;
        }
        open.summary.records += chunk.lines.len() as u64;
        let kept = (0..chunk.lines.len()).map(|at| !faults.contains_key(&at));
        self.add_batch(arrays, first, kept.collect())
    }

    fn add_batch(&mut self, arrays: Vec<ArrayRef>, first: u64, kept: Vec<bool>) -> Result<()> {
        let options = RecordBatchOptions::new().with_row_count(Some(kept.len()));
        let all = RecordBatch::try_new_with_options(self.tabular.table().schema, arrays, &options)?;
        let records = (first.cast_signed()..).zip(&kept).filter(|(_, is_kept)| **is_kept).map(|(record, _)| record);
        let records = records.collect::<Vec<_>>().into();
        let rows = filter_record_batch(&all, &BooleanArray::from(kept))?;
        if rows.num_rows() > 0 {
            self.ready.push_back(Event::Batch(Batch { file: self.file, table: 0, rows, records, lengths: None }));
        }
        Ok(())
    }
}

impl Iterator for TabularReader {
    type Item = Result<Event>;

    fn next(&mut self) -> Option<Self::Item> {
        while self.ready.is_empty() && self.file < self.inputs.len() {
            if let Err(error) = self.step() {
                self.ready.clear();
                self.file = self.inputs.len();
                return Some(Err(error));
            }
        }
        self.ready.pop_front().map(Ok)
    }
}
