//! What the caller says about one run.

use std::path::PathBuf;
use std::time::Duration;

use nybble_warehouse::MaxDelete;

/// Each field is the flag of `nybble run` that has its name.
#[derive(Clone, Debug)]
pub struct RunOptions {
    /// In place of the pipeline's.
    pub warehouse: Option<String>,
    pub dry_run: bool,
    /// With `dry_run`, report the SQL for a new SQL Server database, and ask no server.
    pub script_for_sql_server: bool,
    pub accept_layout: bool,
    pub allow_gap: bool,
    pub allow_late: bool,
    pub max_delete: Option<MaxDelete>,
    pub max_shrink: Option<MaxDelete>,
    pub one_night: bool,
    pub strict: bool,
    pub memory_limit: Option<usize>,
    pub lock_timeout: Duration,
    pub wait: Duration,
    pub reload: Vec<PathBuf>,
    pub mended: Vec<PathBuf>,
    /// Names without their `@`, and values.
    pub variables: Vec<(String, String)>,
}

impl Default for RunOptions {
    fn default() -> Self {
        Self {
            warehouse: None,
            dry_run: false,
            script_for_sql_server: false,
            accept_layout: false,
            allow_gap: false,
            allow_late: false,
            max_delete: None,
            max_shrink: None,
            one_night: false,
            strict: false,
            memory_limit: None,
            lock_timeout: Duration::from_secs(600),
            wait: Duration::ZERO,
            reload: Vec::new(),
            mended: Vec::new(),
            variables: Vec::new(),
        }
    }
}
