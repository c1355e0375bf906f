//! What a slow thread or an error means, and what to look at next.

use crate::{AgentKind, Bottleneck};

/// Errors that have one usual cause.
const KNOWN_ERRORS: [(&[&str], &str); 6] = [
    (&["20598"], "a row is missing at the Subscriber: find the command with sp_browsereplcmds, and restore the row"),
    (&["2627", "2601"], "the Subscriber already has the key: find what else writes to that table"),
    (&["15517"], "the published database has no valid owner: give it one with ALTER AUTHORIZATION"),
    (&["18456", "20084"], "the agent cannot log in: check its login and password, and that the server is up"),
    (&["21074"], "the subscription has expired: reinitialize it"),
    (&["18752"], "another Log Reader, or a CDC job, is attached to the database: find its session"),
];

pub(super) fn title(kind: Option<AgentKind>) -> &'static str {
    match kind {
        Some(AgentKind::LogReader) => "the Log Reader",
        Some(_) => "the Distribution Agent",
        None => "the agent",
    }
}

/// Completes "the agent is slow: ...".
pub(super) fn cause(kind: Option<AgentKind>, bottleneck: Bottleneck) -> String {
    let doing = match (kind, bottleneck) {
        (_, Bottleneck::None) => return "its statistics blame neither thread".to_owned(),
        (Some(AgentKind::LogReader), Bottleneck::Reader) => "scans the Publisher's log",
        (Some(AgentKind::LogReader), Bottleneck::Writer) => "writes to the distribution database",
        (Some(_), Bottleneck::Reader) => "reads the distribution database",
        (Some(_), Bottleneck::Writer) => "applies commands at the Subscriber",
        (None, Bottleneck::Reader) => "fetches commands",
        (None, Bottleneck::Writer) => "applies commands",
    };
    format!("the bottleneck is its {bottleneck} thread, which {doing}")
}

pub(super) fn for_bottleneck(kind: Option<AgentKind>, bottleneck: Bottleneck) -> Vec<String> {
    let Some(kind) = kind else {
        let of = |kind| {
            let checks = for_bottleneck(Some(kind), bottleneck).into_iter();
            checks.map(move |check| format!("if it is {}: {check}", title(Some(kind))))
        };
        return of(AgentKind::LogReader).chain(of(AgentKind::Distribution)).collect();
    };
    let checks: &[&str] = match (kind, bottleneck) {
        (_, Bottleneck::None) => &[
            "measure each hop with `nybble replication trace`",
            "run the agent with -Output FILE -OutputVerboseLevel 3, and give that file to --log",
        ],
        (AgentKind::LogReader, Bottleneck::Reader) => &[
            "a large transaction or an index rebuild in the Publisher's log: DBCC OPENTRAN, sp_replcounters",
            "the log file's read latency and its number of virtual log files, which both slow sp_replcmds",
        ],
        (AgentKind::LogReader, Bottleneck::Writer) => &[
            "blocking in the distribution database, often by its cleanup job, and its disks' write latency",
            "tables whose commands are stored twice: `nybble replication publications`",
        ],
        (_, Bottleneck::Reader) => &[
            "how long sp_MSget_repl_commands takes, and what blocks it in the distribution database",
            "the size of MSrepl_commands: is the cleanup job running, and does immediate_sync keep delivered commands?",
        ],
        (_, Bottleneck::Writer) => &[
            "blocking at the Subscriber, and the plans of its sp_MSins_, sp_MSupd_ and sp_MSdel_ procedures",
            "triggers and extra indexes on the Subscriber's tables, its log disk, and the network to it",
        ],
    };
    checks.iter().map(|check| (*check).to_owned()).collect()
}

/// `errors` are written `error 20598: ...`.
pub(super) fn for_errors(errors: &[String]) -> Vec<String> {
    let has = |code: &&str| errors.iter().any(|error| error.contains(&format!("error {code}:")));
    let known = KNOWN_ERRORS.iter().filter(|(codes, _)| codes.iter().any(has)).map(|(_, advice)| (*advice).to_owned());
    known.chain(["mend the cause of the error, then start the agent's job again".to_owned()]).collect()
}
