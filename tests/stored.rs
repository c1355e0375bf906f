//! What release 0.1.0 stored, opened by this build. Never make a fixture again: add one for each new format.
//!
//! All but the widened warehouse hold the first day of the example night. Those for jobs and for a server also hold 70
//! runs of [`JOB`], which is enough for the oldest to have moved to the history table.

use std::process::Command;

use crate::load::duckdb::duckdb;
use crate::load::example::holds_both_days;
use crate::storage::restore::restore_catalog;
use crate::support::servers::Postgres;
use crate::support::{Scratch, repository};

const JOB: &str = r#"
[[job]]
name = "amounts"
query = "SELECT sale_id, region, amount FROM dbo.sales"
key = "sale_id"
incremental = "sale_id"
overlap = 0
"#;

/// The example's files, with the pipeline that the release had for them.
fn example(scratch: Scratch) -> Scratch {
    let scratch = crate::load::example::example(scratch);
    scratch.write("night.toml", std::fs::read(repository().join("fixtures/night-format-1.toml")).unwrap());
    scratch
}

fn unpacked(fixture: &str) -> Scratch {
    unpacked_into(example(Scratch::new()), fixture)
}

fn unpacked_into(scratch: Scratch, fixture: &str) -> Scratch {
    let stored = repository().join("fixtures").join(fixture);
    assert!(Command::new("tar").arg("xzf").arg(stored).current_dir(scratch.path(".")).status().unwrap().success());
    scratch
}

fn the_night_carries_on(scratch: &Scratch) -> serde_json::Value {
    let history = scratch.nybble("history --json --limit 1000").ok().json();
    assert_eq!(history["runs"][0]["tables"][1]["inserted"], 250);
    assert_eq!(scratch.nybble("history --file SALES.20260301 --json").ok().json()["files"][0]["rows"]["sales"], 250);
    let report = scratch.nybble("run night.toml --json").ok().json();
    let loaded = report["files"].as_array().unwrap().iter().filter(|file| file["status"] == "new");
    assert_eq!(loaded.map(|file| &file["name"]).collect::<Vec<_>>(), ["SALES.20260302"]);
    holds_both_days(scratch);
    report
}

fn the_job_carries_on(scratch: &Scratch, warehouse: &str) {
    // The second night deletes sales, which that release's job kept. The changelog gives this key for it.
    scratch.write("night.toml", [&scratch.read("night.toml"), JOB.as_bytes(), b"deletes = \"keep\"\n"].concat());
    let history = scratch.nybble(&format!("jobs history night.toml --json --limit 1000 --warehouse {warehouse}"));
    let history = history.ok().json();
    let numbers: Vec<_> = history["runs"].as_array().unwrap().iter().map(|run| run["number"].as_u64()).collect();
    assert_eq!(numbers, (1..=70).map(Some).collect::<Vec<_>>());
    assert_eq!((&history["tables"][0]["status"], &history["tables"][0]["rows"]), (&"fresh".into(), &250.into()));

    let job = &the_night_carries_on(scratch)["jobs"][0];
    assert_eq!((&job["number"], &job["incremental"], &job["inserted"]), (&71.into(), &true.into(), &250.into()));
}

#[test]
fn a_warehouse_in_format_1_carries_on() {
    let scratch = unpacked("warehouse-format-1.tar.gz");
    assert_eq!(the_night_carries_on(&scratch)["run"], 2);
    scratch.nybble("maintain night.toml --keep 0s --grace 0s").ok();
    holds_both_days(&scratch);
}

#[test]
fn the_files_of_format_1_get_checksums_from_the_next_writer() {
    let scratch = unpacked("warehouse-format-1.tar.gz");
    let file = std::fs::read_dir(scratch.path("warehouse/data/main/sales")).unwrap().next().unwrap().unwrap().path();
    scratch.nybble("run night.toml").ok();
    scratch.nybble("maintain --verify").ok();
    let mut bytes = std::fs::read(&file).unwrap();
    bytes[100] ^= 1;
    std::fs::write(&file, bytes).unwrap();
    scratch.run(&["query", "SELECT * FROM sales"]).fails(1, &["is damaged"]);
}

/// Its table `rates` had 12.50, 1.00 and 50.00 in two decimal places, and then 2.0000 and 7.0000 in four.
#[test]
fn a_scale_that_widened_in_format_1_is_rewritten_for_duckdb_by_the_next_writer() {
    for line in ["maintain", "run night.toml"] {
        let scratch = unpacked("warehouse-format-1-widened.tar.gz");
        scratch.nybble(line).ok();
        assert_eq!(duckdb(&scratch, "SELECT rate FROM rates WHERE rate < 12.504 ORDER BY 1"), "2.0000 7.0000 12.5000");
        scratch.nybble("maintain --verify").ok();
    }
}

#[test]
fn a_catalog_of_format_1_that_is_restored_costs_no_file() {
    // With no log of commits, as if the earlier release had loaded the later night too.
    for has_log in [true, false] {
        let scratch = unpacked("warehouse-format-1.tar.gz");
        scratch.nybble("run night.toml").ok();
        restore_catalog(&scratch, &unpacked("warehouse-format-1.tar.gz"));
        if !has_log {
            std::fs::remove_file(scratch.path("warehouse/commits.jsonl")).unwrap();
        }
        scratch.nybble("maintain").fails(1, &["catalog.sqlite is older"]);
    }
}

