//! From an address to a warehouse.

use nybble_diagnostics::{Error, Result};
use nybble_drivers::{check_location, is_folder};
use nybble_ducklake::DuckLake;
use nybble_server::ServerWarehouse;
use nybble_warehouse::Warehouse;

/// Opens the warehouse at `location`. Nothing is created before a writer [locks](Warehouse::lock) it.
pub(crate) fn open(location: &str) -> Result<Box<dyn Warehouse>> {
    check_location(location)?;
    if !is_folder(location) {
        return Ok(Box::new(ServerWarehouse::at(location)?));
    }
    if location.is_empty() {
        return Err(Error::usage("the warehouse's folder is an empty string"));
    }
    Ok(Box::new(DuckLake::at(location)))
}

pub(crate) fn empty_sql_server() -> Result<Box<dyn Warehouse>> {
    Ok(Box::new(ServerWarehouse::imagined_sql_server()?))
}
