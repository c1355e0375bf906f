//! Where output goes: standard output, or a file or object that has its name only once it is whole.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use nybble_codecs::durable::PartialFile;
use nybble_diagnostics::{Error, Result};
use nybble_platform::{Access, FileKind, file_status};

use crate::object::{self, Address};
use crate::paths;

pub struct Destination {
    pub name: String,
    file: File,
    last_step: LastStep,
}

enum LastStep {
    None,
    Rename(PartialFile),
    /// The file is a temporary one with no name.
    Upload(Address),
}

impl Destination {
    /// No path, or `-`, is standard output.
    pub fn open(path: Option<&Path>) -> Result<Self> {
        match path.filter(|path| *path != Path::new("-")) {
            Some(path) => Self::create(path, None),
            None => {
                let name = "standard output".to_owned();
                let file = nybble_platform::standard_output().map_err(|error| Error::writing(&name, &error))?;
                Ok(Self { name, file, last_step: LastStep::None })
            }
        }
    }

    /// A file that its owner alone can read.
    pub fn private(path: &Path) -> Result<Self> {
        Self::create(path, Some(Access::Owner))
    }

    fn create(path: &Path, access: Option<Access>) -> Result<Self> {
        paths::check(path)?;
        let create = || {
            if let Some(address) = Address::of(path) {
                return Ok((tempfile::tempfile()?, LastStep::Upload(address)));
            }
            let partial = match file_status(path).map(|existing| existing.kind) {
                Err(_) => PartialFile::create(path, access.unwrap_or(Access::Default))?,
                Ok(FileKind::Plain) => {
                    PartialFile::create(&nybble_platform::canonicalize(path)?, access.unwrap_or(Access::Like(path)))?
                }
                // A device or a named pipe cannot be replaced.
                Ok(_) => return Ok((File::options().write(true).open(path)?, LastStep::None)),
            };
            Ok((partial.file().try_clone()?, LastStep::Rename(partial)))
        };
        let name = path.display().to_string();
        let (file, last_step) = create().map_err(|error| Error::writing(&name, &error))?;
        Ok(Self { name, file, last_step })
    }

    pub fn is_terminal(&self) -> bool {
        self.file.is_terminal()
    }

    /// It leaves a temporary file behind if the process is killed.
    pub fn is_temporary(&self) -> bool {
        matches!(self.last_step, LastStep::Rename(_))
    }

    pub fn writer(&self) -> Result<File> {
        self.file.try_clone().map_err(|error| self.failure(&error))
    }

    pub fn failure(&self, error: &io::Error) -> Error {
        Error::writing(&self.name, error)
    }

    /// Makes what was written durable under its final name.
    pub fn finish(self) -> Result<()> {
        let outcome = match self.last_step {
            LastStep::None => Ok(()),
            LastStep::Rename(partial) => partial.finish(),
            LastStep::Upload(address) => object::upload(&address, self.file, true),
        };
        outcome.map_err(|error| Error::writing(&self.name, &error))
    }
}

/// Refuses an output that would replace one of the files being read.
pub fn refuse_overwriting<'a>(output: Option<&Path>, inputs: impl IntoIterator<Item = &'a PathBuf>) -> Result<()> {
    let identity = |path: &Path| match Address::of(path) {
        Some(address) => Some(Err(address)),
        None => file_status(path).ok().filter(|file| file.kind == FileKind::Plain).map(|file| Ok(file.identity)),
    };
    let Some(output) = output.and_then(identity) else { return Ok(()) };
    match inputs.into_iter().find(|input| identity(input).as_ref() == Some(&output)) {
        Some(input) => Err(Error::usage(format!("the output would replace the input {}", input.display()))
            .with_help("choose another name for the output")),
        None => Ok(()),
    }
}
