//! A job that is a program. No shell sees its arguments, and no message shows them: they may hold secrets.

use std::path::Path;
use std::time::Duration;

use nybble_diagnostics::{Error, Result};
use nybble_platform::ProcessGroup;
use nybble_warehouse::Claim;
use tokio::process::Command;

use super::runner::within;
use crate::{Context, Pipeline, Report};

/// How long a program has between being asked to stop and being killed.
const GRACE: Duration = Duration::from_secs(5);
/// How long `on_failure` may take.
const TO_TELL: Duration = Duration::from_secs(300);

pub(super) struct Program<'a> {
    pub(super) command: &'a [String],
    pub(super) directory: &'a Path,
    pub(super) variables: Vec<(&'static str, String)>,
    pub(super) claim: Option<&'a Claim>,
    pub(super) timeout: Option<Duration>,
}

impl Program<'_> {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let name = &self.command[0];
        let unstarted = |error| {
            let failure = Error::refused(format!("cannot start its program: {error}"));
            let advice = name.contains(' ').then_some("no shell splits a command: give each argument as its own item");
            advice.into_iter().fold(failure, Error::with_help)
        };
        let is_path = name.contains(std::path::is_separator);
        let path = if is_path { std::path::absolute(self.directory.join(name)) } else { Ok(name.into()) };
        let mut command = Command::new(path.map_err(unstarted)?);
        // Standard output is for the report.
        command.args(&self.command[1..]).current_dir(self.directory).envs(self.variables).stdout(std::io::stderr());
        ProcessGroup::prepare(command.as_std_mut(), self.claim.and_then(Claim::for_child));
        let mut child = command.spawn().map_err(unstarted)?;
        // A program that has ended already may have no group.
        let group = child.id().and_then(|id| ProcessGroup::of(id).ok());
        match within(context, self.timeout, async { child.wait().await.map_err(Error::external) }).await {
            Ok(status) => {
                group.into_iter().for_each(ProcessGroup::release);
                if status.success() { Ok(()) } else { Err(Error::refused(format!("its command ended with {status}"))) }
            }
            Err(failure) => {
                group.iter().for_each(ProcessGroup::ask_to_stop);
                let _ = tokio::time::timeout(GRACE, child.wait()).await;
                group.into_iter().for_each(ProcessGroup::kill);
                let _ = child.kill().await;
                Err(failure)
            }
        }
    }
}

/// Runs a pipeline's `on_failure`.
pub(crate) async fn tell_failure(
    command: &[String],
    pipeline: &Pipeline,
    report: &Report,
    context: &Context,
) -> Result<()> {
    let error = report.error.as_deref().unwrap_or_default().replace('\0', "");
    let variables = vec![
        ("NYBBLE_PIPELINE", pipeline.path.display().to_string()),
        ("NYBBLE_EXIT_CODE", report.exit_code.to_string()),
        // A system limits the size of a variable.
        ("NYBBLE_ERROR", format!("{error:.8000}")),
    ];
    Program { command, directory: &pipeline.directory, variables, claim: None, timeout: Some(TO_TELL) }
        .run(context)
        .await
}
