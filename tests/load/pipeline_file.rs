//! Mistakes in a pipeline file are exit 2, with their line.

use super::site::{PUBLISH, SOURCE, Site};
use crate::support::servers::Postgres;
use crate::support::servers::tds::Tds;

#[test]
fn each_mistake_is_named() {
    for (source, publish, phrases) in [
        ("delivry = 'all'", "", &["unknown key `delivry`", "night.toml:6:1", "`delivery`"][..]),
        ("on_eror = 'null'", "", &["`on_error`"]),
        ("format = 'vb'", "", &["night.toml:6", "rdw"]),
        ("dates = { nope = 'YYYYMMDD' }", "", &["nope", "night.toml:1"]),
        ("on_gap = 'allow'", "", &["needs a `sequence`"]),
        ("sequence = { kind = 'date', field = 'day' }", "", &["has no column day"]),
        ("archive = '${NYBBLE_NO_SUCH_NAME}'", "", &["${NYBBLE_NO_SUCH_NAME} is not set"]),
        ("", "mode = 'replace'", &["incremental source s", "night.toml:7"]),
        ("delivery = 'all'", "", &["appended again"]),
        ("", "mode = 'upsert'", &["needs a `key`"]),
        ("", "key = 'id'", &["the key of dbo.t is id"]),
        ("", "version = 'ver'", &["`version` has no meaning"]),
        ("", "exclude = 'vr'", &["has no column vr"]),
        ("", "key = 'k'\ndelete_when = 'cod = 1'", &["cod"]),
        ("", "[[publish]]\nfrom = 'stage.s'\nto = 'T'", &["published twice"]),
        ("", "[[publish]]\nfrom = 'stage.nope'\nto = 'u'", &["nope"]),
        ("", "[[step]]\nsql = '''\nUPDATE stage.s\nSET w = 1'''", &["step 1", "night.toml:13"]),
        ("", "[[step]]\nsql = 'TRUNCATE TABLE stage.s'", &["step 1"]),
        ("", "[[check]]\nsql = 'DECLARE @a int'", &["has no SELECT"]),
        ("", "[step]\nsql = 'SELECT 1'", &["[[step]]"]),
        (
            "",
            "[[step]]\nsql = 'SELECT * INTO stage.x FROM stage.s'\n[[publish]]\nfrom = 'x'\nto = 'x'\nmode = 'replace'",
            &["incremental"],
        ),
    ] {
        let site = Site::new(source, publish);
        site.write("inbox/S1", "never read");
        site.night("--dry-run").fails(2, phrases);
        assert_eq!(site.night("--json").fails(2, phrases).json()["exit_code"], 2);
    }
}

#[test]
fn a_file_saved_on_windows_means_the_same() {
    let site = Site::new("", "");
    let step = "[[step]]\n\tsql = '''\nUPDATE stage.S\nSET V = v + 1\n'''\n";
    site.write(
        "night.toml",
        format!("\u{feff}warehouse = '${{LAKE}}'\n{SOURCE}{step}{PUBLISH}mode = 'APPEND'").replace('\n', "\r\n"),
    );
    site.send("S1", &[(1, 10)]);
    assert!(site.command(&["run", "night.toml"]).env("LAKE", "warehouse").output().unwrap().status.success());
    assert_eq!(site.table(), "1,11");
}

#[test]
fn no_password_is_printed() {
    let site = Site::new("", "");
    let (postgres, sql_server) = (Postgres::shared().port, Tds::start());
    for (line, exit_code) in [
        (format!("warehouse = 'postgres://me:hunter2@127.0.0.1:{postgres}/x'"), 1),
        ("warehouse = 'Server=127.0.0.1;Pwd=hunter2".to_owned(), 2),
        (format!("warehouse = 'Server=127.0.0.1,{};UID=me;Pwd=hunter2;Encrypt=false'", sql_server.port), 1),
    ] {
        site.write("night.toml", format!("{line}\n{SOURCE}"));
        let outcome = site.night("--json").fails(exit_code, &[]);
        assert!(!format!("{outcome:?}").contains("hunter2"), "{outcome:?}");
    }
}
