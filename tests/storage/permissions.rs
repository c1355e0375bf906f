//! What nybble creates to hold rows is closed to other users, and what is there keeps its modes.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use crate::load::site::Site;
use crate::support::Outcome;

const EXTRAS: &str = "[[job]]\nname = 'n'\nquery = 'SELECT 1 AS n'
[[replication.snapshot]]\npublication = 'p'\nto = 'out'\npartition_by = 'k'\ntables = ['t']";

fn site() -> Site {
    let site = Site::new("", EXTRAS);
    site.send("S1", &[(1, 10)]);
    site
}

fn with_open_umask(site: &Site, line: &str) {
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!("umask 022 && exec \"$0\" {line}"), env!("CARGO_BIN_EXE_nybble")]);
    Outcome::from(shell.current_dir(site.path(".")).output().unwrap()).ok();
}

fn mode(site: &Site, name: &str) -> u32 {
    site.path(name).metadata().unwrap().permissions().mode() & 0o777
}

fn open_up(site: &Site, name: &str) {
    fs::create_dir_all(site.path(name)).unwrap();
    fs::set_permissions(site.path(name), Permissions::from_mode(0o755)).unwrap();
}

#[test]
fn a_new_warehouse_and_a_new_folder_of_zips_are_closed_until_their_owner_opens_them() {
    let site = site();
    with_open_umask(&site, "jobs run night.toml --warehouse deep/er");
    with_open_umask(&site, "run night.toml");
    assert_eq!(["deep/er", "warehouse", "out/p"].map(|name| mode(&site, name)), [0o700, 0o700, 0o750]);

    let opened = ["warehouse", "warehouse/data", "out/p"];
    opened.iter().for_each(|name| open_up(&site, name));
    site.send("S2", &[(2, 20)]);
    with_open_umask(&site, "run night.toml");
    assert_eq!(opened.map(|name| mode(&site, name)), [0o755; 3]);
}

#[test]
fn a_folder_made_beforehand_is_closed_if_it_is_empty_and_its_new_contents_in_any_case() {
    let site = site();
    ["warehouse", "common"].iter().for_each(|name| open_up(&site, name));
    site.write("common/notes", "");
    with_open_umask(&site, "run night.toml");
    with_open_umask(&site, "run night.toml --warehouse common");
    let names = ["warehouse", "common", "common/data", "common/catalog.sqlite", "common/catalog.sqlite-wal"];
    assert_eq!(names.map(|name| mode(&site, name)), [0o750, 0o755, 0o750, 0o640, 0o640]);
}
