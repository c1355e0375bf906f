//! Text as SSMS and the replication agents save it.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use nybble_diagnostics::{Error, Result};

use crate::render::console;

const LARGEST: u64 = 256 << 20;

pub(super) struct Saved {
    pub(super) name: String,
    pub(super) text: String,
}

impl Saved {
    /// `-` is standard input.
    pub(super) fn read(path: &Path) -> Result<Self> {
        let is_piped = path == Path::new("-");
        let name = if is_piped { "standard input".to_owned() } else { path.display().to_string() };
        let unreadable = |error: io::Error| Error::usage(format!("cannot read {name}: {error}"));
        let (mut bytes, size) = (Vec::new(), path.metadata().map_or(0, |metadata| metadata.len()));
        if size <= LARGEST {
            let input: Box<dyn Read> =
                if is_piped { Box::new(io::stdin()) } else { Box::new(File::open(path).map_err(unreadable)?) };
            input.take(LARGEST + 1).read_to_end(&mut bytes).map_err(unreadable)?;
        }
        if size.max(bytes.len() as u64) > LARGEST {
            return Err(
                Error::usage(format!("{name} is larger than 256 MiB")).with_help("keep only its end: tail -c 100M")
            );
        }
        // A log that is still being written may end inside a character, so a bad one is no error.
        let (text, encoding, _) = guess(&bytes).decode(&bytes);
        if encoding == WINDOWS_1252 {
            console::note(format_args!("{name} is not Unicode, and is read as Windows-1252"));
        }
        Ok(Self { text: text.into_owned(), name })
    }

    pub(super) fn blame(&self, error: Error) -> Error {
        error.about(&self.name)
    }
}

/// For text with no byte order mark. In UTF-16, every other byte of Latin text is zero.
fn guess(bytes: &[u8]) -> &'static Encoding {
    let start = &bytes[..bytes.len().min(4096)];
    let is_mostly_zero = |from| start.iter().skip(from).step_by(2).filter(|byte| **byte == 0).count() > start.len() / 4;
    match std::str::from_utf8(bytes) {
        _ if is_mostly_zero(1) => UTF_16LE,
        _ if is_mostly_zero(0) => UTF_16BE,
        Err(error) if error.error_len().is_some() => WINDOWS_1252,
        _ => UTF_8,
    }
}
