//! `jobs serve`: running jobs on their schedules until a signal comes.

use nybble_diagnostics::Result;
use nybble_engine::report::{JobReport, Time};

use super::{Limits, SiteFlags};
use crate::interrupt;
use crate::render::{console, jobs};

/// Run the jobs on their schedules, until SIGTERM or Ctrl-C
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  nybble jobs serve night.toml\n\nWith --json, each run is one line on standard output."
)]
pub(crate) struct Arguments {
    #[command(flatten)]
    site: SiteFlags,

    #[command(flatten)]
    limits: Limits,
}

fn log(text: &str) {
    console::say(format_args!("{} {text}", Time::now()));
}

pub(super) async fn run(arguments: Arguments) -> Result<()> {
    let tell = |report: &JobReport| {
        log(&jobs::line(report));
        if let (true, Ok(line)) = (arguments.site.json, serde_json::to_string(report)) {
            // The jobs matter more than whoever was listening.
            let _ = console::print(line);
        }
    };
    arguments.site.open()?.serve(arguments.limits.options(), &interrupt::context(), &log, tell).await
}
