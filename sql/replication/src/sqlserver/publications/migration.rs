//! The script that turns today's publications into a design.
//!
//! All that can be refused comes before anything is dropped. Moved tables are then filled again from a snapshot, so
//! that no change made in between is lost, and they are emptied rather than dropped, so that they keep their indexes.

use std::collections::BTreeSet;

use nybble_tsql::quote_name;

use super::plan::{Copies, Design, NewPublication, Plan, has_rival, unused_name};
use super::setup::{Publication, Setup, Subscriber, Subscription};
use super::writer::{Exec, Writer};
use crate::sqlserver::session::literal;

const NONCLUSTERED_INDEXES: i64 = 0x40;
/// Of an article's status, the bits that `sp_addarticle` takes.
const STATEMENT_OPTIONS: i64 = 8 | 16;
const SCHEDULE: &str = "frequency_type frequency_interval frequency_relative_interval frequency_recurrence_factor \
    frequency_subday frequency_subday_interval active_start_time_of_day active_end_time_of_day active_start_date \
    active_end_date";

impl Setup {
    pub fn migration(&self, design: Design) -> String {
        let (plan, mut script) = (Plan::new(self, design), Writer::default());
        script.comment(&format!("The {design} design, written by nybble for review. Run it at the Publisher."));
        if plan.new.is_empty() {
            script.comment("There is nothing to change.");
            return script.text;
        }
        script.comment(
            "Run it outside a transaction, once `nybble replication trace` shows that every subscriber has caught up. \
             The tables that move are emptied at their subscribers and filled again from a snapshot. They are not \
             dropped, so they keep their own indexes. It stops at the first call that fails.",
        );
        self.warnings(&plan).iter().for_each(|warning| script.comment(&format!("Warning: {warning}.")));
        for database in plan.new.iter().map(|new| &new.database).collect::<BTreeSet<_>>() {
            self.migrate(&plan, database, &mut script);
        }
        script.text
    }

    fn migrate(&self, plan: &Plan, database: &Option<String>, script: &mut Writer) {
        let new: Vec<_> = plan.new.iter().filter(|new| new.database == *database).collect();
        let old: Vec<_> = self.publications.iter().filter(|it| it.database == *database && plan.touches(it)).collect();
        let mut body = Writer::default();
        body.comment("Checks.");
        body.stop_if("@@TRANCOUNT > 0", "Subscriptions cannot be added inside a transaction.");
        old.iter().for_each(|publication| check_unchanged(publication, &mut body));
        if new.iter().any(|new| new.is_selective) && self.has_memory_filegroup != Some(true) {
            let message =
                "A memory-optimized filegroup rules out the database snapshot method: see --memory-optimized.";
            body.stop_if("EXISTS (SELECT 1 FROM sys.filegroups WHERE type = 'FX')", message);
        }
        let names: Vec<_> = new.iter().map(|new| self.create(new, &mut body)).collect();
        old.iter().for_each(|publication| take_out(plan, publication, &mut body));
        new.iter().zip(&names).for_each(|(new, names)| subscribe(new, names, &mut body));
        at_pull_subscribers(plan, &old, &new, &mut body);

        script.line("");
        database.iter().for_each(|name| script.line(format_args!("USE {};", quote_name(name))));
        script.line("DECLARE @result int, @stopped nvarchar(100) = N'The call before this line failed.';");
        if old.iter().flat_map(|it| &it.subscriptions).any(|it| it.subscriber.database.is_none()) {
            script.line("DECLARE @database sysname = DB_NAME();");
        }
        for (login, number) in body.logins.iter().zip(1..) {
            script.comment(&format!("Fill in the password of {login}."));
            script.line(format_args!("DECLARE @password_{number} sysname = NULL;"));
            script.stop_if(&format!("@password_{number} IS NULL"), "A password is not filled in.");
        }
        script.line(format_args!("\n{}GO", body.text));
    }

