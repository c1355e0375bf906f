//! From the chosen files to the commit.

use std::time::Instant;

use chrono::{DateTime, Utc};
use nybble_staging::StagedTable;
use nybble_warehouse::{Changes, Commit, ErrorKind, Ledger, Mode, Run, TableName, Warehouse, Writer};

use super::commit::{self, Summary};
use super::inbox::{Chosen, Memory, archive};
use super::plan::Plan;
use super::progress::spinner;
use super::reader::Staged;
use super::rejects::Tentative;
use super::report::{Outcome, Report, TableReport};
use super::request::Request;
use super::stage::{Play, Setting, files_table, to_stage};
use super::{Options, catch_up, replicate};
use crate::failure::{Exit, Failure, Result};
use crate::jobs::Graph;
use crate::pipeline::{Delivery, Phase, Publish};
use crate::{console, interrupt};

/// A night whose files have been chosen.
pub(super) struct Night<'a> {
    pub(super) plan: &'a Plan<'a>,
    pub(super) jobs: &'a Graph,
    pub(super) setting: Setting<'a>,
    pub(super) warehouse: &'a dyn Warehouse,
    pub(super) options: &'a Options,
    pub(super) ledger: &'a Ledger,
    pub(super) chosen: &'a Chosen<'a>,
    /// For each publish, whether it runs.
    pub(super) due: Vec<bool>,
    pub(super) started: DateTime<Utc>,
}

/// For each publish, the rows that the snapshots before the newest gave, each with its file's label.
type EarlierRows = Vec<Vec<(StagedTable, String)>>;

/// The mark that keeps the mode in which a table was last published.
fn mode_mark(publish: &Publish) -> String {
    format!("mode {}", publish.to.canonical())
}

