//! `jobs plan`: the jobs that a pipeline comes to, and why.

use std::collections::BTreeSet;

use chrono::Utc;
use nybble_diagnostics::Result;
use nybble_engine::config::{Pipeline, Work};
use nybble_engine::format::printable;
use nybble_engine::jobs::derive::{Role, listed};
use nybble_engine::jobs::graph::{Graph, Node};
use nybble_engine::report::Time;
use serde::Serialize;
use serde_json::json;

use super::{SiteFlags, propose};
use crate::render::console;

/// Show the jobs in their order, with the copies and joins that their queries need
#[derive(clap::Args)]
#[command(after_help = "Examples:
  nybble jobs plan night.toml
  nybble jobs plan night.toml --mermaid
  nybble jobs plan night.toml --query \"SELECT * FROM shop.product p JOIN erp.detail d ON p.id = d.product\"")]
pub(crate) struct Arguments {
    #[command(flatten)]
    site: SiteFlags,

    /// Print a Mermaid flowchart
    #[arg(long, conflicts_with = "json")]
    mermaid: bool,

    /// Propose jobs for this query, as TOML to add to the pipeline
    #[arg(long, value_name = "SQL")]
    query: Option<String>,

    /// The name of the proposed job and its table
    #[arg(long, value_name = "NAME", requires = "query")]
    name: Option<String>,
}

#[derive(Serialize)]
struct Planned<'a> {
    name: &'a str,
    kind: &'static str,
    /// The pipeline file does not have it.
    derived: bool,
    reason: String,
    table: Option<String>,
    query: Option<&'a str>,
    /// The source tables that it reads itself.
    sources: Vec<String>,
    reads: Vec<String>,
    depends_on: Vec<String>,
    triggers: Vec<String>,
    next_run: Option<Time>,
}

pub(super) async fn run(arguments: Arguments) -> Result<()> {
    let mut pipeline = Pipeline::from_path(&arguments.site.pipeline)?;
    // Only the name of its default schema is wanted, so a plan does without a warehouse that is out of reach.
    let warehouse = nybble_engine::connect::open(&pipeline.warehouse(arguments.site.warehouse.as_deref())?);
    let default_schema = warehouse.as_ref().map_or("dbo", |warehouse| warehouse.default_schema());
    let proposed = arguments.query.map(|query| propose::add(&mut pipeline, default_schema, arguments.name, &query));
    let (proposed, graph) = (proposed.transpose()?, Graph::new(&pipeline, default_schema)?);
    let (shown, toml): (Vec<usize>, _) = match proposed.map(|name| graph.find(&name)).transpose()? {
        Some(job) => {
            (graph.nodes[job].ancestors.iter().copied().chain([job]).collect(), Some(propose::toml(&graph, job)))
        }
        None => ((0..graph.nodes.len()).collect(), None),
    };
    graph.warnings.iter().for_each(|warning| console::say(format_args!("warning: {warning}")));
    if arguments.site.json {
        let jobs: Vec<_> = shown.iter().map(|&job| describe(&graph, job)).collect();
        let mut report = json!({ "jobs": jobs, "max_parallel": pipeline.max_parallel(), "warnings": graph.warnings });
        toml.into_iter().for_each(|toml| report["toml"] = toml.into());
        return console::print_json(&report);
    }
    match toml {
        _ if arguments.mermaid => console::print(mermaid(&graph, &shown)),
        Some(toml) => console::print(toml),
        None if shown.is_empty() => {
            console::note("the pipeline has no [[job]]; `--query SQL` proposes one");
            Ok(())
        }
        None => console::print(tree(&graph)),
    }
}

fn describe(graph: &Graph, job: usize) -> Planned<'_> {
    let node = &graph.nodes[job];
    Planned {
        name: &node.job.name,
        kind: match (&node.role, &node.job.work) {
            (Role::Copy(_), _) => "copy",
            (Role::Join, _) => "join",
            (_, Work::Table(_)) => "query",
            (_, Work::Command(_)) => "command",
            (_, Work::Load(_)) => "load",
        },
        derived: !node.is_declared,
        reason: reason(graph, job),
        table: node.job.table().map(|table| table.name.to_string()),
        query: node.job.table().map(|_| node.query.trim()),
        sources: node.live.iter().map(ToString::to_string).collect(),
        reads: node.reads.iter().map(ToString::to_string).collect(),
        depends_on: graph.names(&node.predecessors()),
        triggers: triggers(node),
        next_run: node.job.schedules.iter().filter_map(|schedule| schedule.next_after(Utc::now())).min().map(Time),
    }
}

