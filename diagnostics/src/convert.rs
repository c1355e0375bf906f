//! The errors of libraries, each behind the feature of its name. Only this crate may implement `From` for them.

#[cfg(feature = "arrow")]
impl From<arrow_schema::ArrowError> for crate::Error {
    fn from(error: arrow_schema::ArrowError) -> Self {
        Self::external(error)
    }
}

#[cfg(feature = "datafusion")]
impl From<crate::Error> for datafusion_common::DataFusionError {
    fn from(error: crate::Error) -> Self {
        Self::External(Box::new(error))
    }
}

#[cfg(feature = "datafusion")]
impl From<datafusion_common::DataFusionError> for crate::Error {
    fn from(error: datafusion_common::DataFusionError) -> Self {
        use datafusion_common::DataFusionError::{External, ResourcesExhausted};
        match error.find_root() {
            External(cause) => cause.downcast_ref::<Self>().cloned().unwrap_or_else(|| Self::external(cause)),
            ResourcesExhausted(why) => Self::new(
                crate::ErrorKind::Resources,
                format!("this statement needs more memory than the limit allows: {why}"),
            )
            .with_help("raise memory_limit, or split the statement"),
            root => Self::external(root.strip_backtrace()),
        }
    }
}

/// Only the ledger is JSON that nybble reads with `?`.
#[cfg(feature = "json")]
impl From<serde_json::Error> for crate::Error {
    fn from(error: serde_json::Error) -> Self {
        Self::storage(format!("the ledger is damaged: {error}"))
    }
}

#[cfg(feature = "sqlite")]
impl From<rusqlite::Error> for crate::Error {
    fn from(error: rusqlite::Error) -> Self {
        Self::storage(format!("the warehouse's catalog failed: {}", explain_sqlite(error)))
    }
}

/// When a full disk keeps SQLite from growing the index of its log, it says only "disk I/O error".
#[cfg(feature = "sqlite")]
pub fn explain_sqlite(error: rusqlite::Error) -> String {
    match error.sqlite_error().map(|error| error.extended_code) {
        Some(rusqlite::ffi::SQLITE_IOERR_SHMSIZE) => format!("{error}: see if the disk is full"),
        _ => error.to_string(),
    }
}
