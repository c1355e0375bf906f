//! What each server is asked about a target before anything is written.

pub(super) mod postgres;
pub(super) mod sqlserver;
