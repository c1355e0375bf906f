//! What is stored stays right, and stays private.

mod addresses;
mod damage;
mod keys;
mod permissions;
pub mod restore;
mod secrets;