pub(super) fn reason(graph: &Graph, job: usize) -> String {
    let node = &graph.nodes[job];
    let readers = graph.nodes.iter().filter(|other| other.inputs.contains(&job)).map(|other| &other.job.name);
    let readers: Vec<_> = readers.collect();
    let purpose = if readers.is_empty() { String::new() } else { format!(", for {}", listed(&readers)) };
    let connection = node.live.first().map_or("", |table| &table.connection);
    match (&node.role, &node.job.work) {
        (Role::Copy(source), _) => format!("copies {source}{purpose}"),
        (_, Work::Command(_)) => "runs a command".to_owned(),
        (_, Work::Load(_)) => "runs the pipeline's load".to_owned(),
        _ => {
            let stored = graph.names(&node.inputs).into_iter().chain(node.reads.iter().map(ToString::to_string));
            let stored: Vec<_> = stored.collect();
            let remote = match &node.live[..] {
                [] => None,
                [only] => Some(format!("reads {only} at its source")),
                several => Some(format!("stores what {connection} makes of {}", listed(several))),
            };
            let parts: Vec<_> =
                remote.into_iter().chain((!stored.is_empty()).then(|| format!("reads {}", listed(&stored)))).collect();
            let what = if parts.is_empty() { "reads no table".to_owned() } else { parts.join(", and ") };
            if node.is_declared { what } else { what + &purpose }
        }
    }
}

fn triggers(node: &Node) -> Vec<String> {
    let event = if node.is_alarm() { "on failure of" } else { "after" };
    let schedules = node.job.schedules.iter().map(|schedule| format!("schedule {schedule}"));
    schedules.chain(node.job.after.iter().map(|leader| format!("{event} {leader}"))).collect()
}

/// Each job above those that it needs, numbered in running order.
fn tree(graph: &Graph) -> String {
    let needs = |node: &'_ Node| node.load.iter().chain(&node.inputs).copied().collect::<Vec<_>>();
    let needed: BTreeSet<_> = graph.nodes.iter().flat_map(needs).collect();
    let roots = (0..graph.nodes.len()).rev().filter(|job| !needed.contains(job));
    let mut stack: Vec<_> = roots.map(|job| (job, String::new(), String::new())).collect();
    let (mut lines, mut seen) = (Vec::new(), BTreeSet::new());
    while let Some((job, branch, indent)) = stack.pop() {
        let node = &graph.nodes[job];
        let start = format!("{branch}{}. {}", job + 1, node.job.name);
        if !seen.insert(job) {
            lines.push(format!("{start} (above)"));
            continue;
        }
        let incremental =
            node.job.table().and_then(|table| Some(format!("incremental by {}", table.incremental.as_ref()?)));
        let facts: Vec<_> = [reason(graph, job)].into_iter().chain(incremental).chain(triggers(node)).collect();
        lines.push(format!("{start}: {}", facts.join("; ")));
        for (from_end, input) in needs(node).into_iter().rev().enumerate() {
            let [branch, rail] = if from_end == 0 { ["└─ ", "   "] } else { ["├─ ", "│  "] };
            stack.push((input, format!("{indent}{branch}"), format!("{indent}{rail}")));
        }
    }
    lines.iter().map(|line| printable(line)).collect::<Vec<_>>().join("\n")
}

fn mermaid(graph: &Graph, shown: &[usize]) -> String {
    // Mermaid reads markup in a label, but takes any character by its number.
    let label = |text: &str| -> String {
        let is_plain = |c: char| c.is_alphanumeric() || " _.-".contains(c);
        text.chars().map(|c| if is_plain(c) { c.to_string() } else { format!("#{};", u32::from(c)) }).collect()
    };
    let (mut lines, mut tables) = (vec!["flowchart LR".to_owned()], Vec::<String>::new());
    for &job in shown {
        let node = &graph.nodes[job];
        lines.push(format!("j{job}[\"{}\"]", label(&node.job.name)));
        for table in node.live.iter().map(ToString::to_string).chain(node.reads.iter().map(ToString::to_string)) {
            let at = tables.iter().position(|known| known.eq_ignore_ascii_case(&table)).unwrap_or(tables.len());
            if at == tables.len() {
                lines.push(format!("t{at}[(\"{}\")]", label(&table)));
                tables.push(table);
            }
            lines.push(format!("t{at} --> j{job}"));
        }
        lines.extend(node.load.iter().chain(&node.inputs).map(|input| format!("j{input} --> j{job}")));
        for (leader, schedule) in &node.after {
            let event = if node.is_alarm() { "failure" } else { "success" };
            let event = schedule.as_ref().map_or(event.to_owned(), |name| format!("{name} {event}"));
            lines.push(format!("j{leader} -.->|\"{}\"| j{job}", label(&event)));
        }
    }
    lines.join("\n  ")
}