#[test]
fn a_job_of_format_1_answers_until_its_table_is_written() {
    let scratch = unpacked("jobs-format-1.tar.gz");
    let night = scratch.read("night.toml");
    scratch.write("jobs.toml", [&night, JOB.as_bytes()].concat());
    let ask =
        || scratch.run(&["query", "SELECT sale_id, region, amount FROM dbo.sales", "--pipeline", "jobs.toml"]).ok();
    ask().says(&["answered from"]);
    scratch.nybble("run night.toml").ok();
    ask().says(&["the table of the job amounts is not used"]);
}

#[test]
fn jobs_in_format_1_carry_on() {
    the_job_carries_on(&unpacked("jobs-format-1.tar.gz"), "warehouse");
}

#[test]
fn a_servers_ledger_in_format_1_carries_on() {
    let (database, dump) = (Postgres::shared().database(), repository().join("fixtures/postgres-format-1.sql"));
    database.sql(&std::fs::read_to_string(dump).unwrap());
    the_job_carries_on(&example(Scratch::publishing_to(&database.url())), &database.url());
}

/// The scratch folder of `undo-format-1.tar.gz`, and a server that has had the same runs and `scripts-format-1.sql`.
fn server_with_undo_and_scripts() -> Scratch {
    let (database, dump) = (Postgres::shared().database(), repository().join("fixtures/postgres-undo-format-1.sql"));
    database.sql(&std::fs::read_to_string(dump).unwrap());
    unpacked_into(Scratch::publishing_to(&database.url()).keeping(database), "undo-format-1.tar.gz")
}

/// They hold what `fixtures/scripts-format-1.sql` makes.
#[test]
fn what_scripts_defined_in_format_1_carries_on() {
    scripts_carry_on(&unpacked("scripts-format-1.tar.gz"));
    scripts_carry_on(&server_with_undo_and_scripts());
}

fn scripts_carry_on(scratch: &Scratch) {
    let exec = |sql| scratch.run(&["exec", sql, "--to", "csv"]);
    let found = exec("EXEC Shop.dw.Sell 'ANN', 3 SELECT * FROM dw.Totals").ok();
    assert_eq!(found.stdout, "Name,Sales,LastId,LastTicket,Third\nann,2,2,105,2.3333\n");
    exec("EXEC dw.Sell 'ann', -1").fails(1, &["ck_amount"]);
    exec("EXEC dw.Sell 'bob', 1").fails(1, &["FOREIGN KEY"]);
    exec("INSERT dw.Owners VALUES ('cy', 1)").fails(1, &["one_main"]);
    assert_eq!(exec("DELETE dw.Owners SELECT count(*) AS n FROM dw.Sales").ok().stdout, "n\n0\n");
}

#[test]
fn a_warehouse_of_format_1_is_undone_and_corrected_from_its_next_run_on() {
    let (database, dump) = (Postgres::shared().database(), repository().join("fixtures/postgres-format-1.sql"));
    database.sql(&std::fs::read_to_string(dump).unwrap());
    for scratch in [unpacked("warehouse-format-1.tar.gz"), example(Scratch::publishing_to(&database.url()))] {
        let sales =
            || scratch.run(&["query", "SELECT sale_id, amount FROM sales ORDER BY 1", "--to", "csv"]).ok().stdout;
        let first_day = sales();
        scratch.nybble("undo night.toml --yes --run 1").fails(1, &["a release without undo"]);
        scratch.nybble("run night.toml").ok();
        scratch.nybble("run night.toml --reload inbox/SALES.20260302").ok().says(&["goes back"]);
        holds_both_days(&scratch);
        scratch.nybble("undo night.toml --yes --run 2").ok();
        assert_eq!(sales(), first_day);
    }
}

/// It holds its pipeline and three files. Run 1 loaded people 1 to 3, a run failed, run 2 moved person 1 and added 4, run 3
/// added 5, run 4 undid run 3, and run 5 erased person 2.
#[test]
fn undone_runs_erasures_and_surrogates_of_format_1_carry_on() {
    people_carry_on(&unpacked("undo-format-1.tar.gz"));
    people_carry_on(&server_with_undo_and_scripts());
}

fn people_carry_on(scratch: &Scratch) {
    let ask = |sql| scratch.run(&["query", sql, "--to", "csv"]).ok().stdout;
    let people = || ask("SELECT person_key, id, city FROM people ORDER BY 1");
    assert_eq!(
        ask("SELECT run, outcome, undone_by FROM nybble.runs WHERE undone_by = 4 OR run IS NULL ORDER BY started"),
        "run,outcome,undone_by\n,failed,\n3,published,4\n"
    );
    scratch.nybble("run people.toml").ok().says(&["run 4 took it back"]);
    scratch.nybble("undo people.toml --yes --run 2").ok();
    assert_eq!(people(), "person_key,id,city\n1,1,Oslo\n3,3,Bern\n");
    scratch.nybble("run people.toml --reload inbox/people.20260302.csv").ok();
    scratch.nybble("run people.toml --rebuild dbo.people").ok();
    assert_eq!(people(), "person_key,id,city\n1,1,Riga\n3,3,Bern\n6,4,Lima\n");
}
