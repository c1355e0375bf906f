//! `query`, and the stage through the real binary.

mod oracle;
mod random;
