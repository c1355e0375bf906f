//! The keys that say how scripts are read and run.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use encoding_rs::Encoding;
use nybble_diagnostics::Result;
use nybble_tsql::Collation;
use toml::Spanned;

use super::document::Document;

#[derive(Clone, Default)]
pub struct ScriptOptions {
    /// The database's.
    pub collation: Option<Collation>,
    /// The folders that BULK INSERT names, each with the absolute path that stands for it here.
    pub paths: Vec<(String, PathBuf)>,
    /// That of a script which is not UTF-8, and has no byte order mark.
    pub encoding: Option<&'static Encoding>,
}

pub fn parse_collation(name: &str) -> Result<Collation, String> {
    let known = "use Latin1_General[_100]_BIN2, or its CI_AS, CI_AI, CS_AS or CS_AI, or SQL_Latin1_General_CP1_*";
    Collation::from_name(name).ok_or_else(|| format!("the collation {name} is not supported: {known}"))
}

pub fn parse_encoding(name: &str) -> Result<&'static Encoding, String> {
    let found = [name, &format!("windows-{name}")]
        .into_iter()
        .find_map(|label| Encoding::for_label_no_replacement(label.as_bytes()));
    found.ok_or_else(|| format!("{name} is not an encoding: write one such as windows-1252"))
}

/// `THERE=HERE`, where HERE is relative to the current folder.
pub fn parse_path(text: &str) -> Result<(String, PathBuf), String> {
    let (there, here) = text.split_once('=').ok_or(r"write the server's folder and the one here, as in C:\etl=data")?;
    Ok((there.to_owned(), std::path::absolute(here).map_err(|error| error.to_string())?))
}

impl ScriptOptions {
    pub(super) fn read(
        document: &Document,
        directory: &Path,
        [collation, encoding]: [Option<Spanned<String>>; 2],
        paths: BTreeMap<String, PathBuf>,
    ) -> Result<Self> {
        fn parsed<T>(
            document: &Document,
            key: Option<Spanned<String>>,
            parse: fn(&str) -> Result<T, String>,
        ) -> Result<Option<T>> {
            key.map(|key| parse(key.get_ref()).map_err(|why| document.wrong(why, &key.span()))).transpose()
        }
        let here = |path: PathBuf| nybble_storage::paths::absolute(&directory.join(path));
        Ok(Self {
            collation: parsed(document, collation, parse_collation)?,
            paths: paths.into_iter().map(|(there, path)| (there, here(path))).collect(),
            encoding: parsed(document, encoding, parse_encoding)?,
        })
    }

    /// Takes what the command line says, in place of its own.
    pub fn override_with(&mut self, other: Self) {
        (self.collation, self.encoding) = (other.collation.or(self.collation), other.encoding.or(self.encoding));
        self.paths.extend(other.paths);
    }

    /// Gives a stage these options, and what scripts have defined in its warehouse.
    pub async fn apply_to(
        &self,
        options: &mut nybble_staging::Options,
        warehouse: &dyn nybble_warehouse::Warehouse,
    ) -> Result<()> {
        options.collation = match self.collation {
            None => warehouse.collation().await?,
            stated => stated,
        };
        (options.paths, options.definitions) = (self.paths.clone(), warehouse.definitions().await?);
        Ok(())
    }
}
