//! Layouts in COBOL, in PL/I or as a Db2 `LOAD` statement: text to a tree of items with offsets and lengths.

mod cursor;
mod db2;
mod describe;
mod diagnostics;
mod directive;
mod format_clause;
mod include;
mod item;
mod keywords;
mod lexer;
mod library;
mod margins;
mod parser;
mod picture;
mod pli;
mod program;
mod replace;
mod statement;
mod storage;
mod tree;

use std::collections::HashMap;
use std::fmt::Display;
use std::path::Path;

pub use describe::Entry;
pub(crate) use item::{Item, ItemId, Literal, NullIf, Reference, Usage};
use nybble_diagnostics::{Error, Result};
pub(crate) use picture::{Class, Edit, Picture, is_currency};
pub(crate) use tree::ROOT;

use self::diagnostics::{Diagnostics, Position};
use self::directive::Directives;
use self::include::Expander;
use self::lexer::Kind;
pub use self::library::{Disk, Library};
use self::program::SpecialNames;
use self::replace::Replacements;
use self::statement::Language;
use crate::options::{ReadOptions, When, column_name};

/// A parsed copybook.
#[derive(Clone, Debug)]
pub struct Copybook {
    pub(crate) items: Vec<Item>,
    /// Items by their names as columns spell them.
    by_name: HashMap<String, Vec<ItemId>>,
    sources: Diagnostics,
    pub(crate) implied: Implied,
    /// The bytes that a framing puts before each record's own. Offsets count them.
    pub(crate) lead: usize,
}

/// What a `LOAD` statement says of its whole file.
#[derive(Clone, Debug, Default)]
pub(crate) struct Implied {
    pub(crate) encoding: Option<String>,
    pub(crate) has_ieee_floats: bool,
    pub(crate) rules: Vec<When>,
}

impl Copybook {
    /// Reads a copybook, a PL/I structure or a Db2 `LOAD` statement. Give it the options that will read the data.
    pub fn open(path: impl AsRef<Path>, options: &ReadOptions) -> Result<Self> {
        Self::open_in(&Disk, path.as_ref(), options)
    }

    /// As [`open`](Self::open), with the copybook and its members in `library`.
    pub fn open_in(library: &dyn Library, path: &Path, options: &ReadOptions) -> Result<Self> {
        let text = library::read_text(library, path).map_err(|error| Error::reading(path.display(), &error))?;
        Self::build((path.display().to_string(), &text), (library, path.parent()), options)
    }

    /// Parses a copybook's text. COPY members come from `options.copy_path` alone.
    pub fn parse(text: &str, options: &ReadOptions) -> Result<Self> {
        Self::parse_in(&Disk, text, options)
    }

    /// As [`parse`](Self::parse), with the members in `library`.
    pub fn parse_in(library: &dyn Library, text: &str, options: &ReadOptions) -> Result<Self> {
        Self::build(("copybook".into(), text), (library, None), options)
    }

    /// The length of the longest record, with every table at its most.
    pub fn record_length(&self) -> usize {
        self.items[ROOT].length
    }

    fn build(
        (name, text): (String, &str),
        (library, folder): (&dyn Library, Option<&Path>),
        options: &ReadOptions,
    ) -> Result<Self> {
        if text.chars().filter(|&c| c == '\u{FFFD}' || c == '\0').count() > text.len() / 16 {
            return Err(Error::copybook(format!("{name} is not text"))
                .with_help("transfer the copybook in text mode and the data in binary mode"));
        }
        let mut sources = Diagnostics::default();
        sources.add_file(name, text);
        let [as_sql, as_pli] =
            [Language::Sql, Language::Pli].map(|it| statement::tokenize(&sources.files[0].lines, 0, it));
        // COBOL's comments may hold anything, but only it has pictures with no quotes.
        let is_picture = |pair: &[lexer::Token]| {
            let starts_picture = |c: char| "9XSZ+-".contains(c);
            (pair[0].is("PIC") || pair[0].is("PICTURE"))
                && pair[1].kind == Kind::Word
                && pair[1].text.starts_with(starts_picture)
        };
        let compiled = match () {
            () if as_pli.windows(2).any(is_picture) => None,
            () if pli::is_declaration(&as_pli) => {
                Some(pli::compile(&as_pli, options.layout.as_deref()).map(|items| (items, Implied::default())))
            }
            () if db2::is_load(&as_sql) => Some(db2::compile(&as_sql, &ddl(library, options, &mut sources)?, options)),
            () => None,
        };
        let Some(compiled) = compiled else { return Self::from_cobol(sources, library, folder, options) };
        let (items, implied) = compiled.map_err(|(at, why)| Error::copybook(sources.show(at, why)))?;
        if options.null_indicators.values().any(|indicator| unlisted_indicator(indicator).is_some()) {
            return Err(Error::options(
                "null_indicators: `before` and `after` are for COBOL; name the indicator's field",
            ));
        }
        Ok(Self { implied, ..Self::new(items, sources)? })
    }

