//! A database server as a warehouse ([`ServerWarehouse`]), or as a [`Source`] that is only read.

mod provider;
mod source;
mod warehouse;
mod write;

pub use source::Source;
pub use warehouse::ServerWarehouse;
