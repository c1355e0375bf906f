//! Finds statements, which need no semicolon between them, and the tables that each one writes.

use std::ops::Range;

use super::collate::Text;
use super::sources::{Access, Field, Relation};
use super::tokens::Tokens;
use super::{Result, Walk};

const STARTERS: &str = "; ALTER BACKUP BEGIN BREAK CHECKPOINT CLOSE CONTINUE CREATE DBCC DEALLOCATE DECLARE DELETE DENY \
    DROP ELSE END EXEC EXECUTE FETCH GOTO GRANT IF INSERT KILL MERGE OPEN PRINT RAISERROR RESTORE RETURN REVOKE SELECT \
    SET THROW TRUNCATE UPDATE WAITFOR WHILE";
pub(super) const SET_OPERATORS: &str = "UNION EXCEPT INTERSECT";
pub(super) const TEXT_TYPES: &str = "CHAR VARCHAR NCHAR NVARCHAR CHARACTER NATIONAL SYSNAME";

impl Tokens<'_> {
    /// Where the brackets open, if `name (columns) AS (` starts here.
    fn common_table(&self, name: usize) -> Option<usize> {
        let keyword = self.past(name + 1, "(");
        (self.is_name(name) && self.is(keyword, "AS") && self.is(keyword + 1, "(")).then_some(keyword + 1)
    }

    fn starts_statement(&self, at: usize) -> bool {
        if self.is(at, "INSERT UPDATE DELETE MERGE") {
            // These words also name permissions, triggers' events, join hints and foreign keys' actions.
            let has_target = self.is(at + 1, "TOP FROM INTO") || self.is_name(at + 1);
            has_target && !self.is(at + 1, "CASCADE NO OF OPEN RANGE STATISTICS")
        } else if self.is(at, "WITH") {
            self.common_table(at + 1).is_some() || self.is(at + 1, "XMLNAMESPACES")
        } else {
            self.is(at, STARTERS) || self.is(at, SET_OPERATORS)
        }
    }

    /// Each SELECT counts as a statement, also within an INSERT or a UNION.
    pub(super) fn statement_end(&self, range: Range<usize>) -> usize {
        let start = range.start;
        let is_merge = self.is(start, "MERGE") && self.starts_statement(start);
        let mut awaits_set = self.is(start, "UPDATE");
        let ends = |&at: &usize| match () {
            _ if is_merge => self.is(at, ";"),
            _ if self.is(at, "SET") => !std::mem::take(&mut awaits_set),
            _ if self.is(at, "IF") && self.is(start, "DROP") => !self.follows(at, "TABLE INDEX VIEW"),
            _ => self.starts_statement(at),
        };
        self.outermost(range.clone()).skip(1).find(ends).unwrap_or(range.end)
    }
}

