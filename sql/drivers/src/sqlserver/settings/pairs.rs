//! Cuts a URL or an ADO.NET string into keys and values. No message repeats what may be part of a password.

use nybble_diagnostics::{Error, Result};
use percent_encoding::percent_decode_str;

pub(super) struct Pair {
    pub(super) key: String,
    pub(super) value: String,
    /// Whether it follows an unquoted secret, and so may be the rest of it.
    pub(super) may_be_secret: bool,
}

const QUOTING: &str = "a value that holds ; goes in quotes, with any quote in it doubled: Password=\"a;b\"";

/// A key without its case and spacing, so that `User ID`, `user_id` and `userId` are one.
pub(super) fn plain(key: &str) -> String {
    key.chars().filter(|c| !c.is_whitespace() && !matches!(c, '_' | '-')).flat_map(char::to_lowercase).collect()
}

fn is_secret(key: &str) -> bool {
    ["pass", "pwd", "token", "secret"].iter().any(|word| plain(key).contains(word))
}

pub(super) fn pairs(location: &str, is_key: fn(&str) -> bool) -> Result<Vec<Pair>> {
    let location = location.trim();
    let is_scheme = |scheme: &str| scheme.chars().all(|c| c.is_ascii_alphabetic() || c == ':');
    let Some((_, rest)) = location.split_once("://").filter(|(scheme, _)| is_scheme(scheme)) else {
        return semicolon_pairs(location);
    };
    let (login, rest) = split_login(rest, is_key);
    let (place, options) = rest.split_at(rest.find(['?', ';']).unwrap_or(rest.len()));
    let (server, database) = place.split_once('/').unwrap_or((place, ""));
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let pair = |key: &str, value: &str, may_be_secret| Pair { key: decoded(key), value: decoded(value), may_be_secret };
    let parts = [("server", server), ("database", database), ("user", user), ("password", password)];
    let mut pairs: Vec<Pair> =
        parts.iter().filter(|(_, value)| !value.is_empty()).map(|(key, value)| pair(key, value, false)).collect();
    let Some(query) = options.strip_prefix('?') else {
        pairs.extend(semicolon_pairs(options)?);
        return Ok(pairs);
    };
    let mut after_secret = false;
    for option in query.split('&').filter(|option| !option.is_empty()) {
        let (key, value) = option.split_once('=').ok_or_else(|| {
            Error::usage("an option in the SQL Server URL has no =").with_help("write & in a value as %26")
        })?;
        pairs.push(pair(key, value, after_secret));
        after_secret |= is_secret(key);
    }
    Ok(pairs)
}

/// A password may hold `@`, `?` and `;` unescaped, and so may an option's value. So the login ends at the first `@`
/// that is followed by a server and a known option, or else at the last.
fn split_login(rest: &str, is_key: fn(&str) -> bool) -> (&str, &str) {
    let starts_with_server = |text: &str| {
        text.split_once(['?', ';']).is_some_and(|(place, options)| {
            !place.contains('@') && options.split_once('=').is_some_and(|(key, _)| is_key(key))
        })
    };
    if starts_with_server(rest) {
        return ("", rest);
    }
    let ends = || rest.match_indices('@').map(|(at, _)| at);
    match ends().find(|at| starts_with_server(&rest[at + 1..])).or_else(|| ends().next_back()) {
        Some(at) => (&rest[..at], &rest[at + 1..]),
        None => ("", rest),
    }
}

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8().map_or_else(|_| text.to_owned(), String::from)
}

fn semicolon_pairs(mut rest: &str) -> Result<Vec<Pair>> {
    let (mut pairs, mut after_secret) = (Vec::new(), false);
    loop {
        rest = rest.trim_start_matches(|c: char| c == ';' || c.is_whitespace());
        if rest.is_empty() {
            return Ok(pairs);
        }
        let number = pairs.len() + 1;
        let wrong = |what: &str| {
            Error::usage(format!("setting {number} of the SQL Server connection string {what}")).with_help(QUOTING)
        };
        let (key, after) =
            rest.split_once('=').filter(|(key, _)| !key.contains(';')).ok_or_else(|| wrong("has no ="))?;
        let after = after.trim_start();
        let close = match after.chars().next() {
            Some('{') => Some('}'),
            first => first.filter(|c| matches!(c, '"' | '\'')),
        };
        let value;
        (value, rest) = match close {
            Some(close) => quoted(&after[1..], close).ok_or_else(|| wrong("does not end with its closing quote"))?,
            None => {
                let (value, rest) = after.split_once(';').unwrap_or((after, ""));
                (value.trim_end().to_owned(), rest)
            }
        };
        pairs.push(Pair { key: key.trim().to_owned(), value, may_be_secret: after_secret });
        after_secret |= is_secret(key) && close.is_none();
    }
}

/// The text up to `close`, which stands for itself when doubled, and the settings after it.
fn quoted(mut rest: &str, close: char) -> Option<(String, &str)> {
    let mut value = String::new();
    loop {
        let (part, after) = rest.split_once(close)?;
        value.push_str(part);
        let Some(more) = after.strip_prefix(close) else {
            let after = after.trim_start();
            return (after.is_empty() || after.starts_with(';')).then_some((value, after));
        };
        value.push(close);
        rest = more;
    }
}
