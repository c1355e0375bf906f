//! Files on a disk or in an object store: listing them by [`Pattern`], reading them, writing them whole through a
//! [`Destination`], and moving them to an [`archive`].
//!
//! An object's path is its URL, such as `s3://bucket/inbox/SALES`. Every function that takes a path takes either kind,
//! except those in [`disk`].
#![cfg_attr(not(test), warn(unused_crate_dependencies))]

pub mod archive;
mod copybooks;
mod destination;
pub mod disk;
pub mod files;
mod object;
pub mod paths;
mod pattern;
mod rejects;
pub mod stamp;
mod text;
pub mod transfer;

pub use copybooks::{Anywhere, open_copybook};
pub use destination::{Destination, refuse_overwriting};
pub use pattern::{Match, Pattern};
pub use rejects::RejectsFile;
pub use text::{script_of, text_of};
