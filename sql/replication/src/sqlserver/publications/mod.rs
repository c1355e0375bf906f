//! Tables that are in more than one transactional publication, and three ways to store their changes once.

mod calls;
mod comparison;
mod live;
mod migration;
mod plan;
mod scripted;
mod setup;
mod warnings;
mod writer;

pub use self::comparison::{Choice, Comparison, Cost, Duplicate, Outline, Variant};
pub use self::plan::Design;
pub use self::setup::Setup;
