//! Keys stay private, and so do the values that they encrypt.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use super::site::{SOURCE, Site};
use crate::support::Outcome;

const KEY: &str = "[[key]]\nname = 'k'\nfile = 'k.key'\n";

pub fn write_key(site: &Site, name: &str, key: &str, mode: u32) {
    site.write(name, key);
    fs::set_permissions(site.path(name), Permissions::from_mode(mode)).unwrap();
}

/// The source has further keys, and the steps leave `stage.e` to be appended.
fn site(source: &str, steps: &[&str]) -> Site {
    let site = Site::new("", "");
    write_key(&site, "k.key", &"5a".repeat(32), 0o600);
    configure(&site, source, steps, "");
    site
}

fn configure(site: &Site, source: &str, steps: &[&str], publish: &str) {
    let steps: String = steps.iter().map(|sql| format!("[[step]]\nsql = \"{sql}\"\n")).collect();
    site.write("night.toml", format!("{KEY}{SOURCE}{source}\n{steps}[[publish]]\nfrom = 'e'\nto = 't'\n{publish}"));
}

fn query(site: &Site, sql: &str) -> Outcome {
    site.run(&["query", sql, "--pipeline", "night.toml", "--to", "csv"])
}

#[test]
fn a_column_is_hidden_in_the_steps_before_the_one_that_encrypts_a_copy_of_it() {
    let copy = "SELECT k, CAST(v AS varchar(3)) AS copy INTO #c FROM stage.s";
    let encrypt = "SELECT k, keyed_hash(trim(copy), 'k') AS v INTO stage.e FROM #c";
    for failing in ["SELECT CAST(v AS tinyint) FROM stage.s", "ALTER TABLE #c ADD UNIQUE (copy)"] {
        let site = site("", &[copy, failing, encrypt]);
        site.send("S1", &[(1, 777), (2, 777)]);
        assert!(!site.night("").fails(1, &["<sensitive>"]).stderr.contains("777"));
    }
    let site = site("", &[copy, "ALTER TABLE #c ADD UNIQUE (k)", encrypt]);
    site.send("S1", &[(42, 777), (42, 777)]);
    site.night("").fails(1, &["k = 42"]);
}

#[test]
fn the_decoder_hides_a_field_that_a_step_encrypts() {
    let step = "SELECT k, encrypt(amount, 'k') AS v INTO stage.e FROM stage.s";
    let shows_bytes = |text: &str| text.contains("7x7") || text.replace(' ', "").contains("377837");
    let site = site("rename = { v = 'amount' }", &[step]);
    site.write("inbox/S1", "011110A027x70A");
    assert!(!shows_bytes(&site.night("").fails(1, &["V (sensitive)"]).stderr));

    configure(&site, "rename = { v = 'amount' }\non_error = 'reject'", &[step], "");
    let outcome = site.night("--json").ok();
    let reasons = site.list("rejects").into_iter().find(|name| name.ends_with(".reasons")).unwrap();
    let reasons = String::from_utf8(site.read(&format!("rejects/{reasons}"))).unwrap();
    assert!(
        reasons.contains("V (sensitive)")
            && ![reasons, outcome.stdout, outcome.stderr].iter().any(|it| shows_bytes(it))
    );

    let files = "read_mainframe('inbox/S1', 'row.cpy', encoding = 'ascii')";
    assert!(shows_bytes(&query(&site, &format!("SELECT v FROM {files}")).fails(1, &[]).stderr));
    assert!(!shows_bytes(
        &query(&site, &format!("SELECT encrypt(v, 'k') FROM {files}")).fails(1, &["V (sensitive)"]).stderr
    ));
}

#[test]
fn a_key_file_that_others_can_read_is_refused() {
    let site = Site::new("", "");
    site.write("night.toml", KEY);
    let encrypt = || query(&site, "SELECT encrypt('a', 'k')");
    for mode in [0o644, 0o640, 0o604] {
        write_key(&site, "k.key", &"5a".repeat(32), mode);
        encrypt().fails(2, &["k.key is open to other users", "chmod 600 k.key", "allow_readable"]);
    }
    site.write("night.toml", format!("{KEY}allow_readable = true"));
    encrypt().ok();

    write_key(&site, "k.key", &"5a".repeat(32), 0o400);
    write_key(&site, "old.key", &"11".repeat(32), 0o644);
    site.write("night.toml", format!("{KEY}previous = [{{ file = 'old.key' }}]"));
    encrypt().fails(2, &["chmod 600 old.key"]);
}

#[test]
fn stored_ciphertexts_are_not_compared_with_those_that_could_not_match() {
    let step = |value: &str| {
        format!("SELECT k, encrypt_deterministic({value}, 'k') AS v, keyed_hash(v, 'k') AS h INTO stage.e FROM stage.s")
    };
    let site = site("", &[&step("v")]);
    site.send("S1", &[(1, 10)]);
    site.night("").ok();
    let count = |condition: &str| query(&site, &format!("SELECT count(*) AS n FROM t WHERE {condition}"));
    assert_eq!(count("v = encrypt_deterministic(10, 'k')").ok().stdout, "n\n1\n");
    count("v = keyed_hash(10, 'k')").fails(1, &["keyed_hash() never equals"]);
    site.run(&["query", "SELECT k FROM t WHERE v = h"]).fails(1, &["keyed_hash() never equals"]);
    count("v = encrypt_deterministic(10.0, 'k')").fails(1, &["of scale 0 and of scale 1"]);

    configure(&site, "", &[&step("v * 1.0")], "");
    site.send("S2", &[(2, 10)]);
    site.night("").fails(1, &["dbo.t.v", "of scale 0 and of scale 1", "CAST"]);
}

#[test]
fn a_column_that_is_published_beside_its_ciphertext_stays_hidden() {
    let site = site("", &["SELECT v, encrypt(v, 'k') AS sealed INTO stage.e FROM stage.s"]);
    site.send("S1", &[(1, 777)]);
    site.night("").ok();
    let outcome = site.run(&["query", "SELECT CAST(v AS tinyint) FROM t"]).fails(1, &["<sensitive>"]);
    assert!(!outcome.stderr.contains("777"));
}
