//! Temporary storage on disk. Its files have no names, so no one else can open them, and they vanish with the process
//! however it ends.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use datafusion::execution::spill_file::{SpillFile, SpillWriter, TempFileFactory};
use futures::{Stream, stream};
use nybble_diagnostics::{Error, ErrorKind, Result};

/// A file's space comes back when its last extent is dropped, so a new file is begun at this size.
const FILE_SIZE: u64 = 256 << 20;
const BLOCK_SIZE: usize = 128 << 10;

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn disk_error(error: io::Error) -> Error {
    Error::new(ErrorKind::Resources, format!("cannot spill to {}: {error}", std::env::temp_dir().display()))
        .with_help("set TMPDIR to a folder with room, or raise memory_limit")
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Disk {
    latest: Arc<Mutex<Option<Extent>>>,
}

/// Bytes on disk.
#[derive(Clone, Debug)]
pub(crate) struct Extent {
    file: Arc<Mutex<File>>,
    start: u64,
    length: u64,
}

impl Disk {
    pub fn write(&self, bytes: &[u8]) -> Result<Extent> {
        let mut latest = lock(&self.latest);
        let (file, start) = match &*latest {
            Some(Extent { file, start, length }) if start + length < FILE_SIZE => (Arc::clone(file), start + length),
            _ => (Arc::new(Mutex::new(tempfile::tempfile().map_err(disk_error)?)), 0),
        };
        {
            let mut file = lock(&file);
            file.seek(SeekFrom::Start(start)).and_then(|_| file.write_all(bytes)).map_err(disk_error)?;
        }
        Ok(latest.insert(Extent { file, start, length: bytes.len() as u64 }).clone())
    }
}

impl Extent {
    pub fn read(&self) -> Result<Vec<u8>> {
        let (mut file, mut bytes) = (lock(&self.file), vec![0; self.length as usize]);
        file.seek(SeekFrom::Start(self.start)).and_then(|_| file.read_exact(&mut bytes)).map_err(disk_error)?;
        Ok(bytes)
    }
}

/// What DataFusion's sorts, joins and aggregates take for a file.
#[derive(Clone)]
struct Run {
    disk: Disk,
    extents: Arc<Mutex<Vec<Extent>>>,
}

impl TempFileFactory for Disk {
    fn create_temp_file(&self, _: &str) -> datafusion::error::Result<Arc<dyn SpillFile>> {
        Ok(Arc::new(Run { disk: self.clone(), extents: Arc::default() }))
    }
}

impl SpillFile for Run {
    fn size(&self) -> Option<u64> {
        Some(lock(&self.extents).iter().map(|extent| extent.length).sum())
    }

    fn read_stream(
        &self,
    ) -> datafusion::error::Result<Pin<Box<dyn Stream<Item = datafusion::error::Result<Bytes>> + Send>>> {
        // A reader may follow a writer that is still at work.
        let extents = Arc::clone(&self.extents);
        let blocks = (0..).map_while(move |at| lock(&extents).get(at).cloned());
        Ok(Box::pin(stream::iter(blocks.map(|extent| Ok(extent.read()?.into())))))
    }

    fn open_writer(&self) -> datafusion::error::Result<Box<dyn SpillWriter>> {
        Ok(Box::new(RunWriter { run: self.clone(), block: Vec::new() }))
    }
}

struct RunWriter {
    run: Run,
    block: Vec<u8>,
}

impl Write for RunWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.block.len() == BLOCK_SIZE {
            self.flush()?;
        }
        let taken = bytes.len().min(BLOCK_SIZE - self.block.len());
        self.block.extend_from_slice(&bytes[..taken]);
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        if !self.block.is_empty() {
            let extent = self.run.disk.write(&self.block).map_err(io::Error::other)?;
            lock(&self.run.extents).push(extent);
            self.block.clear();
        }
        Ok(())
    }
}

impl SpillWriter for RunWriter {
    fn finish(&mut self) -> datafusion::error::Result<()> {
        Ok(self.flush()?)
    }
}
