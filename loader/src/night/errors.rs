//! The other crates' errors as failures, with their exit codes.

use crate::failure::{Exit, Failure};

impl From<nybble_diagnostics::Error> for Failure {
    fn from(error: nybble_diagnostics::Error) -> Self {
        let exit = match error.kind() {
            nybble_diagnostics::ErrorKind::Usage => Exit::Usage,
            nybble_diagnostics::ErrorKind::UnknownCommit => Exit::UnknownCommit,
            _ => Exit::Failed,
        };
        let mut failure = Self::new(exit, &error);
        failure.is_transient = error.kind() == nybble_diagnostics::ErrorKind::Transient;
        error.help().into_iter().fold(failure, Self::help)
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
