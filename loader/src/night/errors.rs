//! The other crates' errors as failures, with their exit codes.

use crate::failure::{Exit, Failure};

impl From<nybble_warehouse::Error> for Failure {
    fn from(error: nybble_warehouse::Error) -> Self {
        let exit = match error.kind() {
            nybble_warehouse::ErrorKind::Request => Exit::Usage,
            nybble_warehouse::ErrorKind::UnknownCommit => Exit::UnknownCommit,
            _ => Exit::Failed,
        };
        error.help().into_iter().fold(Self::new(exit, &error), Self::help)
    }
}

impl From<datafusion::arrow::error::ArrowError> for Failure {
    fn from(error: datafusion::arrow::error::ArrowError) -> Self {
        Self::failed(error)
    }
}

impl From<datafusion::error::DataFusionError> for Failure {
    fn from(error: datafusion::error::DataFusionError) -> Self {
        Self::failed(error)
    }
}
