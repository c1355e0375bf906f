//! `load`: a pipeline of one source and one publish, given as flags.

use std::path::PathBuf;

use clap::builder::{PossibleValue, PossibleValuesParser, Resettable, TypedValueParser};
use nybble_codecs::Input;
use nybble_codecs::tabular::column_name;
use nybble_diagnostics::{Error, Result};
use nybble_engine::RunOptions;
use nybble_engine::config::sequence::Order;
use nybble_engine::config::values::{Names, bracketed, parse_mode, parse_table};
use nybble_engine::config::{
    DEFAULT_REJECTS, Delivery, Duplicates, Identity, Layout, OnEmptied, OnResend, Pipeline, Publish, PublishKeys,
    Ready, Source, refuse_tabular_options,
};
use nybble_storage::Pattern;
use nybble_warehouse::{AmbiguousTimes, Mode};

use super::reading::{ReadingFlags, TabularFlags};
use super::run::{Flags, load};
use crate::render::run::show;

/// A flag's word, its help, and what it stands for.
type Choice<T> = (&'static str, Option<&'static str>, T);

const DUPLICATES: [Choice<Duplicates>; 2] = [("fail", None, Duplicates::Fail), ("last", None, Duplicates::Last)];
const AMBIGUOUS_TIMES: [Choice<AmbiguousTimes>; 2] =
    [("earlier", None, AmbiguousTimes::Earlier), ("later", None, AmbiguousTimes::Later)];
const IDENTITY: [Choice<Identity>; 2] =
    [("content", Some("Skip it"), Identity::Content), ("name", Some("Load it"), Identity::Name)];
const ON_EMPTIED: [Choice<OnEmptied>; 2] = [("fail", None, OnEmptied::Fail), ("continue", None, OnEmptied::Continue)];
const ON_RESEND: [Choice<OnResend>; 2] = [
    ("new", Some("It holds further records"), OnResend::New),
    ("supersede", Some("It corrects the earlier file, whose appended rows are taken out"), OnResend::Supersede),
];

fn one_of<T: Copy + Send + Sync + 'static>(choices: &'static [Choice<T>]) -> impl TypedValueParser<Value = T> {
    let words = choices.iter().map(|(word, help, _)| {
        PossibleValue::new(word).help(help.map_or(Resettable::Reset, |help| Resettable::Value(help.into())))
    });
    PossibleValuesParser::new(words).try_map(|typed| {
        choices
            .iter()
            .find(|(word, ..)| word.eq_ignore_ascii_case(&typed))
            .map(|(.., value)| *value)
            .ok_or("no such value")
    })
}

/// Load files into one table, exactly once
#[derive(clap::Args)]
#[command(after_help = "Examples:
  nybble load inbox/SALES.* --copybook sales.cpy --table sales
  nybble load CUSTOMER.DAT --copybook customer.cpy --table customers --key cust_id
  nybble load STORES.DAT --copybook store.cpy --table stores --mode replace
  nybble load SALES.DAT --copybook sales.cpy --table sales --reload
  nybble load branches.xlsx --table branches --key code")]
pub(crate) struct Arguments {
    /// The files, patterns or s3://, az:// and gs:// URLs; - is standard input
    #[arg(required_unless_present = "reload", value_name = "FILE")]
    files: Vec<PathBuf>,

    /// The copybook that describes their records; without one they are CSV, Excel, Parquet or JSON Lines
    #[arg(short, long)]
    copybook: Option<PathBuf>,

    /// The warehouse table, which is created if need be
    #[arg(short, long)]
    table: String,

    /// append, replace, upsert or history [default: upsert with --key, else append]
    #[arg(long, value_parser = parse_mode)]
    mode: Option<Mode>,

    /// The columns that identify a row
    #[arg(long, value_name = "COLUMN", value_delimiter = ',')]
    key: Vec<String>,

    /// The column whose highest value wins for a key
    #[arg(long, value_name = "COLUMN")]
    version: Option<String>,

    /// A T-SQL condition that marks the rows which delete their key
    #[arg(long, value_name = "CONDITION")]
    delete_when: Option<String>,

    /// What a key that comes twice in one file does [default: fail]
    #[arg(long, value_name = "WHAT", ignore_case = true, value_parser = one_of(&DUPLICATES))]
    duplicates: Option<Duplicates>,

    /// With --mode history, each file is the full snapshot of its time
    #[arg(long)]
    snapshot: bool,

    /// Those of _file, _record and _sequence that the table gets too
    #[arg(long, value_name = "COLUMN", value_delimiter = ',')]
    include: Vec<String>,

    /// A server's table may drop rows, as by a trigger
    #[arg(long)]
    allow_dropped: bool,

