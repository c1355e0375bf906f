//! The procedure calls in a script. Nothing is run: every call counts, and a variable may hold only a literal.

use std::collections::HashMap;

use nybble_diagnostics::{Error, Result};
use nybble_tsql::Span;
use nybble_tsql::lexer::{Token, tokenize_leniently};

use super::setup::{Arguments, Value};

/// The procedures that matter, each with its leading parameters in order.
const PROCEDURES: [(&str, &str); 15] = [
    (
        "sp_addpublication",
        "publication taskid restricted sync_method repl_freq description status independent_agent immediate_sync \
         enabled_for_internet allow_push allow_pull allow_anonymous allow_sync_tran autogen_sync_procs retention \
         allow_queued_tran snapshot_in_defaultfolder alt_snapshot_folder pre_snapshot_script post_snapshot_script \
         compress_snapshot",
    ),
    (
        "sp_addpublication_snapshot",
        "publication frequency_type frequency_interval frequency_subday frequency_subday_interval \
         frequency_relative_interval frequency_recurrence_factor active_start_date active_end_date \
         active_start_time_of_day active_end_time_of_day snapshot_job_name publisher_security_mode publisher_login \
         publisher_password job_login job_password",
    ),
    (
        "sp_addarticle",
        "publication article source_table destination_table vertical_partition type filter sync_object ins_cmd del_cmd \
         upd_cmd creation_script description pre_creation_cmd filter_clause schema_option destination_owner status \
         source_owner sync_object_owner filter_owner source_object artid auto_identity_range pub_identity_range \
         identity_range threshold force_invalidate_snapshot use_default_datatypes identityrangemanagementoption \
         publisher fire_triggers_on_snapshot",
    ),
    (
        "sp_addsubscription",
        "publication article subscriber destination_db sync_type status subscription_type update_mode loopback_detection",
    ),
    (
        "sp_addpushsubscription_agent",
        "publication subscriber subscriber_db subscriber_security_mode subscriber_login subscriber_password job_login \
         job_password job_name frequency_type frequency_interval frequency_relative_interval \
         frequency_recurrence_factor frequency_subday frequency_subday_interval active_start_time_of_day \
         active_end_time_of_day active_start_date active_end_date",
    ),
    ("sp_articlecolumn", "publication article column operation"),
    ("sp_articlefilter", "publication article filter_name filter_clause"),
    ("sp_articleview", "publication article view_name filter_clause"),
    ("sp_grant_publication_access", "publication login"),
    ("sp_changepublication", "publication property value"),
    ("sp_changearticle", "publication article property value"),
    ("sp_dropsubscription", "publication article subscriber destination_db"),
    ("sp_droparticle", "publication article"),
    ("sp_droppublication", "publication"),
    ("sp_addmergepublication", "publication"),
];

/// Words that start a statement, and so are no argument of the call before them.
const STATEMENTS: &str =
    "exec execute use if else begin end print set declare select return throw raiserror while create alter drop goto";

pub(super) struct Call {
    pub(super) procedure: &'static str,
    pub(super) database: Option<String>,
    pub(super) arguments: Arguments,
    pub(super) span: Span,
}

pub(super) fn wrong_at(text: &str, span: Span, message: impl std::fmt::Display) -> Error {
    let at = span.position(text);
    Error::usage(format!("line {}, column {}: {message}", at.line, at.column))
}

struct Reader<'a> {
    text: &'a str,
    tokens: Vec<(Token, Span)>,
    at: usize,
    database: Option<String>,
    /// `None` is NULL. A variable whose value is not known is absent.
    variables: HashMap<String, Option<Value>>,
}

pub(super) fn read(text: &str) -> Result<Vec<Call>> {
    let tokens = tokenize_leniently(text).map_err(|error| wrong_at(text, error.span, &error))?;
    let mut reader = Reader { text, tokens, at: 0, database: None, variables: HashMap::new() };
    let (mut calls, mut starts_batch) = (Vec::new(), true);
    while *reader.peek(0) != Token::End {
        let token = reader.peek(0).clone();
        // The first statement of a batch needs no EXEC.
        if reader.eat_word("exec") || reader.eat_word("execute") || (starts_batch && reader.is_call()) {
            calls.extend(reader.call()?);
        } else if reader.eat_word("use") {
            reader.database = reader.name().pop();
        } else if ["declare", "set", "select"].iter().any(|word| reader.eat_word(word)) {
            reader.assignments();
        } else {
            reader.at += 1;
        }
        starts_batch = token == Token::Go;
    }
    Ok(calls)
}

