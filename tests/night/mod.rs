//! Loading a warehouse.