impl Night<'_> {
    pub(super) fn published(&self) -> Vec<TableName> {
        let publishes = self.plan.pipeline.publishes.iter().zip(&self.due);
        publishes.filter(|(_, is_due)| **is_due).map(|(publish, _)| publish.to.clone()).collect()
    }

    /// Finds a mistyped key or a column that does not fit before any file is decoded.
    pub(super) async fn check_targets(&self, rehearsed: &[StagedTable], report: &mut Report) -> Result<()> {
        for (at, publish) in self.plan.pipeline.publishes.iter().enumerate() {
            let (request, skipped) = (Request::new(self.plan, at, &rehearsed[at], None)?, !self.due[at]);
            if !skipped {
                self.refuse_forgotten_key(publish)?;
            }
            let mut changes = Changes::default();
            changes.notes = match self.warehouse.rehearse(request.wanted).await {
                Ok(notes) if !skipped => notes,
                Err(error) if !skipped || error.kind() == ErrorKind::Request => return Err(publish.blame(error.into())),
                _ => Vec::new(),
            };
            report.tables.push(TableReport {
                table: publish.to.to_string(),
                mode: publish.mode,
                skipped,
                changes,
                seconds: 0.0,
            });
        }
        report.notes.extend(self.plan.warnings(self.chosen));
        report.notes.extend(catch_up::check(self.plan, self.chosen)?);
        Ok(())
    }

    /// Without its key an upsert would become an append, and double the keys that the table has.
    fn refuse_forgotten_key(&self, publish: &Publish) -> Result<()> {
        let was_upserted = self.ledger.marks.get(&mode_mark(publish)) == Some(&Mode::Upsert.to_string());
        if !was_upserted || publish.mode != Mode::Append || publish.has_stated_mode {
            return Ok(());
        }
        Err(Failure::failed(format!("{} was last upserted, and with no key this would append to it", publish.to))
            .help("give --key or `key`; to append on purpose, give --mode append or mode = \"append\""))
    }

    pub(super) async fn load(
        &self,
        play: Play<'_>,
        writer: &mut dyn Writer,
        memory: &Memory,
        report: &mut Report,
    ) -> Result<()> {
        let mut commit = commit::of_unloaded(self.plan, self.chosen)?;
        commit.owed = archive::to_owe(self.plan, self.chosen, &memory.leaving)?;
        commit.owed.extend(self.jobs.to_owe(&self.published()));
        commit.settled = self.jobs.forgiven(self.plan.pipeline, &self.warehouse.owed().await?);
        if !self.due.contains(&true) && !(0..self.chosen.files.len()).any(|source| self.chosen.has_new(source)) {
            if !(commit.files.is_empty()
                && commit.restamped.is_empty()
                && commit.owed.is_empty()
                && commit.settled.is_empty())
            {
                writer.commit(commit).await?;
            }
            writer.refuse_lost_loads().await?;
            report.outcome = Outcome::NothingNew;
            return Ok(());
        }

        let mut rejects = Tentative::default();
        let mut staged = to_stage(self.plan, self.chosen, self.warehouse).await?;
        let earlier = self.play_earlier_snapshots(&mut staged, &mut rejects, report).await?;
        let mut play = self.play(play, &mut staged, None, &mut rejects, report).await?;
        play.in_server(writer, self.setting.variables, 0, report).await?;
        self.publish((&mut play, earlier), &staged, writer, &mut commit, report).await?;

        let invalid: u64 = staged.iter().flatten().map(|file| file.detail.invalid_in_alternatives).sum();
        if invalid > 0 {
            let values = console::counted(invalid, "value");
            report.notes.push(format!("{values} null as invalid in an alternative; `when` chooses one"));
        }

        let mut run = Run::default();
        (run.id, run.started, run.finished) = (self.ledger.last_run + 1, self.started, Utc::now());
        run.command = self.plan.pipeline.command.clone();
        run.summary = commit::stored(&Summary { tables: report.tables.clone() })?;
        commit::add_loaded(&mut commit, self.plan, &staged, run.id)?;
        commit.owed.extend(replicate::to_owe(self.plan.pipeline, &self.options.flags)?);
        let id = commit.run.insert(run).id;
        interrupt::check()?;
        let outcome = writer.commit(commit).await.map_err(Failure::from);
        report.lap("commit");
        if outcome.as_ref().err().is_none_or(|failure| failure.exit == Exit::UnknownCommit) {
            rejects.0.clear();
        }
        outcome?;
        (report.outcome, report.run) = (Outcome::Published, Some(id));
        Ok(())
    }

    /// A history needs the snapshots that newer ones have overtaken. Each goes through the steps on a stage of its
    /// own, so that no join ever sees two at once.
    async fn play_earlier_snapshots(
        &self,
        staged: &mut [Vec<Staged<'_>>],
        rejects: &mut Tentative,
        report: &mut Report,
    ) -> Result<EarlierRows> {
        let pipeline = self.plan.pipeline;
        let mut rows = vec![Vec::new(); pipeline.publishes.len()];
        for source in (0..staged.len()).filter(|&at| pipeline.sources[at].delivery == Delivery::Latest) {
            for file in 0..staged[source].len().saturating_sub(1) {
                let (play, _) = self.setting.rehearse().await?;
                if play.ends_in_server() {
                    let name = &pipeline.sources[source].name;
                    let message = format!("{name} has several new snapshots, and steps in the server run once a night");
                    return Err(Failure::failed(message).help("load the nights one by one, from the earliest"));
                }
                let mut play = self.play(play, staged, Some((source, file)), rejects, report).await?;
                for (at, (publish, feed)) in self.plan.publishes().enumerate() {
                    if self.plan.takes_snapshots(at) && feed.drivers == [source] {
                        rows[at].push((play.table_for(publish).await?, staged[source][file].label.clone()));
                    }
                }
            }
        }
        Ok(rows)
    }

    /// Stages the files, and runs the steps and checks. `snapshot` stands in for its source's newest file.
    async fn play<'p>(
        &self,
        mut play: Play<'p>,
        staged: &mut [Vec<Staged<'_>>],
        snapshot: Option<(usize, usize)>,
        rejects: &mut Tentative,
        report: &mut Report,
    ) -> Result<Play<'p>> {
        play.steps(|phase| phase == Phase::Before, report).await?;
        report.lap("steps");
        let mut files = Vec::new();
        for (at, own) in staged.iter_mut().enumerate() {
            let range = match (self.plan.pipeline.sources[at].delivery, snapshot) {
                (_, Some((source, file))) if source == at => file..file + 1,
                (Delivery::Latest, _) => own.len().saturating_sub(1)..own.len(),
                _ => 0..own.len(),
            };
            files.push(own[range].iter_mut().collect());
        }
        play.read(&mut files, rejects)?;
        report.count_records(self.chosen, staged);
        play.put_files(&files_table(report.files.iter())?)?;
        report.lap("read");
        play.steps(|phase| phase == Phase::Local, report).await?;
        if !play.ends_in_server() {
            play.steps(|phase| phase == Phase::Warehouse, report).await?;
            report.lap("steps");
            play.checks(report).await?;
            report.lap("checks");
        }
        Ok(play)
    }

    async fn publish(
        &self,
        (play, earlier): (&mut Play<'_>, EarlierRows),
        staged: &[Vec<Staged<'_>>],
        writer: &mut dyn Writer,
        commit: &mut Commit,
        report: &mut Report,
    ) -> Result<()> {
        let mut requests = Vec::new();
        for (at, earlier) in earlier.into_iter().enumerate().filter(|(at, _)| self.due[*at]) {
            let (publish, started) = (&self.plan.pipeline.publishes[at], Instant::now());
            let _spinner = spinner(&format!("preparing {}", publish.to));
            let table = play.table_for(publish).await?;
            let mut request = Request::new(self.plan, at, &table, self.options.flags.max_delete)?;
            request.add_files((&table, earlier), (self.chosen, staged), (&self.ledger.marks, &mut commit.marks))?;
            writer.prepare(&request.wanted).await?;
            requests.push((at, request, started.elapsed()));
        }
        for (at, request, preparing) in requests {
            let (publish, started) = (&self.plan.pipeline.publishes[at], Instant::now());
            let _spinner = spinner(&format!("publishing {}", publish.to));
            let caution = request.caution(self.chosen, staged);
            report.tables[at].changes = writer.publish(request.wanted).await?;
            report.notes.extend(caution.filter(|_| report.tables[at].changes.superseded > 0));
            report.tables[at].seconds = (preparing + started.elapsed()).as_secs_f64();
            commit
                .marks
                .extend([self.plan.truth_mark(at, self.chosen), (mode_mark(publish), publish.mode.to_string())]);
        }
        report.lap("publish");
        Ok(())
    }
}
