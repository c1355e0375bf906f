//! `erase`: removing rows for good.

use nybble_diagnostics::Result;
use nybble_engine::RunOptions;
use nybble_engine::erase::{Erase, EraseReport};
use nybble_engine::format::{count, counted};

use super::consent::{self, Flags};
use super::query::VariableFlags;
use crate::interrupt;
use crate::render::console;

/// How many of each kind of copy are named. `--json` has them all.
const MOST_NAMED: usize = 50;

/// Remove rows for good: from a table, its versions, earlier snapshots and undo data
#[derive(clap::Args)]
#[command(after_help = "Example:
  nybble erase night.toml --table customers --where \"customer_id = 1017\"

It shows what would go, and asks. No undo, rebuild or reload brings the rows back, but for the cases in docs/undo.md.")]
pub(crate) struct Arguments {
    /// The table
    #[arg(long, value_name = "TABLE")]
    table: String,

    /// A T-SQL condition on its columns. It is not recorded
    #[arg(long = "where", value_name = "CONDITION")]
    condition: String,

    #[command(flatten)]
    variables: VariableFlags,

    #[command(flatten)]
    flags: Flags,
}

pub(super) async fn run(Arguments { table, condition, variables, flags }: Arguments) -> Result<()> {
    let (mut pipeline, context) = (flags.pipeline()?, interrupt::context());
    let options = RunOptions { variables: variables.pairs(), ..flags.options() };
    let mut erase = Erase { pipeline: &mut pipeline, table: &table, condition: &condition, options };
    let mut report = erase.run(None, &context).await?;
    let asks = !(flags.yes || flags.dry_run) && report.has_found_any;
    if asks || !flags.json {
        show_copies(&report);
    }
    if asks {
        console::say(format_args!("this erases {}", subject(&report)));
        consent::ask("It cannot be undone. Erase them?").await?;
        erase.options.dry_run = false;
        report = erase.run(Some(&report), &context).await?;
    }
    if flags.json {
        return report.result().and(console::print_json(&report));
    }
    console::say(match report.run {
        Some(run) => format!("run {run} erased {}", subject(&report)),
        None if report.has_found_any => format!("dry run: it would erase {}", subject(&report)),
        None => format!(
            "nothing was erased: no row of {} meets the condition, and no earlier one that is kept",
            report.table
        ),
    });
    report.result()
}

fn subject(report: &EraseReport) -> String {
    format!("{} of {}, and every earlier row that meets the condition", counted(report.rows, "row"), report.table)
}

fn show_copies(EraseReport { may_remain_in: copies, .. }: &EraseReport) {
    let kinds = [
        ("tables", &copies.tables),
        ("job tables", &copies.job_tables),
        ("zips in", &copies.zips),
        ("rejects", &copies.rejects),
        ("input files", &copies.input_files),
    ];
    for (kind, names) in kinds.into_iter().filter(|(_, names)| !names.is_empty()) {
        let (named, others) = names.split_at(names.len().min(MOST_NAMED));
        let more = if others.is_empty() {
            String::new()
        } else {
            format!(", and {} more that --json lists", count(others.len() as u64))
        };
        console::note(format_args!("the rows may remain in the {kind} {}{more}", named.join(", ")));
    }
}
