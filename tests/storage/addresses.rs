//! A mistyped server's address never becomes a folder.

use crate::load::site::{PUBLISH, SOURCE, Site};

#[test]
fn every_command_refuses_one_and_repeats_no_password() {
    let site = Site::new("", "[[job]]\nname = 'n'\nquery = 'SELECT 1 AS n'");
    site.send("S1", &[(1, 10)]);
    let before = site.list(".");
    for line in [
        "load inbox/S1 --copybook row.cpy --encoding ascii --table t --json",
        "run night.toml --json",
        "run night.toml --dry-run --dialect sqlserver",
        "query SELECT(1)",
        "history",
        "maintain",
        "jobs plan night.toml",
        "jobs run night.toml",
        "jobs serve night.toml",
        "jobs history night.toml",
        "replication topology",
        "replication snapshots --publication p --to out",
    ] {
        for address in ["postgres:/etl:s3cret@db/dw", "Sever=db;Password=s3cret"] {
            let refused = site.nybble(&format!("{line} --warehouse {address}")).fails(2, &["postgres://", "./"]);
            assert!(!format!("{refused:?}").contains("s3cret"), "{refused:?}");
        }
    }
    site.write("night.toml", format!("warehouse = 'etl:s3cret@db/dw'\n{SOURCE}{PUBLISH}"));
    assert!(!site.night("").fails(2, &["looks like a server's address"]).stderr.contains("s3cret"));
    assert_eq!(site.list("."), before);
}

#[test]
fn a_folder_that_looks_like_one_can_still_be_named() {
    let site = Site::new("", "");
    site.send("S1", &[(1, 10)]);
    site.night("--warehouse ./db:5432").ok();
    assert!(site.path("db:5432/catalog.sqlite").exists());

    site.write(
        "db:1433/night.toml",
        format!("{SOURCE}{PUBLISH}").replace("'inbox", "'../inbox").replace("'row", "'../row"),
    );
    site.nybble("run db:1433/night.toml").ok();
    assert!(site.path("db:1433/warehouse/catalog.sqlite").exists());
}
