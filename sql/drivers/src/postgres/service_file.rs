//! libpq's service files, in which a name stands for a set of keywords.

use std::io::ErrorKind::NotFound;
use std::path::{Path, PathBuf};

use nybble_diagnostics::{Error, Result};

/// Where libpq looks, as it is built by Debian, by PostgreSQL's RPMs, by Red Hat, and from source.
const SYSTEM_FOLDERS: [&str; 4] = ["/etc/postgresql-common", "/etc/sysconfig/pgsql", "/etc", "/usr/local/pgsql/etc"];

/// The keywords of the first section called `name`, in the user's file or else the system's.
pub(super) fn find(
    name: &str,
    named_file: Option<&str>,
    known: &[&str],
    variable: &dyn Fn(&str) -> Option<String>,
) -> Result<Vec<(String, String)>> {
    let own = named_file
        .map(PathBuf::from)
        .or_else(|| super::user_files::find(variable, ".pg_service.conf", ".pg_service.conf"));
    let folders = variable("PGSYSCONFDIR").map_or(SYSTEM_FOLDERS.map(String::from).to_vec(), |folder| vec![folder]);
    let mut searched = Vec::new();
    for path in own.into_iter().chain(folders.iter().map(|folder| Path::new(folder).join("pg_service.conf"))) {
        let shown = path.display().to_string();
        let text = match std::fs::read(&path) {
            Ok(bytes) => String::from_utf8_lossy(&bytes).into_owned(),
            Err(error) if error.kind() == NotFound && named_file != Some(&shown) => continue,
            Err(error) => return Err(Error::usage(format!("cannot read the service file {shown}: {error}"))),
        };
        if let Some(keywords) = section(&text, name, known).map_err(|why| Error::usage(format!("{shown}:{why}")))? {
            return Ok(keywords);
        }
        searched.push(shown);
    }
    // The name is part of the address, and a mistyped address may have its password anywhere.
    Err(Error::usage("the service that the address or PGSERVICE names is not defined").with_help(match &searched[..] {
        [] => "define it in ~/.pg_service.conf, or name its file in PGSERVICEFILE".to_owned(),
        files => format!("no such [section] is in {}", files.join(" or ")),
    }))
}

/// An error starts with its line's number. It quotes nothing, as the line may hold a password.
fn section(text: &str, name: &str, known: &[&str]) -> Result<Option<Vec<(String, String)>>, String> {
    let mut lines = text.trim_start_matches('\u{feff}').lines().map(str::trim).zip(1_usize..);
    let header = format!("[{name}]");
    if !lines.any(|(line, _)| line.starts_with(&header)) {
        return Ok(None);
    }
    let mut keywords = Vec::<(String, String)>::new();
    for (line, number) in lines.take_while(|(line, _)| !line.starts_with('[')) {
        match line.split_once('=') {
            _ if line.is_empty() || line.starts_with('#') => {}
            _ if line.starts_with("ldap") => return Err(format!("{number}: nybble does not look services up in LDAP")),
            Some(("service" | "servicefile", _)) => return Err(format!("{number}: a service cannot name another")),
            // The first of a repeated keyword counts.
            Some((keyword, _)) if keywords.iter().any(|(earlier, _)| earlier == keyword) => {}
            Some((keyword, value)) if known.contains(&keyword) => {
                keywords.push((keyword.to_owned(), value.to_owned()));
            }
            _ => return Err(format!("{number}: expected one of libpq's keywords, then = with no space before it")),
        }
    }
    Ok(Some(keywords))
}
