//! What a writer asks of SQL Server about a target.

use nybble_diagnostics::Result;

use crate::write::session::Session;
use crate::write::syntax::list;
use crate::write::target::{Facts, PERMISSIONS};

pub(crate) async fn facts(session: &mut Session, table: &str) -> Result<Facts> {
    let (name, id) = (session.dialect.text(table), session.dialect.object_id(table));
    let may = PERMISSIONS.map(|permission| format!("HAS_PERMS_BY_NAME({name}, 'OBJECT', '{permission}')"));
    // A view has no row in sys.tables.
    let sql = format!(
        "SELECT {}, t.is_memory_optimized, t.is_merge_published, t.is_tracked_by_cdc, t.is_replicated \
         FROM (SELECT 1 AS one) AS x LEFT JOIN sys.tables AS t ON t.object_id = {id}",
        list(may)
    );
    let row = session.ask(&sql).await?.pop().unwrap_or_default();
    let indexes = format!(
        "SELECT i.index_id, c.name FROM sys.indexes AS i \
         JOIN sys.index_columns AS k ON k.object_id = i.object_id AND k.index_id = i.index_id \
         JOIN sys.columns AS c ON c.object_id = k.object_id AND c.column_id = k.column_id \
         WHERE i.object_id = {id} AND i.is_unique = 1 AND i.has_filter = 0 AND i.is_disabled = 0 \
         AND k.is_included_column = 0 ORDER BY i.index_id"
    );
    let kinds = ["merge replication", "change data capture", "transactional replication"];
    Ok(Facts {
        is_memory_optimized: row.flag(4),
        replication: (5..).zip(kinds).find(|(at, _)| row.flag(*at)).map(|(_, kind)| kind),
        ..Facts::of(&row, &session.ask(&indexes).await?)?
    })
}
