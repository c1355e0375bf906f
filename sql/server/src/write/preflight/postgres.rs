//! What a writer asks of PostgreSQL before it publishes.

use nybble_diagnostics::Result;

use crate::write::session::Session;
use crate::write::syntax::list;
use crate::write::target::{Facts, PERMISSIONS};

/// Files are archived once the commit returns, so it must be on disk. The rest frees the lock of a client that has
/// vanished, and gives a run's joins room.
const SETTINGS: &str = "\
SELECT set_config(s.name, wanted.value, false) FROM pg_settings s JOIN (VALUES
    ('synchronous_commit', 'on', 'off'), ('tcp_keepalives_idle', '30', NULL), ('tcp_keepalives_interval', '10', NULL),
    ('tcp_keepalives_count', '6', NULL), ('idle_session_timeout', '0', NULL), ('jit', 'off', NULL),
    ('work_mem', '64MB', '4096'), ('temp_buffers', '256MB', '1024')
) AS wanted (name, value, only_from) ON s.name = wanted.name AND s.setting = coalesce(wanted.only_from, s.setting)";

pub(crate) async fn tune(session: &mut Session) -> Result<()> {
    session.run(SETTINGS).await?;
    // It ends a killed client's statement early, on the versions and systems that have it.
    let _ = session.run("SET client_connection_check_interval = '2s'").await;
    Ok(())
}

pub(crate) async fn facts(session: &mut Session, table: &str) -> Result<Facts> {
    let id = format!("{}::regclass", session.dialect.text(table));
    let may = PERMISSIONS.map(|permission| match permission {
        "DELETE" => "has_table_privilege(c.oid, 'DELETE')".to_owned(),
        _ => format!("has_any_column_privilege(c.oid, '{permission}')"),
    });
    let published = "SELECT 1 FROM pg_publication_tables t JOIN pg_publication p USING (pubname) \
                     WHERE t.schemaname = n.nspname AND t.tablename = c.relname";
    let sql = format!(
        "SELECT {}, EXISTS ({published}), EXISTS ({published} AND (p.pubupdate OR p.pubdelete)) AND c.relkind = 'r' \
         AND c.relreplident IN ('d', 'n') AND NOT EXISTS (SELECT 1 FROM pg_index WHERE indrelid = c.oid AND indisprimary AND c.relreplident = 'd') \
         FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.oid = {id}",
        list(may)
    );
    let row = session.ask(&sql).await?.pop().unwrap_or_default();
    let indexes = format!(
        "SELECT i.indexrelid, a.attname FROM pg_index i JOIN pg_attribute a ON a.attrelid = i.indrelid \
         AND a.attnum = ANY (i.indkey) WHERE i.indrelid = {id} AND i.indisunique AND i.indisvalid \
         AND i.indpred IS NULL AND i.indexprs IS NULL ORDER BY 1"
    );
    Ok(Facts {
        replication: row.flag(4).then_some("logical replication"),
        lacks_identity: row.flag(5),
        ..Facts::of(&row, &session.ask(&indexes).await?)?
    })
}
