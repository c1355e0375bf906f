//! What reading a source's files gives besides their rows: counts, and rejects to set aside.

use std::path::PathBuf;

use datafusion::arrow::array::RecordBatch;
use nybble_codecs::{Event, FileSummary, Reject};
use nybble_diagnostics::Result;
use nybble_storage::RejectsFile;
use nybble_storage::disk::create_folder;
use nybble_storage::paths::absolute;

use crate::Context;
use crate::config::{AnyDecoder, Layout, Source};
use crate::discover::choose::{Choice, FileAction, InboxFile};
use crate::discover::{Selection, rejects};
use crate::report::{Counts, Detail, Report};

/// A file to stage, and what reading it gave.
pub(crate) struct StagedFile<'a> {
    pub(crate) choice: &'a Choice,
    /// Its place among its source's files.
    pub(crate) place: usize,
    pub(crate) layout: &'a Layout,
    /// Its value in `_file`, which no other file of the same publish has.
    pub(crate) label: String,
    /// For mended rejects, the number that each record had in the file that it first came in.
    pub(crate) numbers: Option<Vec<u64>>,
    pub(crate) records: u64,
    /// Empty lines and the like, which take a number and are no records.
    pub(crate) skipped: u64,
    pub(crate) rejects: u64,
    pub(crate) rejects_path: Option<PathBuf>,
    pub(crate) first_reject: Option<String>,
    pub(crate) detail: Detail,
}

impl StagedFile<'_> {
    pub(super) fn decoder(&self) -> &AnyDecoder {
        if self.choice.file.mends.is_some() { &self.layout.rejects_decoder } else { &self.layout.decoder }
    }
}

/// The number that a record of mended rejects had in the file that it first came in.
pub(super) fn original_number(numbers: Option<&[u64]>, record: u64) -> u64 {
    numbers.and_then(|numbers| numbers.get(record as usize - 1).copied()).unwrap_or(record)
}

/// How many records a file of mended rejects holds.
pub(crate) fn count_mended(layout: &Layout, file: &InboxFile, context: &Context) -> Result<u64> {
    let mut records = 0;
    for event in layout.rejects_decoder.read([file.input()?], context.stop_flag()) {
        if let Event::FileDone(summary) = event? {
            records = summary.records;
        }
    }
    Ok(records)
}

/// One step in reading a file.
pub(super) enum Finding<R> {
    /// With the index of their table.
    Rows(usize, R),
    Rejected(Reject),
    Done(FileSummary),
}

impl Finding<RecordBatch> {
    pub(super) fn counted(self) -> Finding<usize> {
        match self {
            Self::Rows(table, rows) => Finding::Rows(table, rows.num_rows()),
            Self::Rejected(reject) => Finding::Rejected(reject),
            Self::Done(summary) => Finding::Done(summary),
        }
    }
}

/// Notes what one source's files hold.
pub(super) struct Tally<'a, 'f> {
    source: &'a Source,
    files: &'a mut [StagedFile<'f>],
    written: &'a mut Tentative,
    /// Those of the file being read.
    rejects: Option<RejectsFile>,
}

impl<'a, 'f> Tally<'a, 'f> {
    pub(super) fn new(source: &'a Source, files: &'a mut [StagedFile<'f>], written: &'a mut Tentative) -> Self {
        for staged in files.iter_mut() {
            (staged.detail.rows, staged.detail.rejected_records, staged.first_reject) = Default::default();
        }
        Self { source, files, written, rejects: None }
    }

    pub(super) fn add(&mut self, file: usize, finding: Finding<usize>) -> Result<()> {
        match finding {
            Finding::Rows(table, rows) => {
                *self.files[file].detail.rows.entry(self.source.tables[table].name.clone()).or_default() += rows as u64;
                Ok(())
            }
            Finding::Rejected(reject) => self.set_aside(file, &reject),
            Finding::Done(summary) => self.finish_file(file, summary),
        }
    }

    fn set_aside(&mut self, file: usize, reject: &Reject) -> Result<()> {
        let staged = &mut self.files[file];
        staged.detail.rejected_records.push(original_number(staged.numbers.as_deref(), reject.record));
        staged.first_reject.get_or_insert_with(|| reject.reason.clone());
        // A file that is only staged again had its rejects kept when it was loaded.
        let Choice { file, action: FileAction::Load { id, .. }, .. } = staged.choice else { return Ok(()) };
        if file.is_replayed {
            return Ok(());
        }
        let rejects = match &mut self.rejects {
            Some(rejects) => rejects,
            None => {
                create_folder(&self.source.rejects)?;
                let path = self.source.rejects.join(rejects::file_name(&staged.label, *id, &file.hash));
                self.rejects.insert(RejectsFile::new(path, &self.source.options))
            }
        };
        rejects.add(&file.name, reject)
    }

    fn finish_file(&mut self, file: usize, summary: FileSummary) -> Result<()> {
        let staged = &mut self.files[file];
        let path = self.rejects.take().map(RejectsFile::finish).transpose()?.flatten();
        staged.detail.rejects_file = path.as_ref().map(|path| absolute(path).display().to_string());
        staged.rejects_path.clone_from(&path);
        self.written.0.extend(path);
        (staged.records, staged.rejects, staged.detail.nulled) = (summary.records, summary.rejected, summary.nulled);
        staged.skipped = summary.blank_lines + summary.empty_slots + summary.low_value_records;
        staged.detail.invalid_in_alternatives = summary.invalid_in_alternatives;
        staged.detail.control_totals = summary.totals.into_iter().map(|total| (total.name, total.value)).collect();
        Ok(())
    }
}

/// Files of rejects that are removed again unless their run commits.
#[derive(Default)]
pub(crate) struct Tentative(pub(crate) Vec<PathBuf>);

impl Drop for Tentative {
    fn drop(&mut self) {
        for path in &self.0 {
            // One that stays behind does no harm: the ledger does not know it.
            let _ = std::fs::remove_file(path);
            let _ = std::fs::remove_file(nybble_storage::RejectsFile::reasons_path(path));
        }
    }
}

impl Report {
    /// Adds what reading gave to the listed files of the source `at`.
    pub(crate) fn count_records(&mut self, selection: &Selection, at: usize, staged: &[StagedFile]) {
        let first: usize = selection.files[..at].iter().map(Vec::len).sum();
        for StagedFile { place, records, rejects, detail, .. } in staged {
            let rejects_file = detail.rejects_file.clone();
            let counts = Counts { records: *records, rejects: *rejects, nulled: detail.nulled, rejects_file };
            self.files[first + place].read = Some(counts);
        }
    }
}