    fn new(items: Vec<Item>, sources: Diagnostics) -> Result<Self> {
        if !items[ROOT].is_group() {
            return Err(Error::copybook(format!("{} describes no fields", sources.files[0].name)));
        }
        let mut by_name: HashMap<_, Vec<_>> = HashMap::new();
        for (id, item) in items.iter().enumerate().filter(|(_, item)| item.level != 66 && item.parent.is_some()) {
            item.name.iter().for_each(|name| by_name.entry(column_name(name)).or_default().push(id));
        }
        Ok(Self { items, by_name, sources, implied: Implied::default(), lead: 0 })
    }

    fn from_cobol(
        mut sources: Diagnostics,
        library: &dyn Library,
        folder: Option<&Path>,
        options: &ReadOptions,
    ) -> Result<Self> {
        let tokens = lexer::tokenize(0, &mut sources);
        let folders = folder.map(Path::to_owned).into_iter().chain(options.copy_path.clone()).collect();
        let mut expander = Expander::new(library, folders, Directives::new(&options.define), &mut sources);
        let program = expander.expand(&tokens, &Replacements::from_option(&options.replacing)).and_then(|tokens| {
            expander.directives.finish()?;
            let names = SpecialNames::of(&tokens, options.decimal_comma)?;
            Ok((program::record_entries(&tokens, options.layout.as_deref())?, names))
        });
        let (tokens, names) = program.map_err(|(at, why)| sources.report(at, why)).unwrap_or_default();
        let entries = parser::parse(&tokens, names, &mut sources);
        sources.check()?;
        let mut copybook = Self::new(tree::nest(entries, &mut sources), sources)?;
        copybook.add_indicator_bytes(options)?;
        storage::allocate(&mut copybook.items, options.binary_sizes, &mut copybook.sources);
        tree::drop_indicator_arrays(&mut copybook.items);
        copybook.place_renames();
        copybook.sources.check()?;
        Ok(copybook)
    }

    pub(crate) fn with_lead(&self, lead: usize) -> Self {
        let mut moved = Self { lead, ..self.clone() };
        moved.items[ROOT].length = self.record_length() + lead - self.lead;
        moved.items[1..].iter_mut().for_each(|item| item.offset = item.offset + lead - self.lead);
        moved
    }

    /// DCLGEN describes a table's columns, but not the indicator bytes that an unload puts beside them.
    fn add_indicator_bytes(&mut self, options: &ReadOptions) -> Result<()> {
        for (field, indicator) in &options.null_indicators {
            let Some(unlisted) = unlisted_indicator(indicator) else { continue };
            for id in self.find(field, "null_indicators")? {
                if self.items[id].occurs.is_some() {
                    return Err(Error::options(format!("null_indicators: {field} has OCCURS; list its indicator")));
                }
                self.items[id].unlisted = unlisted;
            }
        }
        Ok(())
    }

    fn place_renames(&mut self) {
        for id in 0..self.items.len() {
            let mut spans = Vec::new();
            for reference in self.items[id].renames.clone() {
                match self.resolve(&reference, id) {
                    Some(target) => spans.push(self.items[target].span()),
                    None => self.sources.report(reference.at, format!("no item is named {}", reference.names[0])),
                }
            }
            if let (Some(first), Some(last)) = (spans.first(), spans.last()) {
                (self.items[id].offset, self.items[id].length) = (first.start, last.end.saturating_sub(first.start));
            }
        }
    }