    /// Returns the names of its articles.
    fn create(&self, new: &NewPublication, script: &mut Writer) -> Vec<String> {
        let sources = new.sources();
        // 0 is for ever.
        let retention = sources.iter().filter_map(|it| it.options.number("retention")).max_by_key(|it| (*it == 0, *it));
        script.comment(&format!("The new publication {}.", new.name));
        let exec = Exec::new("sp_addpublication", &new.name)
            .text("sync_method", if new.is_selective { self.selective_sync_method() } else { "concurrent" })
            .text("immediate_sync", "false")
            .text("allow_anonymous", "false")
            .text("independent_agent", "true")
            .text("repl_freq", "continuous")
            .text("status", "active")
            .text("allow_push", "true")
            .text("allow_pull", "true")
            .carry(
                &sources[0].options,
                "replicate_ddl snapshot_in_defaultfolder alt_snapshot_folder compress_snapshot",
            );
        script.exec(retention.into_iter().fold(exec, |exec, hours| exec.raw("retention", hours)));
        let agent = Exec::new("sp_addpublication_snapshot", &new.name).raw("frequency_type", 1);
        let agent = script.with_logins(agent, &sources[0].snapshot_agent, ["job", "publisher"]);
        script.exec(agent);
        for login in sources.iter().flat_map(|publication| &publication.logins).collect::<BTreeSet<_>>() {
            script.exec(Exec::new("sp_grant_publication_access", &new.name).text("login", login));
        }
        let mut names = Vec::new();
        for (table, number) in new.tables.iter().zip(1..) {
            let name = unused_name(&table.first().name, &names.iter().collect::<Vec<_>>());
            self.add_article(&new.name, (&name, number), table, script);
            names.push(name);
        }
        names
    }

    fn add_article(&self, publication: &str, (name, number): (&str, usize), table: &Copies, script: &mut Writer) {
        let (article, call) = (table.first(), |procedure| Exec::new(procedure, publication).text("article", name));
        let (filter, columns) = (article.filter.as_deref(), &article.columns);
        // Deleting takes out only the filter's rows, and leaves those that a rival article brings.
        let emptying = if filter.is_some() && has_rival(self, table) { "delete" } else { "truncate" };
        let mut exec = call("sp_addarticle")
            .text("source_owner", &article.source.schema)
            .text("source_object", &article.source.name)
            .text("destination_owner", &article.destination.schema)
            .text("destination_table", &article.destination.name)
            .text("pre_creation_cmd", article.spares().unwrap_or(emptying))
            .text("vertical_partition", if columns.only { "true" } else { "false" })
            .optional("filter_clause", filter)
            .carry(&article.options, "type ins_cmd upd_cmd del_cmd creation_script identityrangemanagementoption");
        if let Some(options) = article.options.number("schema_option") {
            // No subscriber gains the Publisher's indexes because another had them.
            let shared = table.articles.iter().filter_map(|(_, it)| it.options.number("schema_option"));
            let options = shared.fold(options, |options, other| options & (other | !NONCLUSTERED_INDEXES));
            exec = exec.raw("schema_option", format_args!("0x{options:016X}"));
        }
        let status = article.options.number("status");
        script.exec(status.into_iter().fold(exec, |exec, status| exec.raw("status", status & STATEMENT_OPTIONS)));
        for column in &columns.names {
            let operation = if columns.only { "add" } else { "drop" };
            script.exec(call("sp_articlecolumn").text("column", column).text("operation", operation));
        }
        if let Some(filter) = filter {
            let procedure = format!("FLTR_{publication}_{number}");
            script.exec(call("sp_articlefilter").text("filter_name", &procedure).text("filter_clause", filter));
        }
        if filter.is_some() || columns.only || !columns.names.is_empty() {
            let view = format!("SYNC_{publication}_{number}");
            script.exec(call("sp_articleview").text("view_name", &view).optional("filter_clause", filter));
        }
    }
}

/// A subscriber or an article that the script does not know of would be lost.
fn check_unchanged(publication: &Publication, script: &mut Writer) {
    let takers = |article| publication.subscriptions.iter().filter(|it| it.takes(article)).count();
    let (articles, taken) = (publication.articles.len(), publication.articles.iter().map(takers).sum::<usize>());
    let condition = format!(
        "NOT EXISTS (SELECT 1 FROM dbo.syspublications AS p
    JOIN dbo.sysextendedarticlesview AS a ON a.pubid = p.pubid
    LEFT JOIN dbo.syssubscriptions AS s ON s.artid = a.artid AND s.srvid >= 0
    WHERE p.name = {} HAVING COUNT(DISTINCT a.artid) = {articles} AND COUNT(s.artid) = {taken})",
        literal(&publication.name)
    );
    script.stop_if(
        &condition,
        &format!("{} has other articles or subscribers than this script knows.", publication.name),
    );
}

/// Without `@destination_db`, a drop would take in every database of that server.
fn of_subscriber(procedure: &'static str, publication: &str, article: &str, subscriber: &Subscriber) -> Exec {
    let exec = Exec::new(procedure, publication).text("article", article).text("subscriber", &subscriber.server);
    exec.raw("destination_db", database_of(subscriber))
}

