//! The publications of a database, from its own catalog.

use std::collections::{BTreeSet, HashMap};

use nybble_diagnostics::{ErrorKind, Result};
use nybble_drivers::connection::{ResultSet, Row};

use super::setup::{Arguments, Article, Columns, Publication, Setup, Subscriber, Table, Value};
use crate::sqlserver::SqlServer;
use crate::sqlserver::catalog::Scope;

// After the leading ids, each column is named for the argument that would set it.
const PUBLICATIONS: &str = "IF OBJECT_ID(N'dbo.syspublications') IS NOT NULL
SELECT pubid, name, DB_NAME(), (SELECT COUNT(*) FROM sys.filegroups WHERE type = 'FX'),
    IIF(repl_freq = 0, 'continuous', 'snapshot') AS repl_freq, retention, replicate_ddl,
    IIF(immediate_sync = 1, 'true', 'false') AS immediate_sync,
    IIF(allow_anonymous = 1, 'true', 'false') AS allow_anonymous,
    IIF(allow_sync_tran = 1, 'true', 'false') AS allow_sync_tran,
    IIF(allow_queued_tran = 1, 'true', 'false') AS allow_queued_tran,
    IIF(options & 1 = 1, 'true', 'false') AS enabled_for_p2p,
    IIF(options & 4 = 4, 'true', 'false') AS enabled_for_het_sub,
    IIF(snapshot_in_defaultfolder = 1, 'true', 'false') AS snapshot_in_defaultfolder,
    IIF(compress_snapshot = 1, 'true', 'false') AS compress_snapshot,
    alt_snapshot_folder, pre_snapshot_script, post_snapshot_script
FROM dbo.syspublications ORDER BY pubid;";

const ARTICLES: &str = "SELECT a.pubid, a.artid, a.name, OBJECT_SCHEMA_NAME(a.objid), OBJECT_NAME(a.objid),
    a.dest_owner, a.dest_table, CONVERT(nvarchar(max), a.filter_clause),
    (SELECT SUM(p.rows) FROM sys.partitions AS p WHERE p.object_id = a.objid AND p.index_id < 2),
    IIF(OBJECTPROPERTY(a.objid, 'IsView') = 1, 'indexed view ', '') + CASE a.type WHEN 1 THEN 'logbased'
        WHEN 3 THEN 'logbased manualfilter' WHEN 5 THEN 'logbased manualview' WHEN 7 THEN 'logbased manualboth'
        ELSE 'other' END AS type,
    CHOOSE(a.pre_creation_cmd + 1, 'none', 'drop', 'delete', 'truncate') AS pre_creation_cmd,
    a.ins_cmd, a.upd_cmd, a.del_cmd, a.schema_option, a.status & 24 AS status, a.creation_script,
    IIF(EXISTS (SELECT 1 FROM sys.identity_columns AS i WHERE i.object_id = a.objid AND i.is_not_for_replication = 1),
        'manual', 'none') AS identityrangemanagementoption
FROM dbo.sysextendedarticlesview AS a ORDER BY a.pubid, a.artid;";

/// Only for the articles that leave a column out.
const COLUMNS: &str = "SELECT a.artid, COL_NAME(a.objid, c.colid)
FROM dbo.sysarticles AS a JOIN dbo.sysarticlecolumns AS c ON c.artid = a.artid
WHERE EXISTS (SELECT 1 FROM sys.columns AS t WHERE t.object_id = a.objid
    AND t.column_id NOT IN (SELECT o.colid FROM dbo.sysarticlecolumns AS o WHERE o.artid = a.artid));";

const SUBSCRIPTIONS: &str = "SELECT artid, srvname, dest_db,
    IIF(subscription_type = 0, 'push', 'pull') AS subscription_type,
    IIF(sync_type = 1, 'automatic', 'replication support only') AS sync_type,
    IIF(loopback_detection = 1, 'true', 'false') AS loopback_detection
FROM dbo.syssubscriptions WHERE srvid >= 0 ORDER BY srvname, dest_db;";

/// An article's id is unique only in its database, and a long command spans several rows.
fn commands_query(publisher_id: i32, condition: &str) -> String {
    format!(
        "SELECT c.article_id, COUNT_BIG(*) FROM dbo.MSrepl_commands AS c WITH (NOLOCK)
JOIN dbo.MSpublisher_databases AS d ON d.id = c.publisher_database_id
WHERE d.publisher_id = {publisher_id} AND {condition} AND c.partial_command = 0 GROUP BY c.article_id;"
    )
}

