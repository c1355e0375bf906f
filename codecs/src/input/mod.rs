//! Files, objects, pipes and memory as sources of bytes.

mod hash;
mod members;
mod signature;
mod unpack;
mod window;
mod xmit;
mod zip;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use nybble_diagnostics::{Error, ErrorKind, Result};
use nybble_platform::{FileKind, FileStatus, Mapping, file_status};

pub use self::hash::Content;
pub(crate) use self::signature::unreadable;
use self::unpack::{Unpacked, Wrapper, unpack};
pub(crate) use self::window::{Bytes, DataSet, Window};
use self::zip::Seekable;
use crate::options::Compression;
use crate::split::Split;

/// Below this, reading a file is cheaper than mapping it.
const SMALLEST_MAPPED: u64 = 256 << 10;
/// How much of a file explains an error.
const SAMPLE: usize = 256 << 10;

const ALL: Range<u64> = 0..u64::MAX;

/// Something to read records from.
///
/// It holds no file open. It remembers a file's size, times and identity, and reading fails if any has changed.
#[derive(Clone)]
pub struct Input {
    name: Arc<str>,
    source: Source,
    /// `None` for all of it.
    pub(crate) split: Option<Arc<Split>>,
    pub(crate) rejected: Arc<Rejected>,
}

/// One version of an object in a store.
pub trait Object: Send + Sync {
    /// In bytes.
    fn size(&self) -> u64;

    /// Its bytes from `wanted.start` to its end, though only `wanted` is worth fetching ahead. Reading fails once the
    /// object has been replaced. An error that holds an [`Error`] is shown as that.
    fn read(&self, wanted: Range<u64>) -> Box<dyn Read + Send>;
}

/// Numbers of records, each with the reason to set it aside.
pub(crate) type Rejected = BTreeMap<u64, String>;

/// Tells an input from others, and from itself once it has changed.
#[cfg(feature = "tabular")]
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct Version(Arc<str>, Option<FileStatus>, usize);

#[derive(Clone)]
enum Source {
    File(PathBuf, FileStatus),
    Object(Arc<dyn Object>),
    /// Readable once: a named pipe, or standard input. It keeps its first bytes.
    Pipe(Option<PathBuf>, Arc<OnceLock<Vec<u8>>>),
    /// A pipe's content, in a file with no name.
    Spool(Arc<File>, u64),
    Memory(Arc<Bytes>),
}

/// The error that a wrapper gave, which does not name its input.
pub(crate) fn refusal_in(error: &io::Error) -> Option<Error> {
    error.get_ref()?.downcast_ref::<Error>().cloned()
}

