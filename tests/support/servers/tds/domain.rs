//! The exchange of tokens in a domain login.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, Write};
use std::process::Stdio;

use super::wire::{RESULT, Wire, token};
use crate::support::{hex, python, repository};

const SSPI: u8 = 0x11;

/// How the server checks domain logins.
#[derive(Clone, Default)]
pub struct Domain {
    /// For `acceptor.py`: `NTLM_USER_FILE`, or `KRB5_CONFIG` and `KRB5_KTNAME`.
    pub variables: Vec<(&'static str, OsString)>,
    /// Its last token comes in the message that accepts the login, and not in one before it.
    pub joins_last_token: bool,
    /// It accepts a login without its own last token, as one that lacks the service's key would have to.
    pub is_impostor: bool,
}

impl Domain {
    /// The account that has signed in, and what is still to be sent before the welcome.
    pub(super) fn accept(&self, wire: &mut Wire, mut received: Vec<u8>) -> io::Result<Option<(String, Vec<u8>)>> {
        let mut acceptor = python();
        acceptor.arg(repository().join("tests/support/servers/tds/acceptor.py")).envs(self.variables.clone());
        let mut acceptor =
            acceptor.env("KRB5RCACHETYPE", "none").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let (mut tokens, mut answers) =
            (acceptor.stdin.take().unwrap(), BufReader::new(acceptor.stdout.take().unwrap()).lines());
        let outcome = loop {
            writeln!(tokens, "{}", received.iter().map(|byte| format!("{byte:02x}")).collect::<String>())?;
            let answer = answers.next().expect("the acceptor has ended")?;
            let [state, reply, account] = answer.splitn(3, ',').collect::<Vec<_>>()[..] else { panic!("{answer}") };
            let mut reply = if reply.is_empty() || self.is_impostor { Vec::new() } else { token(0xED, &[&hex(reply)]) };
            if !(state == "done" && self.joins_last_token) {
                wire.send(RESULT, &std::mem::take(&mut reply))?;
            }
            if state != "more" {
                break (state == "done").then(|| (account.to_owned(), reply));
            }
            let (kind, next) = wire.receive()?;
            assert_eq!(kind, SSPI);
            received = next;
        };
        drop(tokens);
        acceptor.wait().map(|_| outcome)
    }
}