fn arguments(set: &ResultSet, row: &Row, from: usize) -> Arguments {
    let value = |name: &str, text: &str| {
        let bits = text.strip_prefix("0x").and_then(|digits| u64::from_str_radix(digits, 16).ok());
        let typed = match name {
            "schema_option" => bits.map(Value::Bits),
            "retention" | "replicate_ddl" | "status" => text.parse().ok().map(Value::Number),
            _ => None,
        };
        typed.unwrap_or_else(|| Value::Text(text.to_owned()))
    };
    let named = set.columns.iter().zip(&row.0).skip(from);
    Arguments(named.filter_map(|(name, text)| Some((name.clone(), value(name, text.as_deref()?)))).collect())
}

impl SqlServer {
    /// Asks only the Publisher, and takes each table's rows for its changes.
    pub async fn publications(&self) -> Result<Setup> {
        self.read_setup(&HashMap::new()).await
    }

    /// Takes the commands that the distribution database holds for the changes. Counting them reads them all.
    pub async fn measured_publications(&self) -> Result<Setup> {
        let (stored, note) = match self.stored_commands().await {
            Ok(stored) => (stored, None),
            Err(error) if error.kind() == ErrorKind::Transient => return Err(error),
            Err(error) => {
                let help = error.help().map(|help| format!("; {help}")).unwrap_or_default();
                (HashMap::new(), Some(format!("the stored commands were not counted: {error}{help}")))
            }
        };
        let mut setup = self.read_setup(&stored).await?;
        setup.notes.extend(note);
        Ok(setup)
    }

    async fn stored_commands(&self) -> Result<HashMap<i32, u64>> {
        let catalog = self.catalog(Scope::Own).await?;
        let Some(publication) = catalog.publications.first() else { return Ok(HashMap::new()) };
        let rows = self.distribution(&commands_query(publication.publisher_id, &catalog.condition)).await?;
        rows.iter().map(|row| Ok((row.optional(0)?.unwrap_or(0), row.get(1)?))).collect()
    }

    async fn read_setup(&self, stored: &HashMap<i32, u64>) -> Result<Setup> {
        let listed = self.publisher.table(PUBLICATIONS).await?;
        let mut setup = Setup::default();
        if listed.rows.is_empty() {
            return Ok(setup);
        }
        let articles = self.publisher.table(ARTICLES).await?;
        let subscriptions = self.publisher.table(SUBSCRIPTIONS).await?;
        let mut columns = HashMap::<i32, BTreeSet<String>>::new();
        for row in self.publisher.rows(COLUMNS).await? {
            columns.entry(row.get(0)?).or_default().insert(row.get(1)?);
        }
        let is_measured = articles.rows.iter().any(|row| row.get(1).is_ok_and(|id| stored.contains_key(&id)));
        setup.basis = match is_measured {
            true => "the commands that the distribution database holds now".to_owned(),
            false => "one change to each row of each table; --changes gives others".to_owned(),
        };
        for row in &listed.rows {
            setup.has_memory_filegroup = Some(row.get::<u32>(3)? > 0);
            let (name, database, options) = (row.get(1)?, row.optional(2)?, arguments(&listed, row, 4));
            let mut publication = Publication { database, name, options, ..Publication::default() };
            for own in articles.rows.iter().filter(|article| article.text(0) == row.text(0)) {
                let (id, source) = (own.get(1)?, Table { schema: own.get(3)?, name: own.get(4)? });
                let article = Article {
                    name: own.get(2)?,
                    destination: Table { schema: own.text(5).unwrap_or(&source.schema).to_owned(), name: own.get(6)? },
                    source,
                    filter: own.text(7).filter(|filter| !filter.trim().is_empty()).map(str::to_owned),
                    columns: columns.remove(&id).map(|names| Columns { only: true, names }).unwrap_or_default(),
                    changes: if is_measured { stored.get(&id).copied() } else { own.optional(8)? }.unwrap_or(0),
                    options: arguments(&articles, own, 9),
                };
                for row in subscriptions.rows.iter().filter(|subscription| subscription.text(0) == own.text(1)) {
                    let subscriber = Subscriber { server: row.get(1)?, database: row.optional(2)? };
                    publication.subscribe(subscriber, Some(&article.name), &arguments(&subscriptions, row, 3));
                }
                publication.articles.push(article);
            }
            setup.publications.push(publication);
        }
        Ok(setup)
    }
}
