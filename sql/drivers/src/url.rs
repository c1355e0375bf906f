//! The URLs of PostgreSQL and MySQL, whose passwords need not be percent-encoded.

use nybble_diagnostics::{Error, Result};
use percent_encoding::percent_decode_str;

/// A URL's parts, decoded. There is no `Debug`, which would show the password.
#[derive(Default)]
pub(crate) struct Url {
    pub(crate) user: Option<String>,
    /// The password decoded, and then as written if that differs: one from `${NAME}` may hold `%41` by chance.
    pub(crate) passwords: Vec<String>,
    /// Each with its port. Either may be empty.
    pub(crate) hosts: Vec<(String, String)>,
    pub(crate) database: Option<String>,
    pub(crate) options: Vec<(String, String)>,
}

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8().map_or_else(|_| text.to_owned(), String::from)
}

fn unless_empty(text: &str) -> Option<String> {
    (!text.is_empty()).then(|| decoded(text))
}

fn host_and_port(address: &str) -> (String, String) {
    let (host, port) = match address.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        Some((host, rest)) => (host, rest.strip_prefix(':').unwrap_or(rest)),
        None => address.split_once(':').unwrap_or((address, "")),
    };
    (decoded(host), port.to_owned())
}

impl Url {
    /// `known` are the options that it may have. No error quotes the URL, any part of which may be a password's.
    pub(crate) fn parse(text: &str, known: &[&str]) -> Result<Self> {
        let text = text.trim().split_once("://").map_or(text, |(_, rest)| rest);
        // The password may hold any `?` and `@`, and an option's value any `@`.
        let starts_options = |&at: &usize| text[at + 1..].split_once('=').is_some_and(|(key, _)| known.contains(&key));
        let options_at = text.match_indices('?').map(|(at, _)| at).find(starts_options).unwrap_or(text.len());
        let (login, rest) = text[..options_at].rfind('@').map_or(("", text), |at| (&text[..at], &text[at + 1..]));
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let (rest, options) = rest.split_once('?').unwrap_or((rest, ""));
        let (hosts, database) = rest.split_once('/').unwrap_or((rest, ""));

        let mut url = Self { user: unless_empty(user), database: unless_empty(database), ..Self::default() };
        url.hosts = hosts.split(',').map(host_and_port).collect();
        url.set_password(password);
        for option in options.split('&').filter(|option| !option.is_empty()) {
            match option.split_once('=').filter(|(key, _)| known.contains(key)) {
                Some(("password", password)) => url.set_password(password),
                Some((key, value)) => url.options.push((key.to_owned(), decoded(value))),
                None => return Err(unknown_option(known)),
            }
        }
        Ok(url)
    }

    fn set_password(&mut self, written: &str) {
        self.passwords = unless_empty(written).into_iter().flat_map(|text| [text, written.to_owned()]).collect();
        self.passwords.dedup();
    }
}

pub(crate) fn unknown_option(known: &[&str]) -> Error {
    Error::usage("the server's address has an option that nybble does not know")
        .with_help(format!("the options are {}", known.join(", ")))
}

/// A host's name or a socket's folder. Messages show it, so it must not be the rest of a mistyped address.
pub(crate) fn host(text: &str) -> Result<&str> {
    let is_name = text.chars().all(|c| c.is_alphanumeric() || matches!(c, '.' | '-' | '_' | ':' | '%'));
    if is_name || (text.starts_with('/') && !text.contains('=')) {
        return Ok(text);
    }
    Err(Error::usage("the host in the server's address is not a name, an IP address or a socket's folder"))
}

pub(crate) fn port(text: &str, default: u16) -> Result<u16> {
    let wrong = |_| Error::usage("the port in the server's address is not a number up to 65535");
    if text.is_empty() { Ok(default) } else { text.parse().map_err(wrong) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rest_of_a_mistyped_address_is_no_host() {
        for text in ["db;password=x", "password=x", "etl:x@db", "/run/pg;password=x"] {
            assert!(host(text).is_err(), "{text}");
        }
        for text in ["db-1.example", "fe80::1%eth0", "/var/run/postgresql"] {
            assert_eq!(host(text).unwrap(), text);
        }
    }

    #[test]
    fn a_password_may_hold_any_character() {
        for password in ["p@ss", "a/b:c", "x?y=z#w", "100%", "é &;'\"", "@h/d?"] {
            let url = Url::parse(&format!("x://me:{password}@[::1]:7/db?user=a@b"), &["user"]).unwrap();
            assert_eq!(url.passwords, [password]);
            assert_eq!(url.hosts, [("::1".to_owned(), "7".to_owned())]);
            assert_eq!(url.database.as_deref(), Some("db"));
            assert_eq!(url.options, [("user".to_owned(), "a@b".to_owned())]);
        }
        assert_eq!(Url::parse("x://me:a%40b@h", &[]).unwrap().passwords, ["a@b", "a%40b"]);
    }
}
