//! `-v` and `--log-format`.

use serde_json::Value;

use super::site::Site;

#[test]
fn the_log_is_there_only_when_asked_for_and_has_each_table_and_file() {
    let site = Site::new("", "");
    site.send("S1", &[(1, 10)]);
    assert_eq!(site.night("--json").ok().stderr, "");
    site.send("S2", &[(2, 20), (3, 30)]);
    let log = site.night("--json --log-format json").ok().stderr;
    let events: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let written = events.iter().find(|event| event["message"] == "table written").unwrap();
    assert_eq!((&written["table"], &written["inserted"]), (&"dbo.t".into(), &2.into()));
    assert!(!log.contains("S2"));
    site.night("--json -vv").ok().says(&["file judged", "file=\"S2\"", "run ended"]);
}