impl Input {
    /// A file or a named pipe. `-` is standard input.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        if path == Path::new("-") {
            return Ok(Self::new("standard input", Source::Pipe(None, Arc::default())));
        }
        let name = path.display().to_string();
        let status = file_status(path).map_err(|error| Error::reading(&name, &error).in_file(&name))?;
        let source = match status.kind {
            FileKind::Folder => {
                let error = Error::new(ErrorKind::Io, format!("cannot read {name}: it is a folder"));
                return Err(error.with_help(format!("name the files in it, as in {}", path.join("*").display())));
            }
            FileKind::Plain => Source::File(path.to_owned(), status),
            FileKind::Other => Source::Pipe(Some(path.to_owned()), Arc::default()),
        };
        Ok(Self::new(&name, source))
    }

    /// From now on, large files are mapped, which is quicker than reading them. On Unix this installs a handler for
    /// SIGBUS, so call it from a program, and not from a library.
    pub fn allow_mapping() {
        Mapping::allow();
    }

    fn new(name: &str, source: Source) -> Self {
        Self { name: name.into(), source, split: None, rejected: Arc::default() }
    }

    /// Bytes in memory, with a name for messages.
    pub fn from_bytes(name: &str, bytes: Vec<u8>) -> Self {
        Self::new(name, Source::Memory(Arc::new(Bytes::Owned(bytes))))
    }

    /// An object, with a name for messages.
    pub fn from_object(name: &str, object: Arc<dyn Object>) -> Self {
        Self::new(name, Source::Object(object))
    }

    /// Reads only one of the [`splits`](crate::Decoder::splits) that the same copybook and options gave for it.
    pub fn with_split(self, split: Split) -> Self {
        Self { split: (!split.is_whole()).then(|| Arc::new(split)), ..self }
    }

    /// All of it, in place of a split.
    pub(crate) fn whole(&self) -> Self {
        Self { split: None, ..self.clone() }
    }

    /// Sets aside the records with these numbers, each for its reason, whatever `on_error` says.
    pub fn with_rejected(self, records: BTreeMap<u64, String>) -> Self {
        Self { rejected: Arc::new(records), ..self }
    }

    #[cfg(feature = "tabular")]
    pub(crate) fn version(&self) -> Version {
        let (stamp, address) = match &self.source {
            Source::File(_, stamp) => (Some(*stamp), 0),
            Source::Object(object) => (None, Arc::as_ptr(object).addr()),
            Source::Pipe(_, head) => (None, Arc::as_ptr(head).addr()),
            Source::Spool(file, _) => (None, Arc::as_ptr(file).addr()),
            Source::Memory(bytes) => (None, Arc::as_ptr(bytes).addr()),
        };
        Version(Arc::clone(&self.name), stamp, address)
    }

    /// The path as given, or `standard input`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its size as stored. A pipe has none.
    pub fn size(&self) -> Option<u64> {
        match &self.source {
            Source::File(_, stamp) => Some(stamp.size),
            Source::Object(object) => Some(object.size()),
            Source::Pipe(..) => None,
            Source::Spool(_, size) => Some(*size),
            Source::Memory(bytes) => Some(bytes.len() as u64),
        }
    }

    /// Its records were set aside from all over another file.
    pub(crate) fn holds_rejects(&self) -> bool {
        self.name.ends_with(".rejects")
    }

    /// What its wrapper says of its records. A pipe's cannot be asked.
    pub(crate) fn data_set(&self, compression: Compression) -> Result<Option<DataSet>> {
        if self.is_pipe() { Ok(None) } else { Ok(self.window(compression, &Arc::default())?.data_set) }
    }

    /// It can be read only once.
    pub(crate) fn is_pipe(&self) -> bool {
        matches!(self.source, Source::Pipe(..))
    }

    /// Drains a pipe into a private temporary file, so that it can be both hashed and read. A file is left as it is.
    pub fn spooled(self) -> Result<Self> {
        if !self.is_pipe() {
            return Ok(self);
        }
        let copy = || {
            let mut file = tempfile::tempfile()?;
            let size = io::copy(&mut self.stored(ALL)?, &mut file)?;
            Ok(Source::Spool(Arc::new(file), size))
        };
        let source =
            copy().map_err(|error| Error::reading(format_args!("{} into a temporary file", self.name), &error))?;
        Ok(Self { source, ..self })
    }

    /// Fails if the file is not as it was when opened, or if some of `read` was lost.
    pub(crate) fn check_unchanged(&self, read: Option<&Bytes>) -> Result<()> {
        let Source::File(path, then) = &self.source else { return Ok(()) };
        let how = match file_status(path) {
            Err(_) => "it was removed".to_owned(),
            Ok(now) if now.identity != then.identity => "it was replaced".to_owned(),
            Ok(now) if now.size > then.size => format!("it grew from {} to {} bytes", then.size, now.size),
            Ok(now) if now.size < then.size => format!("it shrank from {} to {} bytes", then.size, now.size),
            Ok(now) if now != *then => "it was written to".to_owned(),
            Ok(_) if read.is_some_and(Bytes::has_faulted) => "part of it could not be read".to_owned(),
            Ok(_) => return Ok(()),
        };
        Err(Error::new(ErrorKind::Io, format!("{} changed while it was read: {how}", self.name))
            .with_help("wait until the transfer has finished, then run again"))
    }

    pub(crate) fn explain(&self, error: &io::Error) -> Error {
        match (self.check_unchanged(None), refusal_in(error)) {
            (Err(changed), _) => changed,
            (_, Some(refusal)) => refusal.about(&self.name),
            _ => Error::reading(&self.name, error),
        }
    }

    /// The bytes as stored, from the start of `wanted` to the end. A pipe gives them all.
    fn stored(&self, wanted: Range<u64>) -> io::Result<Box<dyn Read + Send>> {
        let start = wanted.start;
        Ok(match &self.source {
            Source::File(path, status) => {
                Box::new(SharedFile(Arc::new(File::open(path)?), start).take(status.size.saturating_sub(start)))
            }
            Source::Object(object) => object.read(wanted),
            Source::Pipe(Some(path), _) => Box::new(File::open(path)?),
            Source::Pipe(None, _) => Box::new(io::stdin()),
            Source::Spool(file, _) => Box::new(SharedFile(Arc::clone(file), start)),
            Source::Memory(bytes) => {
                Box::new(io::Cursor::new(bytes.get(start as usize..).unwrap_or_default().to_vec()))
            }
        })
    }

    /// Copies the bytes as stored to `out`, and fails if they change meanwhile.
    pub fn copy_to(&self, out: &mut impl io::Write) -> Result<()> {
        self.stored(ALL).and_then(|mut bytes| io::copy(&mut bytes, out)).map_err(|error| self.explain(&error))?;
        self.check_unchanged(None)
    }

    /// The bytes of a file that has no wrapper, from the start of `wanted` to its end.
    pub(crate) fn plain_window(&self, wanted: Range<u64>, progress: &Arc<AtomicU64>) -> Result<Window> {
        let open = || match self.in_memory()? {
            Some(whole) => Ok(Window::whole(whole, wanted.start as usize, Arc::clone(progress))),
            None => {
                let stored = Counted(self.stored(wanted.clone())?, [Arc::default(), Arc::clone(progress)]);
                Window::stream(Box::new(stored), None, self.size())
            }
        };
        open().map_err(|error| self.explain(&error))
    }

    /// The content after decompression. `progress` counts stored bytes as they are used.
    pub(crate) fn window(&self, compression: Compression, progress: &Arc<AtomicU64>) -> Result<Window> {
        self.open_window(compression, progress).map_err(|error| self.explain(&error))
    }

    /// As [`window`](Self::window), for a caller that names the input in errors itself.
    pub(crate) fn open_window(&self, compression: Compression, progress: &Arc<AtomicU64>) -> io::Result<Window> {
        let window = self.content(compression, progress)?;
        if let Source::Pipe(_, head) = &self.source {
            head.get_or_init(|| window.unread()[..window.unread().len().min(SAMPLE)].to_vec());
        }
        Ok(window)
    }

    /// All the bytes as stored, if they are few or can be mapped.
    fn in_memory(&self) -> io::Result<Option<Arc<Bytes>>> {
        let mapped = |file: &File| Mapping::new(file).map(|mapping| Arc::new(Bytes::Mapped(mapping)));
        Ok(match &self.source {
            Source::Memory(bytes) => Some(Arc::clone(bytes)),
            Source::File(path, status) if status.size >= SMALLEST_MAPPED => mapped(&File::open(path)?),
            Source::File(path, status) => {
                let mut bytes = Vec::with_capacity(status.size as usize + 1);
                File::open(path)?.take(status.size).read_to_end(&mut bytes)?;
                Some(Arc::new(Bytes::Owned(bytes)))
            }
            Source::Spool(file, _) => mapped(file),
            Source::Object(_) | Source::Pipe(..) => None,
        })
    }

    fn content(&self, compression: Compression, progress: &Arc<AtomicU64>) -> io::Result<Window> {
        if let Some(whole) = self.in_memory()?.filter(|bytes| Wrapper::of(bytes, compression).is_none()) {
            return Ok(Window::whole(whole, 0, Arc::clone(progress)));
        }
        let counters = [Arc::default(), Arc::clone(progress)];
        let file: Option<Box<dyn Seekable>> = match &self.source {
            Source::File(path, _) => Some(Box::new(Counted(File::open(path)?, counters.clone()))),
            _ => None,
        };
        let stored = Box::new(Counted(self.stored(ALL)?, counters.clone()));
        let Unpacked { stream, data_set, is_plain } = unpack(stored, file, compression, &counters[0])?;
        Window::stream(stream, data_set, self.size().filter(|_| is_plain))
    }

    /// The start of the content, `least` bytes if they can be had, and its whole length if that is known by then.
    pub(crate) fn sample(&self, compression: Compression, least: usize) -> Result<(Vec<u8>, Option<u64>)> {
        if let Source::Pipe(_, head) = &self.source
            && let Some(head) = head.get()
        {
            return Ok((head.clone(), (head.len() < SAMPLE).then_some(head.len() as u64)));
        }
        let mut window = self.window(compression, &Arc::default())?;
        while window.unread().len() < least && window.refill().map_err(|error| self.explain(&error))? {}
        let content = window.unread();
        Ok((content[..content.len().min(SAMPLE.max(least))].to_vec(), window.length()))
    }
}

/// Reads a file that others read too, from a position of its own.
struct SharedFile(Arc<File>, u64);

impl Read for SharedFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        nybble_platform::read_at(&self.0, buffer, self.1).inspect(|&count| self.1 += count as u64)
    }
}

/// Counts the bytes that are read: for one input, and for all.
struct Counted<R>(R, [Arc<AtomicU64>; 2]);

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        self.1.iter().for_each(|counter| _ = counter.fetch_add(count as u64, Ordering::Relaxed));
        Ok(count)
    }
}

impl<R: io::Seek> io::Seek for Counted<R> {
    fn seek(&mut self, to: io::SeekFrom) -> io::Result<u64> {
        self.0.seek(to)
    }
}
