//! What the report says of each file, and of what feeds what.

use std::borrow::Cow;

use super::Chosen;
use super::choose::{Choice, Fate};
use super::plan::Plan;
use crate::config::{Pipeline, Source};
use crate::report::{FileReport, Report};

/// The report names this many of the temporary names that were left out.
const FILES_SHOWN: usize = 20;

/// A fate in one word, and why.
pub(crate) fn status(choice: &Choice) -> (&'static str, Cow<'static, str>) {
    match &choice.fate {
        Fate::Load { .. } if choice.file.mends.is_some() => ("new", "mended rejects".into()),
        Fate::Load { .. } if choice.file.reload => ("new", "reloaded".into()),
        Fate::Load { supersedes, .. } if !supersedes.is_empty() => ("new", "supersedes an earlier file".into()),
        Fate::Load { .. } => ("new", "not loaded before".into()),
        Fate::Restage => ("current", "already loaded, and still the truth".into()),
        Fate::LookedUp => ("current", "looked up for an earlier night".into()),
        Fate::Loaded => ("skipped", "already loaded".into()),
        Fate::Twin { of } => ("skipped", format!("already loaded as {of}").into()),
        Fate::PassedOver { by } => ("skipped", format!("passed over for {by}").into()),
        Fate::Unready => ("unready", choice.file.unready.clone().unwrap_or_default().into()),
        Fate::HeldBack { by } => ("held", format!("waits for {by}").into()),
        Fate::Refused(refusal) => ("refused", refusal.why.clone().into()),
    }
}

impl FileReport {
    fn new(source: &Source, choice: &Choice) -> Self {
        let (status, reason) = status(choice);
        Self {
            source: source.name.clone(),
            name: choice.file.name.clone(),
            status,
            reason,
            bytes: choice.file.size,
            sequence: source.sequence.as_ref().zip(choice.file.position).map(|(sequence, at)| sequence.show(at)),
            read: None,
        }
    }
}

impl Report {
    pub(crate) fn list_files(&mut self, pipeline: &Pipeline, chosen: &Chosen) {
        let by_source = pipeline.sources.iter().zip(&chosen.files);
        self.files =
            by_source.flat_map(|(source, files)| files.iter().map(|choice| FileReport::new(source, choice))).collect();
        let note = |name| format!("{name} is left alone, as it has the name of a transfer that has not finished");
        self.notes.extend(chosen.temporary.iter().take(FILES_SHOWN).map(note));
    }

    pub(crate) fn note_feeds(&mut self, plan: &Plan) {
        let sources = plan.pipeline.sources.iter().enumerate();
        let feeds =
            sources.flat_map(|(at, source)| plan.driven_by(at).map(|it| (source.name.clone(), it.to.to_string())));
        self.feeds = feeds.collect();
    }
}