impl Walk<'_> {
    /// Reads statements. Where they are one query, gives its columns.
    pub(super) fn block(&mut self, range: Range<usize>) -> Result<Relation> {
        let (tokens, outer_tables) = (self.tokens, self.common_tables.len());
        let (mut at, mut result, mut continues) = (range.start, Relation::default(), false);
        while at < range.end {
            let is_branch = tokens.is(at, SET_OPERATORS);
            if is_branch {
                at = tokens.past(at + 1, "ALL").min(range.end);
            } else if !continues {
                self.common_tables.truncate(outer_tables);
            }
            let end = tokens.statement_end(at..range.end);
            continues = tokens.is(at, "WITH INSERT") && tokens.is(end, "SELECT INSERT UPDATE DELETE MERGE");
            let relation = self.statement(at..end)?;
            if is_branch {
                self.combine(&mut result, relation);
            } else {
                self.settle_fields(&mut result);
                result = relation;
            }
            at = end;
        }
        self.common_tables.truncate(outer_tables);
        if !tokens.follows(range.start, "(") {
            self.settle_fields(&mut result);
        }
        Ok(result)
    }

    fn statement(&mut self, range: Range<usize>) -> Result<Relation> {
        let (tokens, start) = (self.tokens, range.start);
        if tokens.is(start, "(") && tokens.after(start) == range.end {
            return self.block(tokens.inside(start));
        }
        self.scopes.push(Vec::new());
        let keyword = if tokens.starts_statement(start) { tokens.spelling(start) } else { "" };
        let mut relation = Relation::default();
        let mut rest = range.clone();
        match keyword.to_ascii_uppercase().as_str() {
            "WITH" => rest.start = self.common_tables(range)?,
            "SELECT" => (relation, rest.start) = self.select(range)?,
            "INSERT" => self.target(tokens.past(tokens.past_top(start + 1), "INTO"), Access::Insert)?,
            "UPDATE" | "DELETE" => {
                let target = tokens.past(tokens.past_top(start + 1), "FROM");
                self.sources(target..range.end, false)?;
                self.changed(target)?;
            }
            "MERGE" => {
                let after = self.source(tokens.past(tokens.past_top(start + 1), "INTO"), Access::Merge)?;
                if let Some(using) = tokens.outermost(after..range.end).find(|&at| tokens.is(at, "USING")) {
                    self.sources(using + 1..range.end, true)?;
                }
            }
            "TRUNCATE" if tokens.is(start + 1, "TABLE") => self.truncate(start)?,
            "CREATE" | "ALTER" | "DROP" => self.definition(range)?,
            "DECLARE" if tokens.is(tokens.past(start + 2, "AS"), "TABLE") => {
                self.temporary(start + 1, tokens.past(start + 2, "AS") + 1);
            }
            "EXEC" | "EXECUTE" => self.mentions.runs_code = true,
            _ => {}
        }
        if tokens.is(start, "INSERT UPDATE DELETE MERGE") {
            let mut clauses = tokens.outermost(rest.clone()).skip_while(|&at| !tokens.is(at, "OUTPUT"));
            if let Some(into) = clauses.find(|&at| tokens.is(at, "INTO")) {
                self.target(into + 1, Access::Insert)?;
            }
        }
        self.clauses(rest)?;
        self.scopes.pop();
        Ok(relation)
    }

    /// Gives the query's columns, and the token after its list of them.
    fn select(&mut self, range: Range<usize>) -> Result<(Relation, usize)> {
        let tokens = self.tokens;
        self.sources(range.clone(), false)?;
        let top = tokens.past(range.start + 1, "ALL DISTINCT");
        let first = tokens.past_top(top).min(range.end);
        self.clauses(top.min(first)..first)?;
        let ends_list = |&at: &usize| tokens.is(at, "INTO WHERE GROUP HAVING ORDER OPTION") || tokens.is_from(at);
        let end = tokens.outermost(first..range.end).find(ends_list).unwrap_or(range.end);
        let mut relation = self.select_list(first..end)?;
        if tokens.is(end, "INTO") {
            self.target(end + 1, Access::Define)?;
            self.settle_fields(&mut relation);
            if let Some(name) = tokens.word(end + 1).filter(|name| name.starts_with('#')) {
                self.temporaries.insert(name.to_lowercase(), Relation { mentions: Vec::new(), ..relation.clone() });
            }
        }
        Ok((relation, end))
    }

    fn common_tables(&mut self, range: Range<usize>) -> Result<usize> {
        let (tokens, mut end) = (self.tokens, range.start);
        for item in tokens.items(range.start + 1..range.end) {
            let Some(open) = tokens.common_table(item.start) else { continue };
            // It may name itself.
            self.common_tables.push((tokens.word(item.start).unwrap_or_default().to_owned(), Relation::default()));
            let relation = self.derived(open, item.start + 1)?;
            if let Some((_, own)) = self.common_tables.last_mut() {
                *own = relation;
            }
            end = tokens.after(open);
        }
        Ok(end)
    }

    fn truncate(&mut self, start: usize) -> Result<()> {
        let tokens = self.tokens;
        let (source, end) = self.named(start + 2, Access::Change)?;
        if source.is_stage || source.is_memory_optimized {
            if tokens.is(end, "WITH") && tokens.is(end + 1, "(") {
                return Err(tokens.error(end, "a stage table has no partitions"));
            }
            self.replace(start, "DELETE");
            self.replace(start + 1, "FROM");
            self.fit_hints(&source, end, true);
        }
        Ok(())
    }

    fn definition(&mut self, range: Range<usize>) -> Result<()> {
        let (tokens, start) = (self.tokens, range.start);
        if tokens.is(start + 1, "TABLE") {
            let first = tokens.past(tokens.past(start + 2, "IF"), "EXISTS");
            self.target(first, Access::Define)?;
            if tokens.is(start, "DROP") {
                for item in tokens.items(first..range.end).into_iter().skip(1) {
                    self.target(item.start, Access::Define)?;
                }
            } else if tokens.is(start, "CREATE") {
                self.temporary(first, first + 1);
            }
        } else if (start + 1..range.end).take(4).any(|at| tokens.is(at, "INDEX TRIGGER"))
            && let Some(on) = tokens.outermost(range).find(|&at| tokens.is(at, "ON"))
        {
            self.target(on + 1, Access::Define)?;
        }
        Ok(())
    }

    /// Notes the columns of `#name (...)` or `@name TABLE (...)`, which take the warehouse's side in a comparison.
    fn temporary(&mut self, name: usize, open: usize) {
        let tokens = self.tokens;
        let Some(name) = tokens.word(name).filter(|name| name.starts_with(['#', '@']) && tokens.is(open, "(")) else {
            return;
        };
        let field = |item: Range<usize>| {
            let is_text = tokens.word(item.start + 1).is_some_and(|word| crate::parser::is_among(word, TEXT_TYPES));
            let collate = tokens.outermost(item.clone()).find(|&at| tokens.is(at, "COLLATE"));
            let collation = collate.and_then(|at| tokens.word(at + 1)).or(is_text.then_some("DATABASE_DEFAULT"));
            Field { name: tokens.word(item.start).unwrap_or_default().to_owned(), text: Text::column(false, collation) }
        };
        let fields = tokens.items(tokens.inside(open)).into_iter().map(field).collect();
        self.temporaries.insert(name.to_lowercase(), Relation { fields, is_known: true, mentions: Vec::new() });
    }
}
