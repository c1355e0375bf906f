//! The log of `-v`, on standard error.

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(crate) enum Format {
    Text,
    Json,
}

/// Without `-v` or a format there is no log.
pub(crate) fn start(verbosity: u8, format: Option<Format>) {
    if verbosity == 0 && format.is_none() {
        return;
    }
    // Libraries log statements and addresses, which may hold secrets.
    let own = Targets::new().with_target("nybble", if verbosity > 1 { Level::DEBUG } else { Level::INFO });
    let lines =
        tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false).log_internal_errors(false);
    let lines = if format == Some(Format::Json) { lines.json().flatten_event(true).boxed() } else { lines.boxed() };
    // It fails only if the program that called us has a log of its own, which then gets the events.
    let _ = tracing::subscriber::set_global_default(tracing_subscriber::registry().with(lines.with_filter(own)));
}
