//! What a dry run says of replication.

use nybble_replication::sqlserver::{SqlServer, is_sql_server};
use nybble_warehouse::TableName;

use crate::config::Pipeline;
use crate::format::printable;

/// For `run --dry-run`: a warning for each table of the pipeline whose changes are stored more than once.
pub(crate) async fn cautions(pipeline: &Pipeline, location: &str, default_schema: &str) -> Vec<String> {
    if !is_sql_server(location) {
        return Vec::new();
    }
    let duplicates = match async { SqlServer::open(location, None)?.publications().await }.await {
        Ok(setup) => setup.duplicates(),
        Err(error) => return vec![format!("could not look for tables that are in several publications: {error}")],
    };
    let loaded = pipeline.publishes.iter().map(|publish| &publish.to);
    let loaded: Vec<_> = loaded.map(|to| TableName::new(to.schema().or(Some(default_schema)), to.table())).collect();
    let duplicates = duplicates.into_iter().filter(|it| loaded.contains(&it.source));
    duplicates
        .map(|it| {
            let (names, copies) = (it.publications.join(", "), it.publications.len());
            printable(&format!(
                "{} is in {copies} transactional publications ({names}), so each changed row is stored {copies} \
                 times at the Distributor: see `nybble replication publications`",
                it.table
            ))
        })
        .collect()
}
