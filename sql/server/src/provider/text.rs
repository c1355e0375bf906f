//! Comparing text in a server as BIN2 does: by code point, but for trailing spaces.
//!
//! No index holds the exact key. So where it can, a test also has a looser part that the column's own index can answer.

use nybble_drivers::dialect::Dialect;

use super::condition::Condition;
use super::term::Term;

/// Equal just where the texts are.
fn key(term: &Term) -> String {
    let name = &term.name;
    match term.dialect {
        Dialect::Postgres => format!("rtrim(CAST({name} AS text) COLLATE \"C\")"),
        Dialect::MySql => format!("CAST(RTRIM(CONVERT({name} USING utf8mb4)) AS BINARY)"),
        Dialect::SqlServer => format!("CAST({name} AS nvarchar(max)) COLLATE Latin1_General_BIN2"),
    }
}

/// Whether it is an ordinary string, which has `=` and LIKE.
fn is_plain(term: &Term) -> bool {
    match term.column.base_type() {
        "text" => term.dialect != Dialect::SqlServer,
        name => ["char", "varchar", "nchar", "nvarchar", "character"].contains(&name),
    }
}

/// A literal that needs no conversion of the column, whatever its character set.
fn ascii(term: &Term, text: &str) -> Option<String> {
    let is_simple = text.bytes().all(|byte| matches!(byte, b' '..=b'~') && byte != b'\\');
    (is_simple && is_plain(term)).then(|| format!("'{}'", text.replace('\'', "''")))
}

/// True at least of the texts that start with `prefix`.
pub(super) fn starts_with(term: &Term, prefix: &str) -> Option<String> {
    let prefix = prefix.split(['%', '_', '[']).next()?.trim_end_matches(' ');
    let (name, pattern) = (&term.name, ascii(term, &format!("{prefix}%")).filter(|_| !prefix.is_empty())?);
    Some(match term.dialect {
        Dialect::Postgres => format!("{name} COLLATE \"C\" LIKE {pattern}"),
        Dialect::MySql => format!("{name} LIKE {pattern}"),
        // Its other collations take a letter and a following accent for one character.
        Dialect::SqlServer => format!("{name} COLLATE Latin1_General_BIN2 LIKE {pattern}"),
    })
}

/// Equality under the column's own collation.
pub(super) fn loosely_one_of(term: &Term, texts: &[&str]) -> Option<String> {
    let list = texts.iter().map(|text| ascii(term, text)).collect::<Option<Vec<_>>>()?;
    Some(format!("{} IN ({})", term.name, list.join(", ")))
}

/// Whether the column's own `=` ignores trailing spaces.
fn is_padded(term: &Term) -> bool {
    let collation = term.column.collation.as_deref().unwrap_or_default();
    is_plain(term)
        && match term.dialect {
            Dialect::SqlServer => true,
            Dialect::Postgres => term.column.declared.starts_with("character("),
            Dialect::MySql => !collation.contains("nopad") && !collation.contains("_0900_"),
        }
}

/// The texts have no trailing spaces.
pub(super) fn one_of(term: &Term, texts: &[&str], is_negated: bool) -> Option<Condition> {
    if texts.iter().any(|text| text.contains('\0')) {
        return None;
    }
    let list = texts.iter().map(|text| term.dialect.text(text)).collect::<Vec<_>>().join(", ");
    if is_negated {
        return Some(Condition::exact(format!("{} NOT IN ({list})", key(term))));
    }
    let indexed = match is_padded(term) {
        true => loosely_one_of(term, texts),
        false => {
            let tests = texts.iter().map(|text| starts_with(term, text)).collect::<Option<Vec<_>>>();
            tests.filter(|tests| tests.len() <= 16).map(|tests| format!("({})", tests.join(" OR ")))
        }
    };
    let test = format!("{} IN ({list})", key(term));
    Some(Condition::exact(indexed.map_or(test.clone(), |indexed| format!("({indexed} AND {test})"))))
}

pub(super) fn equal(left: &Term, right: &Term) -> Option<Condition> {
    let test = format!("{} = {}", key(left), key(right));
    if is_padded(left) && is_padded(right) && left.column.collation == right.column.collation {
        return Some(Condition::exact(format!("({} = {} AND {test})", left.name, right.name)));
    }
    // MariaDB would try every pair of rows. MySQL 8, whose collations these are, can hash the keys.
    let is_mysql_8 = |term: &Term| term.column.collation.as_ref().is_some_and(|name| name.contains("_0900_"));
    (left.dialect != Dialect::MySql || is_mysql_8(left) || is_mysql_8(right)).then(|| Condition::exact(test))
}
