//! Expands COPY, REPLACE and SQL INCLUDE, and drops the statements that describe no data.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::cursor::{Cursor, Parsed};
use super::diagnostics::{Diagnostics, Position};
use super::directive::Directives;
use super::lexer::{self, Kind, Token};
use super::library::{Library, read_text};
use super::margins;
use super::replace::Replacements;
use crate::limits;

const EXTENSIONS: [&str; 8] = ["", "cpy", "cbl", "cob", "copy", "cpb", "dcl", "txt"];

pub(super) struct Expander<'a> {
    files: &'a dyn Library,
    folders: Vec<PathBuf>,
    diagnostics: &'a mut Diagnostics,
    /// The members being expanded, outermost first.
    open: Vec<PathBuf>,
    /// Members already read, by library and name.
    members: HashMap<(String, String), (PathBuf, Vec<Token>)>,
    /// What is left of [`limits::COPYBOOK_SIZE`].
    budget: usize,
    pub(super) directives: Directives,
}

impl<'a> Expander<'a> {
    pub(super) fn new(
        files: &'a dyn Library,
        folders: Vec<PathBuf>,
        directives: Directives,
        diagnostics: &'a mut Diagnostics,
    ) -> Self {
        Self {
            files,
            folders,
            diagnostics,
            open: Vec::new(),
            members: HashMap::new(),
            budget: limits::COPYBOOK_SIZE,
            directives,
        }
    }

    /// Stops at the first mistake: what follows a failed COPY would only add false errors.
    pub(super) fn expand(&mut self, tokens: &[Token], replacements: &Replacements) -> Parsed<Vec<Token>> {
        let mut cursor = Cursor::new(tokens);
        let (mut done, mut pending) = (Vec::new(), Vec::new());
        let mut replace_statement = Replacements::default();
        while let Some(token) = cursor.advance() {
            // Published copybooks use these words as names too.
            let is_name = pending.last().is_some_and(|last: &Token| {
                let starts_entry = pending.len() < 2 || pending[pending.len() - 2].kind == Kind::Period;
                starts_entry && margins::is_level(&last.text)
            });
            match token.text.as_str() {
                _ if token.kind == Kind::Directive => self.directives.apply(token)?,
                _ if !self.directives.is_active() => {}
                _ if is_name || token.kind != Kind::Word => pending.push(token.clone()),
                "COPY" | "++INCLUDE" | "-INC" => {
                    let member = self.copy(&mut cursor, token.at)?;
                    append_member(&mut pending, member);
                }
                "EXEC" => pending.extend(self.exec(&mut cursor, token.at)?),
                "REPLACE" => {
                    done.extend(replace_statement.apply(std::mem::take(&mut pending), &mut self.budget)?);
                    replace_statement =
                        if cursor.eat(&["OFF"]) { Replacements::default() } else { Replacements::parse(&mut cursor)? };
                    cursor.eat_kind(Kind::Period);
                }
                "EJECT" | "SKIP1" | "SKIP2" | "SKIP3" => {
                    cursor.advance_if(|next| next.kind == Kind::Period && next.at.line == token.at.line);
                }
                "TITLE" if cursor.eat_kind(Kind::Literal) => {}
                _ => pending.push(token.clone()),
            }
        }
        done.extend(replace_statement.apply(pending, &mut self.budget)?);
        replacements.apply(done, &mut self.budget)
    }