fn database_of(subscriber: &Subscriber) -> String {
    subscriber.database.as_deref().map_or("@database".to_owned(), literal)
}

fn loses_all(plan: &Plan, publication: &Publication, subscription: &Subscription) -> bool {
    publication.articles.iter().filter(|it| subscription.takes(it)).all(|article| plan.moves(publication, article))
}

fn take_out(plan: &Plan, publication: &Publication, script: &mut Writer) {
    let (name, is_emptied) = (&publication.name, plan.empties(publication));
    let moved = || publication.articles.iter().filter(|article| plan.moves(publication, article));
    script.comment(&format!("What has moved leaves {name}. The subscribers' tables stay."));
    // One article cannot be unsubscribed while either is on, and the first needs the second.
    let in_the_way = ["allow_anonymous", "immediate_sync"].into_iter();
    let in_the_way: Vec<_> = in_the_way.filter(|it| !is_emptied && publication.options.is(it, "true")).collect();
    let switch =
        |property: &str, value| Exec::new("sp_changepublication", name).text("property", property).text("value", value);
    in_the_way.iter().for_each(|property| script.exec(switch(property, "false")));
    for subscription in &publication.subscriptions {
        let drop = |article: &str| of_subscriber("sp_dropsubscription", name, article, &subscription.subscriber);
        if loses_all(plan, publication, subscription) {
            script.exec(drop("all"));
        } else {
            moved().filter(|article| subscription.takes(article)).for_each(|article| script.exec(drop(&article.name)));
        }
    }
    if is_emptied {
        return script.exec(Exec::new("sp_droppublication", name));
    }
    for article in moved() {
        script
            .exec(Exec::new("sp_droparticle", name).text("article", &article.name).raw("force_invalidate_snapshot", 1));
    }
    in_the_way.iter().rev().for_each(|property| script.exec(switch(property, "true")));
}

fn subscribe(new: &NewPublication, names: &[String], script: &mut Writer) {
    script.comment(&format!("The subscriptions to {}, and the snapshot that fills their tables.", new.name));
    for (subscriber, old) in new.subscribers() {
        let taken = new.tables.iter().zip(names).filter(|(table, _)| table.audience().contains(subscriber));
        let articles: Vec<_> =
            if new.is_selective { taken.map(|(_, name)| name.as_str()).collect() } else { vec!["all"] };
        for article in articles {
            script.exec(
                of_subscriber("sp_addsubscription", &new.name, article, subscriber)
                    .text("subscription_type", if old.is_pull() { "pull" } else { "push" })
                    .text("sync_type", "automatic"),
            );
        }
        if !old.is_pull() {
            let agent = Exec::new("sp_addpushsubscription_agent", &new.name).text("subscriber", &subscriber.server);
            let agent = agent.raw("subscriber_db", database_of(subscriber)).carry(&old.agent, SCHEDULE);
            let agent = script.with_logins(agent, &old.agent, ["job", "subscriber"]);
            script.exec(agent);
        }
    }
    script.exec(Exec::new("sp_startpublication_snapshot", &new.name));
}

fn at_pull_subscribers(plan: &Plan, old: &[&Publication], new: &[&NewPublication], script: &mut Writer) {
    let mut step =
        |subscriber: &Subscriber, publication: &str, database: &Option<String>, procedures: &[&'static str]| {
            script.comment(&format!("At {subscriber}, with the servers' names and the agent's login filled in:"));
            for &procedure in procedures {
                let exec = Exec::new(procedure, publication).text("publisher", "PUBLISHER");
                let exec = exec.text("publisher_db", database.as_deref().unwrap_or("DATABASE"));
                script.exec_elsewhere(match procedure {
                    "sp_addpullsubscription" => exec.raw("immediate_sync", 0),
                    "sp_addpullsubscription_agent" => exec.text("distributor", "DISTRIBUTOR"),
                    _ => exec,
                });
            }
        };
    for publication in old {
        for gone in publication.subscriptions.iter().filter(|it| it.is_pull() && loses_all(plan, publication, it)) {
            step(&gone.subscriber, &publication.name, &publication.database, &["sp_droppullsubscription"]);
        }
    }
    for new in new {
        for (subscriber, _) in new.subscribers().into_iter().filter(|(_, old)| old.is_pull()) {
            step(subscriber, &new.name, &new.database, &["sp_addpullsubscription", "sp_addpullsubscription_agent"]);
        }
    }
}
