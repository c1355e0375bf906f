//! `[[key]]`: where encryption keys are kept, and reading them.

use std::path::{Path, PathBuf};

use nybble_diagnostics::{Error, Result};
use nybble_platform::{Exposure, exposure};
use nybble_staging::{Key, Keyring};
use schemars::JsonSchema;
use serde::Deserialize;

use super::document::Document;
use super::resolve;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct KeyKeys {
    name: String,
    env: Option<String>,
    file: Option<PathBuf>,
    #[serde(default)]
    previous: Vec<Secret>,
    /// Whether other users may read its files, the previous ones too.
    #[serde(default)]
    allow_readable: bool,
}

/// Where one encryption key is kept.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Secret {
    env: Option<String>,
    file: Option<PathBuf>,
}

/// Reads the keys. Their files are relative to `directory`.
pub fn keyring(keys: &[KeyKeys], directory: &Path) -> Result<Keyring> {
    let mut keyring = Keyring::new();
    for key in keys {
        let current = key.read(key.env.as_deref(), key.file.as_deref(), directory)?;
        let previous = key.previous.iter().map(|it| key.read(it.env.as_deref(), it.file.as_deref(), directory));
        keyring.add(&key.name, current, previous.collect::<Result<_>>()?).map_err(Error::usage)?;
    }
    Ok(keyring)
}

impl KeyKeys {
    fn read(&self, env: Option<&str>, file: Option<&Path>, directory: &Path) -> Result<Key> {
        let wrong = |why: String| Error::usage(format!("the key {}: {why}", self.name));
        // The variable's name is not shown: `env = "${KEY}"` is an easy slip, and would put the key here.
        let text = match (env, file.map(|file| resolve(directory, file))) {
            (Some(variable), None) => std::env::var(variable).map_err(|_| {
                wrong("the variable that `env` names is not set".into())
                    .with_help("write its bare name, as in env = \"PII_KEY\"")
            })?,
            (None, Some(path)) => {
                if let Some(Exposure { how, remedy }) = exposure(&path).filter(|_| !self.allow_readable) {
                    return Err(wrong(format!("{} is open to other users, {how}", path.display())).with_help(format!(
                        "run `{remedy}`; if they are meant to read it, give the [[key]] allow_readable = true"
                    )));
                }
                Document::read(&path)?.text
            }
            _ => return Err(wrong("it needs either `env` or `file`".into())),
        };
        Key::parse(text.trim())
            .map_err(|error| error.help().into_iter().fold(wrong(error.to_string()), Error::with_help))
    }
}
