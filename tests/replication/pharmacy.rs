//! A night that loads prescriptions, each of which belongs to a user, and a reader for its zips that is not ours.

use std::collections::BTreeMap;
use std::ops::Deref;

use serde_json::Value;

use crate::load::site::Site;
use crate::support::{Outcome, python, repository};

pub const LOAD: &str = "
[[source]]
table = 'prescriptions'
files = 'inbox/RX.*'
copybook = 'rx.cpy'
encoding = 'ascii'
delivery = 'latest'
[[publish]]
from = 'stage.prescriptions'
to = 'dbo.prescriptions'
mode = 'replace'
max_delete = '100%'
";
pub const SNAPSHOT: &str = "
[[replication.snapshot]]
publication = 'Prescriptions'
to = 'outbox'
tables = ['dbo.prescriptions']
partition_by = 'user_create'
";
pub const FOLDER: &str = "outbox/Prescriptions";
pub const ROWS: [(u32, &str, u32); 3] = [(1, "FRED", 10), (2, "ONPNT", 20), (3, "FRED", 30)];

pub struct Pharmacy(pub Site);

impl Deref for Pharmacy {
    type Target = Site;

    fn deref(&self) -> &Site {
        &self.0
    }
}

impl Pharmacy {
    pub fn new(pipeline: &str) -> Self {
        let site = Site::new("", "");
        site.write("rx.cpy", "01 RX.\n 05 ID PIC 9(5).\n 05 USER-CREATE PIC X(16).\n 05 DOSE PIC 999.\n");
        site.write("night.toml", pipeline);
        Self(site)
    }

    /// Sends the next night's file: each prescription's id, user and dose.
    pub fn deliver(&self, rows: &[(u32, &str, u32)]) {
        let records: String = rows.iter().map(|(id, user, dose)| format!("{id:05}{user:16}{dose:03}")).collect();
        self.write(&format!("inbox/RX.{}", self.list("inbox").len() + 1), records);
    }

    pub fn snapshots(&self, flags: &str) -> Outcome {
        self.nybble(&format!("replication snapshots night.toml {flags}"))
    }

    /// By file name: the manifest, and the sorted rows of each Parquet file. Python has checked the checksums.
    pub fn zips(&self) -> BTreeMap<String, Value> {
        let script = repository().join("tests/replication/read_zips.py");
        let outcome = Outcome::from(python().arg(script).arg(self.path(FOLDER)).output().unwrap());
        serde_json::from_value(outcome.ok().json()).unwrap()
    }

    /// Each zip's name and prescriptions: `FRED.zip 1,FRED,10 3,FRED,30; ONPNT.zip 2,ONPNT,20`.
    pub fn contents(&self) -> String {
        let show =
            |(name, zip): (String, Value)| format!("{name} {}", zip["dbo.prescriptions.parquet"].as_str().unwrap());
        self.zips().into_iter().map(show).collect::<Vec<_>>().join("; ")
    }
}

/// What a report, of `run` or of `replication snapshots`, says of each partition: `FRED fresh kept, ...`.
#[track_caller]
pub fn fates(outcome: &Outcome) -> String {
    let report = outcome.json();
    let lines = report.get("replication").unwrap_or(&report)["snapshots"][0]["partitions"].as_array().unwrap();
    let fate = |line: &Value| ["partition", "state", "action"].map(|key| line[key].as_str().unwrap()).join(" ");
    lines.iter().map(fate).collect::<Vec<_>>().join(", ")
}