    fn copy(&mut self, cursor: &mut Cursor<'_>, at: Position) -> Parsed<Vec<Token>> {
        let name = |cursor: &mut Cursor<'_>| {
            let token = cursor.advance_if(|token| matches!(token.kind, Kind::Word | Kind::Literal));
            token.map(|token| token.text.clone()).ok_or_else(|| cursor.expected("a name"))
        };
        let member = name(cursor)?;
        let library = if cursor.eat(&["OF", "IN"]) { name(cursor)? } else { String::new() };
        cursor.eat(&["SUPPRESS"]);
        let replacements =
            if cursor.eat(&["REPLACING"]) { Replacements::parse(cursor)? } else { Replacements::default() };
        cursor.eat_kind(Kind::Period);
        self.member(library, member, at, &replacements)
    }

    /// DCLGEN puts a table's declaration above its record.
    fn exec(&mut self, cursor: &mut Cursor<'_>, at: Position) -> Parsed<Vec<Token>> {
        let statement = cursor.rest();
        while !cursor.advance().ok_or((at, "this EXEC has no END-EXEC".to_owned()))?.is("END-EXEC") {}
        let statement = &statement[..statement.len() - cursor.rest().len()];
        cursor.eat_kind(Kind::Period);
        match statement {
            [_, declare, rest @ ..] if declare.is("DECLARE") && rest.iter().any(|token| token.is("TABLE")) => {
                self.diagnostics.files[at.file].is_dclgen = true;
                Ok(Vec::new())
            }
            [_, include, member, ..] if include.is("INCLUDE") && !member.is("SQLCA") && !member.is("SQLDA") => {
                self.member(String::new(), member.text.clone(), at, &Replacements::default())
            }
            _ => Ok(Vec::new()),
        }
    }

    fn member(&mut self, library: String, name: String, at: Position, with: &Replacements) -> Parsed<Vec<Token>> {
        let key = (library, name);
        if !self.members.contains_key(&key) {
            let name = &key.1;
            let found = self.find(&key.0, name).map_err(|error| (at, format!("cannot look for {name}: {error}")))?;
            let path = found.ok_or_else(|| {
                (at, format!("cannot find the member {name}: put it beside the copybook, or add --copy-path FOLDER"))
            })?;
            let text = read_text(self.files, &path)
                .map_err(|error| (at, format!("cannot read {}: {error}", path.display())))?;
            spend(&mut self.budget, text.len(), at)?;
            let tokens =
                lexer::tokenize(self.diagnostics.add_file(path.display().to_string(), &text), self.diagnostics);
            self.members.insert(key.clone(), (path, tokens));
        }
        let (path, tokens) = self.members[&key].clone();
        if let Some(first) = self.open.iter().position(|open| *open == path) {
            let cycle: Vec<_> = self.open[first..].iter().chain([&path]).map(|path| path.to_string_lossy()).collect();
            return Err((at, format!("COPY goes round in a cycle: {}", cycle.join(" -> "))));
        }
        if self.open.len() == limits::COPY_DEPTH {
            return Err((at, format!("COPY statements may be nested at most {} deep", limits::COPY_DEPTH)));
        }
        spend(&mut self.budget, size(&tokens) + 1, at)?;
        self.open.push(path);
        let expanded = self.expand(&tokens, with);
        self.open.pop();
        expanded
    }

    /// Members have no letter case or extension on z/OS, but get both on their way off it.
    fn find(&self, library: &str, name: &str) -> io::Result<Option<PathBuf>> {
        let entries = |folder: &Path| self.files.entries(folder).map(|paths| paths.into_iter().sorted().collect_vec());
        let in_folder = |folder: &Path| {
            if self.files.is_file(&folder.join(name))? {
                return Ok(Some(folder.join(name)));
            }
            let files = entries(folder)?;
            for extension in EXTENSIONS {
                let wanted = if extension.is_empty() { name.to_owned() } else { format!("{name}.{extension}") };
                for path in files.iter().filter(|path| is_named(path, &wanted)) {
                    if self.files.is_file(path)? {
                        return Ok(Some(path.clone()));
                    }
                }
            }
            io::Result::Ok(None)
        };
        for folder in &self.folders {
            let inner = if library.is_empty() { Vec::new() } else { entries(folder)? };
            for folder in inner.iter().find(|path| is_named(path, library)).into_iter().chain([folder]) {
                if let Some(found) = in_folder(folder)? {
                    return Ok(Some(found));
                }
            }
        }
        Ok(None)
    }
}

/// In `01 REC COPY MEMBER.` from before 1985, the member's own 01 gives way to the one in front of COPY.
fn append_member(tokens: &mut Vec<Token>, member: Vec<Token>) {
    let is_01 = |token: &Token| token.is("01") || token.is("1");
    let renamed = matches!(tokens.as_slice(), [.., level, name] if is_01(level) && name.kind == Kind::Word);
    let skipped = if renamed && member.first().is_some_and(is_01) { 2 } else { 0 };
    tokens.extend(member.into_iter().skip(skipped));
}

fn is_named(path: &Path, name: &str) -> bool {
    path.file_name().is_some_and(|actual| actual.eq_ignore_ascii_case(name))
}

/// About as many bytes as the tokens would take in a file.
pub(super) fn size(tokens: &[Token]) -> usize {
    tokens.iter().map(|token| token.text.len() + 8).sum()
}

pub(super) fn spend(budget: &mut usize, amount: usize, at: Position) -> Parsed<()> {
    let too_big = || (at, format!("the copybook grows past {} MiB here", limits::COPYBOOK_SIZE >> 20));
    *budget = budget.checked_sub(amount).ok_or_else(too_big)?;
    Ok(())
}