    /// An item, then the groups above it.
    pub(crate) fn lineage(&self, id: ItemId) -> impl Iterator<Item = ItemId> + '_ {
        std::iter::successors(Some(id), |&id| self.items[id].parent)
    }

    /// A group's children, with those that share storage together.
    pub(crate) fn sets(&self, group: ItemId) -> impl Iterator<Item = &[ItemId]> {
        self.items[group].children.chunk_by(move |_, &next| group == ROOT || self.items[next].redefines.is_some())
    }

    pub(crate) fn is_within(&self, id: ItemId, group: ItemId) -> bool {
        self.lineage(id).any(|above| above == group)
    }

    /// The item that a clause of `from` refers to.
    pub(crate) fn resolve(&self, reference: &Reference, from: ItemId) -> Option<ItemId> {
        let qualifies = |&id: &ItemId| {
            let mut above = self.lineage(id).skip(1).filter_map(|id| self.items[id].name.as_ref());
            reference.names[1..].iter().all(|qualifier| above.any(|name| name == qualifier))
        };
        self.nearest(self.by_name.get(&column_name(&reference.names[0]))?.iter().copied().filter(qualifies), from)
    }

    /// Of items with one name, the one that shares the innermost group with `from`.
    pub(crate) fn nearest(&self, candidates: impl Iterator<Item = ItemId> + Clone, from: ItemId) -> Option<ItemId> {
        self.lineage(from).find_map(|group| candidates.clone().find(|&id| self.is_within(id, group)))
    }

    /// The items that a user means by `name`, which may have its groups' names in front.
    pub(crate) fn named(&self, name: &str) -> Vec<ItemId> {
        let name = column_name(name.trim());
        if let Some(exact) = self.by_name.get(&name) {
            return exact.clone();
        }
        let qualifies = |id: ItemId, mut groups: &str| {
            for group in self.lineage(id).skip(1).filter_map(|id| self.items[id].name.as_deref()) {
                let Some(rest) = groups.strip_suffix(&column_name(group)) else { continue };
                match rest.strip_suffix('_') {
                    Some(rest) => groups = rest,
                    None if rest.is_empty() => return true,
                    None => {}
                }
            }
            false
        };
        let splits =
            name.match_indices('_').filter_map(|(at, _)| Some((&name[..at], self.by_name.get(&name[at + 1..])?)));
        splits.flat_map(|(groups, ids)| ids.iter().copied().filter(move |&id| qualifies(id, groups))).collect()
    }

    /// Like [`Self::named`], but a name that `option` gives in vain is an error.
    pub(crate) fn find(&self, name: &str, option: &str) -> Result<Vec<ItemId>> {
        let found = self.named(name);
        if found.is_empty() {
            let error = Error::options(format!("{option}: {} has no field named {name}", self.sources.files[0].name));
            return Err(error.suggest(&column_name(name), self.by_name.keys().map(String::as_str)));
        }
        Ok(found)
    }

    /// An error that shows the copybook's line.
    pub(crate) fn error_at(&self, at: Position, message: impl Display) -> Error {
        Error::copybook(self.sources.show(at, message))
    }
}

fn ddl(library: &dyn Library, options: &ReadOptions, sources: &mut Diagnostics) -> Result<Vec<lexer::Token>> {
    let Some(path) = &options.ddl else { return Ok(Vec::new()) };
    let text = library::read_text(library, path).map_err(|error| Error::reading(path.display(), &error))?;
    let file = sources.add_file(path.display().to_string(), &text);
    Ok(statement::tokenize(&sources.files[file].lines, file, Language::Sql))
}

/// The bytes before and after a field that `before` or `after` stands for.
pub(crate) fn unlisted_indicator(indicator: &str) -> Option<(usize, usize)> {
    match indicator.to_ascii_lowercase().as_str() {
        "before" => Some((1, 0)),
        "after" => Some((0, 1)),
        _ => None,
    }
}
