//! The operands of REPLACING and REPLACE.

use std::collections::BTreeMap;

use super::cursor::{Cursor, Parsed};
use super::include::{size, spend};
use super::lexer::{self, Kind, Token};

/// Enough for any real member, and few enough that trying each at every word stays quick.
const MOST_WORDS: usize = 1000;

#[derive(Clone, Copy, PartialEq)]
enum Reach {
    WholeWords,
    Leading,
    Trailing,
    /// Colons and parentheses separate text words, so `:TAG:` and `(TAG)` match inside a name.
    Inside,
}

struct Replacement {
    reach: Reach,
    old: Vec<Token>,
    new: Vec<Token>,
}

#[derive(Default)]
pub(super) struct Replacements(Vec<Replacement>);

impl Replacements {
    pub(super) fn parse(cursor: &mut Cursor<'_>) -> Parsed<Self> {
        let mut all = Self::default();
        let mut words = 0;
        while cursor.peek().is_some_and(|token| token.kind != Kind::Period) {
            let reach = match () {
                () if cursor.eat(&["LEADING"]) => Reach::Leading,
                () if cursor.eat(&["TRAILING"]) => Reach::Trailing,
                () => Reach::WholeWords,
            };
            let old = operand(cursor)?;
            words += old.len();
            if words > MOST_WORDS {
                return Err((old[0].at, format!("at most {MOST_WORDS} words can be replaced")));
            }
            if old.is_empty() || !cursor.eat(&["BY"]) {
                return Err(cursor.expected("the text to replace, then BY"));
            }
            all.push(reach, old, operand(cursor)?);
        }
        Ok(all)
    }

    pub(super) fn from_option(pairs: &BTreeMap<String, String>) -> Self {
        let mut all = Self::default();
        for (old, new) in pairs {
            all.push(Reach::WholeWords, lexer::tokenize_fragment(old), lexer::tokenize_fragment(new));
        }
        all
    }

    fn push(&mut self, reach: Reach, old: Vec<Token>, new: Vec<Token>) {
        let enclosed = |text: &str, open, close| text.len() > 2 && text.starts_with(open) && text.ends_with(close);
        let is_tag = |text: &str| enclosed(text, ':', ':') || enclosed(text, '(', ')');
        match old.as_slice() {
            [] => {}
            [only] if only.kind == Kind::Word && is_tag(&only.text) && new.len() < 2 => {
                self.0.push(Replacement { reach: Reach::Inside, old, new });
            }
            _ => self.0.push(Replacement { reach, old, new }),
        }
    }

    pub(super) fn apply(&self, tokens: Vec<Token>, budget: &mut usize) -> Parsed<Vec<Token>> {
        if self.0.is_empty() {
            return Ok(tokens);
        }
        let mut replaced = Vec::new();
        let mut rest = tokens.as_slice();
        while let Some(first) = rest.first() {
            if let Some(whole) = self.0.iter().find(|replacement| replacement.matches(rest)) {
                spend(budget, size(&whole.new), first.at)?;
                replaced.extend(whole.new.iter().map(|token| Token { at: first.at, ..token.clone() }));
                rest = &rest[whole.old.len()..];
            } else {
                replaced.push(self.replace_parts(first.clone(), budget)?);
                rest = &rest[1..];
            }
        }
        Ok(replaced)
    }

    fn replace_parts(&self, mut token: Token, budget: &mut usize) -> Parsed<Token> {
        if token.kind != Kind::Word {
            return Ok(token);
        }
        for Replacement { reach, old, new } in self.0.iter().filter(|own| own.old.len() == 1 && own.new.len() < 2) {
            let (old, new) = (old[0].text.as_str(), new.first().map_or("", |token| token.text.as_str()));
            let text = &token.text;
            let found = text.matches(old).count();
            if found == 0 {
                continue;
            }
            spend(budget, found * new.len(), token.at)?;
            let changed = match reach {
                Reach::Inside => Some(text.replace(old, new)),
                Reach::Leading => text.strip_prefix(old).map(|rest| format!("{new}{rest}")),
                Reach::Trailing => text.strip_suffix(old).map(|rest| format!("{rest}{new}")),
                Reach::WholeWords => Some(replace_in_picture(text, old, new)),
            };
            if let Some(changed) = changed.filter(|changed| changed != text) {
                token.text = changed;
                if matches!(reach, Reach::Leading | Reach::Trailing) {
                    break;
                }
            }
        }
        Ok(token)
    }
}

/// Parentheses separate text words, so `S9(5)V99` is five of them.
fn replace_in_picture(text: &str, old: &str, new: &str) -> String {
    let is_boundary =
        |at: usize| at == 0 || at == text.len() || text.as_bytes()[at - 1..=at].iter().any(|byte| b"()".contains(byte));
    let (mut replaced, mut copied) = (String::new(), 0);
    for (at, _) in text.match_indices(old).filter(|(at, _)| is_boundary(*at) && is_boundary(at + old.len())) {
        replaced.extend([&text[copied..at], new]);
        copied = at + old.len();
    }
    replaced + &text[copied..]
}

impl Replacement {
    fn matches(&self, tokens: &[Token]) -> bool {
        self.reach == Reach::WholeWords
            && tokens.len() >= self.old.len()
            && self.old.iter().zip(tokens).all(|(old, token)| old.kind == token.kind && old.text == token.text)
    }
}

fn operand(cursor: &mut Cursor<'_>) -> Parsed<Vec<Token>> {
    if !cursor.eat_kind(Kind::PseudoText) {
        let token = cursor.advance_if(|token| token.kind != Kind::Period);
        return token.map(|token| vec![token.clone()]).ok_or_else(|| cursor.expected("a word or ==text=="));
    }
    let mut tokens = Vec::new();
    while !cursor.eat_kind(Kind::PseudoText) {
        tokens.push(cursor.advance().ok_or_else(|| cursor.expected("the closing =="))?.clone());
    }
    Ok(tokens)
}
