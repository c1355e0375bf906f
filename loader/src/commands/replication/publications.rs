//! `replication publications`: tables that are published twice, and what to do about it.

use std::io::Write;
use std::path::{Path, PathBuf};

use clap::builder::{PossibleValuesParser, TypedValueParser};
use nybble_diagnostics::{Error, Result};
use nybble_engine::config::values::parse_table;
use nybble_engine::format::{count, printable};
use nybble_replication::sqlserver::{Comparison, Cost, Design, Setup, SqlServer};
use nybble_storage::{Destination, refuse_overwriting};
use nybble_warehouse::TableName;
use serde::Serialize;

use super::Target;
use super::saved;
use crate::render::console;
use crate::render::replication::{list, table};

/// Find tables that are in several transactional publications, and compare three designs without the duplicates
#[derive(clap::Args)]
#[command(after_help = "Examples:
  nybble replication publications night.toml
  nybble replication publications --script publications.sql --changes dbo.Customers=100000000
  nybble replication publications --script publications.sql --design common -o migration.sql")]
pub(crate) struct Arguments {
    #[command(flatten)]
    target: Target,

    /// Ask no server: read the script that SSMS generates for publications. - is standard input
    #[arg(long, value_name = "FILE", conflicts_with = "Target")]
    script: Option<PathBuf>,

    /// Suppose this many changes to a table, or to each. Repeatable [default: counted, or a million for a script]
    #[arg(long, value_name = "[TABLE=]N", value_parser = parse_changes)]
    changes: Vec<(Option<TableName>, u64)>,

    /// Write the migration script for a design
    #[arg(long, ignore_case = true, value_parser = designs())]
    design: Option<Design>,

    /// Where the migration script goes [default: standard output]
    #[arg(long, short, value_name = "PATH", requires = "design")]
    output: Option<PathBuf>,

    /// The database has, or will have, a memory-optimized filegroup
    #[arg(long)]
    memory_optimized: bool,

    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

fn designs() -> impl TypedValueParser<Value = Design> {
    PossibleValuesParser::new(["common", "single", "selective"]).map(|word| match word.to_lowercase().as_str() {
        "common" => Design::Common,
        "single" => Design::Single,
        _ => Design::Selective,
    })
}

fn parse_changes(text: &str) -> Result<(Option<TableName>, u64), String> {
    let (table, number) = text.rsplit_once('=').map_or((None, text), |(table, number)| (Some(table), number));
    let number = number.trim().replace([',', '_'], "").parse().ok().filter(|number| *number <= 10_u64.pow(15));
    Ok((table.map(parse_table).transpose()?, number.ok_or("expected a whole number of up to 15 digits")?))
}

#[derive(Serialize)]
struct Report<'a> {
    #[serde(flatten)]
    comparison: &'a Comparison,
    script: Option<&'a str>,
}

pub(super) async fn run(mut arguments: Arguments) -> Result<()> {
    let inputs = [&arguments.script, &arguments.target.file, &arguments.target.pipeline];
    refuse_overwriting(arguments.output.as_deref(), inputs.into_iter().flatten())?;
    let mut setup = match &arguments.script {
        Some(path) => {
            let (name, bytes) = saved::read(path)?;
            Setup::from_script(&nybble_storage::text_of(&name, Ok(bytes))?).map_err(|error| error.about(name))?
        }
        None => ask(arguments.target, arguments.changes.iter().all(|(table, _)| table.is_some())).await?,
    };
    if arguments.memory_optimized {
        setup.has_memory_filegroup = Some(true);
    }
    // One table's number outranks the one for all, in whichever order they come.
    arguments.changes.sort_by_key(|(table, _)| table.is_some());
    arguments.changes.iter().try_for_each(|(table, changes)| setup.suppose(table.as_ref(), *changes))?;

    let (comparison, script) = (setup.compare(), arguments.design.map(|design| setup.migration(design)));
    let file = arguments.output.as_deref().filter(|path| *path != Path::new("-"));
    file.zip(script.as_deref()).map_or(Ok(()), |(path, script)| save(path, script))?;
    if arguments.json {
        return console::print_json(&Report { comparison: &comparison, script: script.as_deref() });
    }
    let text = text(&comparison, arguments.design.or(comparison.recommended));
    let Some(script) = script.filter(|_| file.is_none()) else { return console::print(text) };
    console::say(text);
    console::print(script.trim_end())
}

async fn ask(target: Target, counts_commands: bool) -> Result<Setup> {
    let target = target.resolve()?;
    if nybble_drivers::is_folder(&target.warehouse) {
        return Err(Error::usage("the warehouse is a folder, which has no publications")
            .with_help("give --warehouse sqlserver://..., or --script FILE"));
    }
    let server = SqlServer::open(&target.warehouse, target.distributor.as_deref())?;
    Ok(if counts_commands { server.measured_publications().await? } else { server.publications().await? })
}

fn save(path: &Path, script: &str) -> Result<()> {
    // Without the mark, SSMS and sqlcmd read accented names in the machine's code page.
    let mark = if script.is_ascii() { "" } else { "\u{feff}" };
    let destination = Destination::open(Some(path))?;
    write!(destination.writer()?, "{mark}{script}").map_err(|error| destination.failure(&error))?;
    destination.finish()
}

/// `selection` is the design to say more about.
fn text(comparison: &Comparison, selection: Option<Design>) -> String {
    let Comparison { basis, duplicates, not_duplicates, current, designs, recommended, reason, notes } = comparison;
    let mut sections = Vec::new();
    if !duplicates.is_empty() {
        let has_one_database = duplicates.iter().all(|it| it.database == duplicates[0].database);
        let rows = duplicates.iter().map(|it| {
            let database = it.database.iter().filter(|_| !has_one_database).map(|name| format!("{name}."));
            let names = [database.collect::<String>() + &it.table, it.publications.join(", ")];
            names.into_iter().chain([it.changes, it.commands, it.duplicate_commands].map(count)).collect()
        });
        sections.push(table(&["table", "publications", ">changes", ">commands", ">duplicate commands"], rows));
        let row = |name: String, cost: &Cost| {
            let (publications, reloaded) = (cost.publications as u64, cost.tables_reloaded as u64);
            let figures = [publications, cost.commands_stored, cost.rows_sent, cost.unneeded_rows, reloaded];
            [name].into_iter().chain(figures.map(count)).collect()
        };
        let rows = designs.iter().map(|choice| row(choice.design.to_string(), &choice.cost));
        let headings = ["design", ">publications", ">commands stored", ">rows sent", ">not needed", ">tables reloaded"];
        sections.push(table(&headings, [row("today".into(), current)].into_iter().chain(rows)));
        sections.push(format!("counting {}", printable(basis)));
    }
    let variants = not_duplicates.iter().map(|it| {
        let differences = Vec::from_iter(it.differ_in.iter().copied()).join(", ");
        format!("{} in {}: the articles differ in {differences}", it.table, it.publications.join(", "))
    });
    sections.extend(list("not duplicates", &variants.collect::<Vec<_>>()));
    sections.push(recommended.map_or(reason.clone(), |design| format!("recommended: --design {design}, as {reason}")));
    for choice in designs.iter().filter(|choice| Some(choice.design) == selection) {
        let outlines = choice.new_publications.iter();
        let outlines =
            outlines.map(|it| format!("{}: {} for {}", it.name, it.tables.join(", "), it.subscribers.join(", ")));
        sections.extend(list(&format!("new in the {} design", choice.design), &outlines.collect::<Vec<_>>()));
        sections.extend(list("warnings", &choice.warnings));
    }
    sections.extend(list("notes", notes));
    sections.join("\n\n")
}
