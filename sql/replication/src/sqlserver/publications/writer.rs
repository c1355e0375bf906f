//! Writing T-SQL for a person to review.

use std::fmt::Write;

use super::setup::{Arguments, Value};
use crate::sqlserver::session::literal;

const WIDTH: usize = 116;

/// A procedure call, its arguments already in T-SQL.
pub(super) struct Exec {
    procedure: &'static str,
    arguments: Vec<String>,
}

impl Exec {
    pub(super) fn new(procedure: &'static str, publication: &str) -> Self {
        Self { procedure, arguments: Vec::new() }.text("publication", publication)
    }

    pub(super) fn raw(mut self, name: &str, sql: impl std::fmt::Display) -> Self {
        self.arguments.push(format!("@{name} = {sql}"));
        self
    }

    pub(super) fn text(self, name: &str, text: &str) -> Self {
        self.raw(name, literal(text))
    }

    pub(super) fn optional(self, name: &str, text: Option<&str>) -> Self {
        text.into_iter().fold(self, |exec, text| exec.text(name, text))
    }

    /// Copies those of the named arguments that were given.
    pub(super) fn carry(self, from: &Arguments, names: &str) -> Self {
        names.split_whitespace().fold(self, |exec, name| match from.0.get(name) {
            Some(Value::Text(_)) => exec.optional(name, from.text(name)),
            Some(Value::Number(number)) => exec.raw(name, number),
            Some(Value::Bits(bits)) => exec.raw(name, format_args!("0x{bits:016X}")),
            None => exec,
        })
    }

    fn lines(&self, start: &str) -> Vec<String> {
        let mut lines = vec![format!("{start} {}", self.procedure)];
        for (at, argument) in self.arguments.iter().enumerate() {
            let piece = format!(" {argument}{}", if at + 1 == self.arguments.len() { ';' } else { ',' });
            match lines.last_mut().filter(|line| line.len() + piece.len() <= WIDTH) {
                Some(line) => line.push_str(&piece),
                None => lines.push(format!("   {piece}")),
            }
        }
        lines
    }
}

#[derive(Default)]
pub(super) struct Writer {
    pub(super) text: String,
    /// The logins whose passwords the reviewer must fill in, as `@password_1` and on.
    pub(super) logins: Vec<String>,
}

impl Writer {
    pub(super) fn line(&mut self, line: impl std::fmt::Display) {
        let _ = writeln!(self.text, "{line}");
    }

    /// A name may hold a line break, which would end the comment.
    fn commented(&mut self, line: &str) {
        self.line(format_args!("-- {}", line.replace(|c: char| c.is_control() || "\u{2028}\u{2029}".contains(c), " ")));
    }

    /// A paragraph, after an empty line.
    pub(super) fn comment(&mut self, text: &str) {
        if !self.text.is_empty() {
            self.line("");
        }
        let mut line = String::new();
        for word in text.split(' ') {
            if !line.is_empty() && line.len() + word.len() > WIDTH {
                self.commented(std::mem::take(&mut line).trim_end());
            }
            line.extend([word, " "]);
        }
        self.commented(line.trim_end());
    }

    /// Replication's procedures can refuse without raising an error that `TRY` would catch.
    pub(super) fn exec(&mut self, exec: Exec) {
        exec.lines("EXEC @result =").into_iter().for_each(|line| self.line(line));
        self.line("IF @@ERROR <> 0 OR @result <> 0 THROW 50000, @stopped, 1;");
    }

    /// A call for another server.
    pub(super) fn exec_elsewhere(&mut self, exec: Exec) {
        exec.lines("EXEC").iter().for_each(|line| self.commented(line));
    }

    pub(super) fn stop_if(&mut self, condition: &str, message: &str) {
        // THROW takes a percent sign for a format.
        self.line(format_args!("IF {condition}\n    THROW 50000, {}, 1;", literal(&message.replace('%', "%%"))));
    }

    /// Copies an agent's logins. A password is never copied: it becomes a variable.
    pub(super) fn with_logins(&mut self, mut exec: Exec, agent: &Arguments, roles: [&str; 2]) -> Exec {
        for role in roles {
            let mode = format!("{role}_security_mode");
            exec = exec.carry(agent, &mode);
            let login = agent.text(&format!("{role}_login")).filter(|_| agent.number(&mode) != Some(1));
            let Some(login) = login else { continue };
            let known = self.logins.iter().position(|known| known == login);
            self.logins.extend(known.is_none().then(|| login.to_owned()));
            let number = known.map_or(self.logins.len(), |at| at + 1);
            exec = exec
                .text(&format!("{role}_login"), login)
                .raw(&format!("{role}_password"), format_args!("@password_{number}"));
        }
        exec
    }
}