impl Reader<'_> {
    fn peek(&self, ahead: usize) -> &Token {
        self.tokens.get(self.at + ahead).map_or(&Token::End, |(token, _)| token)
    }

    fn wrong(&self, message: impl std::fmt::Display) -> Error {
        wrong_at(self.text, self.tokens[self.at.min(self.tokens.len() - 1)].1, message)
    }

    fn eat_if(&mut self, is_it: bool) -> bool {
        self.at += usize::from(is_it);
        is_it
    }

    fn eat(&mut self, symbol: &'static str) -> bool {
        self.eat_if(*self.peek(0) == Token::Symbol(symbol))
    }

    fn eat_word(&mut self, word: &str) -> bool {
        self.eat_if(matches!(self.peek(0), Token::Word(found) if found.eq_ignore_ascii_case(word)))
    }

    /// `@name =`.
    fn eat_target(&mut self) -> Option<String> {
        let (Token::Variable(name), Token::Symbol("=")) = (self.peek(0).clone(), self.peek(1)) else { return None };
        self.at += 2;
        Some(name[1..].to_lowercase())
    }

    /// The parts of a dotted name, where `a..b` has an empty one.
    fn name(&mut self) -> Vec<String> {
        let mut parts = Vec::new();
        loop {
            match self.peek(0).clone() {
                Token::Word(part) | Token::Quoted(part) => {
                    parts.push(part);
                    self.at += 1;
                }
                _ => parts.push(String::new()),
            }
            if !self.eat(".") {
                return parts;
            }
        }
    }

    fn is_call(&mut self) -> bool {
        let (start, parts) = (self.at, self.name());
        self.at = start;
        parts.last().is_some_and(|name| name.to_lowercase().starts_with("sp_"))
    }

    fn assignments(&mut self) {
        while let Token::Variable(name) = self.peek(0).clone() {
            let name = name[1..].to_lowercase();
            self.at += 1;
            self.eat_word("as");
            let is_declared = self.eat_if(matches!(self.peek(0), Token::Word(_) | Token::Quoted(_)));
            if is_declared && self.eat("(") {
                while !self.eat(")") && self.eat_if(*self.peek(0) != Token::End) {}
            }
            let value = if self.eat("=") { self.value() } else { is_declared.then_some(None) };
            let is_computed = matches!(self.peek(0), Token::Symbol(symbol) if ![",", ";"].contains(symbol));
            match value.filter(|_| !is_computed) {
                Some(value) => self.variables.insert(name, value),
                None => self.variables.remove(&name),
            };
            if !self.eat(",") {
                return;
            }
        }
    }

    /// A literal or a known variable, if one comes next.
    fn value(&mut self) -> Option<Option<Value>> {
        let sign = if self.eat("-") { "-" } else { "" };
        let value = match self.peek(0).clone() {
            Token::Word(word) if ["null", "default"].contains(&word.to_lowercase().as_str()) => None,
            Token::Word(word) if STATEMENTS.split(' ').any(|it| it.eq_ignore_ascii_case(&word)) => return None,
            Token::Text { value, .. } | Token::Word(value) | Token::Quoted(value) => Some(Value::Text(value)),
            Token::Number(digits) => Some(format!("{sign}{digits}").parse().map_or(Value::Text(digits), Value::Number)),
            Token::Bytes(bytes) => Some(Value::Bits(bytes.iter().fold(0, |bits, byte| bits << 8 | u64::from(*byte)))),
            Token::Variable(name) => self.variables.get(&name[1..].to_lowercase())?.clone(),
            _ => return None,
        };
        self.at += 1;
        Some(value)
    }

    fn call(&mut self) -> Result<Option<Call>> {
        let span = self.tokens[self.at].1;
        self.eat_target();
        let parts = self.name();
        let named = |(name, _): &&(&str, &str)| parts.last().is_some_and(|last| last.eq_ignore_ascii_case(name));
        let Some(&(procedure, parameters)) = PROCEDURES.iter().find(named) else { return Ok(None) };
        let database = parts.iter().rev().nth(2).cloned().or_else(|| self.database.clone());
        let (mut arguments, mut parameters) = (Arguments::default(), parameters.split_whitespace());
        for position in 0.. {
            let (in_turn, target) = (parameters.next(), self.eat_target());
            let name = target.as_deref().or(in_turn);
            let value = match (self.value(), self.peek(0).clone()) {
                (Some(value), _) => value,
                // Only the presence of a password matters, so one that is computed does no harm.
                (None, Token::Variable(_))
                    if name.is_none_or(|it| it.ends_with("password") || it.ends_with("login")) =>
                {
                    self.at += 1;
                    None
                }
                (None, Token::Variable(variable)) => {
                    return Err(self
                        .wrong(format!("the value of {variable} is not known without running the script"))
                        .with_help("write the value out, or have SSMS generate the script"));
                }
                (None, _) if position == 0 && target.is_none() => break,
                (None, _) => return Err(self.wrong(format!("an argument of {procedure} is missing"))),
            };
            arguments.0.extend(name.map(str::to_owned).zip(value));
            let _ = self.eat_word("output") || self.eat_word("out");
            if !self.eat(",") {
                break;
            }
        }
        // Without its comma, an argument such as a row filter would be lost in silence.
        match self.peek(0) {
            Token::Go | Token::End | Token::Word(_) | Token::Symbol(";") => {}
            _ => return Err(self.wrong(format!("a comma is missing in the arguments of {procedure}"))),
        }
        Ok(Some(Call { procedure, database, arguments, span }))
    }
}
