//! From a folder as SQL Server names it to where this machine has it.

use std::path::PathBuf;

use nybble_diagnostics::{Error, Result};

pub fn parse(text: &str) -> Result<(String, PathBuf), String> {
    match text.split_once('=') {
        Some((from, to)) if !from.is_empty() && !to.is_empty() => Ok((from.to_owned(), to.into())),
        _ => Err(r"expected UNC=FOLDER, as in '\\dist\repldata=/mnt/repldata'".to_owned()),
    }
}

fn parts(path: &str) -> Vec<&str> {
    path.split(['\\', '/']).filter(|part| !part.is_empty()).collect()
}

/// The longest mapping that fits wins, and of equal ones the last. Windows ignores case, so this does.
pub(super) fn locate(folder: &str, paths: &[(String, PathBuf)]) -> Result<PathBuf> {
    let own = parts(folder);
    if own.contains(&"..") {
        return Err(Error::refused(format!("the snapshot folder {folder} has `..` in it")));
    }
    let fits = |from: &[&str]| {
        from.len() <= own.len() && from.iter().zip(&own).all(|(a, b)| a.to_lowercase() == b.to_lowercase())
    };
    let mappings = paths.iter().map(|(from, to)| (parts(from), to)).filter(|(from, _)| fits(from));
    match mappings.max_by_key(|(from, _)| from.len()) {
        Some((from, to)) => Ok(own[from.len()..].iter().fold(to.clone(), |path, part| path.join(part))),
        None if folder.starts_with('/') && !folder.starts_with("//") => Ok(folder.replace('\\', "/").into()),
        None => Err(Error::refused(format!("nothing says where this machine has {folder}"))
            .with_help("mount its share, and name it in `paths` or with --map UNC=FOLDER")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_mapping_wins_and_matches_whole_names_in_any_case() {
        let paths = [r"\\dist\repl\unc\=/unc", r"\\dist\repl=/repl", "D:=/d"].map(|text| parse(text).unwrap());
        let found = |folder| locate(folder, &paths).ok().map(|path| path.display().to_string());
        assert_eq!(found(r"\\DIST\Repl\unc\Rx\FRED_1\").as_deref(), Some("/unc/Rx/FRED_1"));
        assert_eq!(found(r"\\dist\repl\uncle").as_deref(), Some("/repl/uncle"));
        assert_eq!(found(r"d:\data").as_deref(), Some("/d/data"));
        assert_eq!(found(r"/var/opt/mssql/ReplData\unc").as_deref(), Some("/var/opt/mssql/ReplData/unc"));
        for lost in [r"\\dist\replica\x", "//other/repl", r"\\dist\repl\..\x", r"E:\x", ""] {
            assert_eq!(found(lost), None, "{lost}");
        }
    }
}