    /// Where the times are local that go to a timestamptz or datetimeoffset, as in Europe/Berlin
    #[arg(long, value_name = "ZONE")]
    timezone: Option<String>,

    /// Which instant a time is that the clocks of --timezone skip or repeat
    #[arg(long, value_name = "WHICH", ignore_case = true, value_parser = one_of(&AMBIGUOUS_TIMES))]
    ambiguous_times: Option<AmbiguousTimes>,

    /// What in their names orders the files: date, number, generation or none [default: their digits]
    #[arg(long, value_name = "KIND", value_parser = Order::parse)]
    sequence: Option<Order>,

    /// With atomic, a file is whole once it has its name, and is not watched for further writes
    #[arg(long, value_name = "HOW", value_parser = ["atomic"], ignore_case = true)]
    ready: Option<String>,

    /// What an old name with new content means
    #[arg(long, value_name = "WHAT", ignore_case = true, value_parser = one_of(&ON_RESEND))]
    on_resend: Option<OnResend>,

    /// What becomes of old content under a new name, where it could be new records
    #[arg(long, value_name = "WHAT", ignore_case = true, value_parser = one_of(&IDENTITY))]
    identity: Option<Identity>,

    /// What to do if someone else has dropped or emptied the table [default: fail]
    #[arg(long, value_name = "WHAT", ignore_case = true, value_parser = one_of(&ON_EMPTIED))]
    on_emptied: Option<OnEmptied>,

    /// Load the table anew. Every file that it has had must be among the files
    #[arg(long)]
    rebuild: bool,

    /// Load FILE again, or else all the files, in place of what was loaded
    #[arg(long, value_name = "FILE", num_args = 0..=1)]
    reload: Option<Vec<PathBuf>>,

    /// With --on-error reject, the folder for the records
    #[arg(long, value_name = "FOLDER", default_value = DEFAULT_REJECTS)]
    rejects: PathBuf,

    #[command(flatten)]
    flags: Flags,

    #[command(flatten)]
    reading: ReadingFlags,

    #[command(flatten)]
    tabular: TabularFlags,
}

impl Arguments {
    pub(super) fn run(self) -> Result<()> {
        let reload = match self.reload {
            Some(named) if named.is_empty() => self.files.clone(),
            named => named.unwrap_or_default(),
        };
        nybble_storage::disk::refuse_object(&self.rejects)?;
        let rebuild = Vec::from_iter(self.rebuild.then(|| self.table.clone()));
        let options = RunOptions { reload, rebuild, ..self.flags.options() };
        let pipeline = || {
            let staged = bracketed("stage", parse_table(&self.table).map_err(Error::usage)?.table());
            // People type fields as the copybook spells them.
            let column = |field: String| match self.copybook {
                Some(_) => field.trim().replace('-', "_"),
                None if field.trim().starts_with('_') => field.trim().to_owned(),
                None => column_name(&field),
            };
            let publish = Publish::new(PublishKeys {
                from: staged.clone(),
                to: self.table,
                mode: self.mode,
                key: Names(self.key.into_iter().map(column).collect()),
                version: self.version.map(column),
                delete_when: self.delete_when,
                duplicates: self.duplicates,
                on_emptied: self.on_emptied,
                snapshot: self.snapshot,
                include: Names(self.include),
                allow_dropped: self.allow_dropped,
                timezone: self.timezone,
                ambiguous_times: self.ambiguous_times,
                ..PublishKeys::default()
            })?;
            let reading = self.reading.options()?;
            let tabular = self.tabular.options()?;
            let layout = match self.copybook {
                Some(copybook) => Layout::compile(None, copybook, &reading)?,
                None => Layout::tabular(&reading, &tabular)?,
            };
            refuse_tabular_options(&layout, &tabular)?;
            let inputs = open(self.files.iter().chain(&options.reload))?;
            let source = Source {
                delivery: if publish.mode == Mode::Replace { Delivery::All } else { Delivery::Incremental },
                on_resend: self.on_resend,
                identity: self.identity,
                ready: Ready { is_atomic: self.ready.is_some(), ..Ready::default() },
                rejects: self.rejects,
                ..Source::of_inputs(&staged, inputs, layout, reading, &self.sequence.unwrap_or_default())?
            };
            Ok(Pipeline::of_one(source, publish))
        };
        let pipeline = pipeline();
        show(load(pipeline, options), self.flags.json, None)
    }
}

/// Opens each file once, however often and however it is named.
fn open<'a>(paths: impl Iterator<Item = &'a PathBuf>) -> Result<Vec<(PathBuf, Input)>> {
    let inputs = Pattern::open_distinct(paths)?;
    if inputs.is_empty() { Err(Error::usage("there is no FILE to load")) } else { Ok(inputs) }
}
