//! Rejected records, byte for byte, with their reasons in a file beside them.

use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use nybble_codecs::{ReadOptions, Reject};
use nybble_diagnostics::Result;

use crate::Destination;

/// Makes no file until the first reject, and gives the files their names only in [`Self::finish`].
pub struct RejectsFile {
    path: PathBuf,
    /// Zeros stand in for a skipped header and trailer, so that the options that read the input read this too.
    skipped: (usize, usize),
    open: Option<(Buffered, Buffered)>,
}

impl RejectsFile {
    pub fn new(path: impl Into<PathBuf>, options: &ReadOptions) -> Self {
        Self { path: path.into(), skipped: (options.skip_head, options.skip_tail), open: None }
    }

    pub fn reasons_path(path: &Path) -> PathBuf {
        path.with_added_extension("reasons")
    }

    /// `input` is the name of the file that the record came from.
    pub fn add(&mut self, input: &str, reject: &Reject) -> Result<()> {
        let (records, reasons) = match &mut self.open {
            Some(open) => open,
            None => {
                let mut records = Buffered::new(&self.path)?;
                records.write(io::repeat(0).take(self.skipped.0 as u64))?;
                self.open.insert((records, Buffered::new(&Self::reasons_path(&self.path))?))
            }
        };
        records.write(reject.bytes.as_slice())?;
        reasons.write(format!("{input}: {}\n", reject.reason).as_bytes())
    }

    /// Makes both files durable, and returns the path of the records if there are any.
    pub fn finish(self) -> Result<Option<PathBuf>> {
        let Some((mut records, reasons)) = self.open else { return Ok(None) };
        records.write(io::repeat(0).take(self.skipped.1 as u64))?;
        reasons.finish()?;
        records.finish()?;
        Ok(Some(self.path))
    }
}

struct Buffered(BufWriter<File>, Destination);

impl Buffered {
    fn new(path: &Path) -> Result<Self> {
        let destination = Destination::private(path)?;
        Ok(Self(BufWriter::new(destination.writer()?), destination))
    }

    fn write(&mut self, mut bytes: impl Read) -> Result<()> {
        io::copy(&mut bytes, &mut self.0).map(drop).map_err(|error| self.1.failure(&error))
    }

    fn finish(mut self) -> Result<()> {
        self.0.flush().map_err(|error| self.1.failure(&error))?;
        self.1.finish()
    }
}
