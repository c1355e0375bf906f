//! A scratch folder with an inbox, a copybook and a pipeline file, and faults to inject into a run.

use std::fs;
use std::io::Read;
use std::ops::Deref;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use crate::support::{Outcome, Scratch, repository};

/// Seven ASCII bytes: `0110012` is key 1 with the value 100, version 1 and code 2.
pub const COPYBOOK: &str = "01 ROW.\n 05 K PIC 99.\n 05 V PIC 999.\n 05 VER PIC 9.\n 05 CODE-1 PIC X.\n";
pub const SOURCE: &str = "[[source]]\ntable = 's'\nfiles = 'inbox/S*'\ncopybook = 'row.cpy'\nencoding = 'ascii'\n";
pub const PUBLISH: &str = "[[publish]]\nfrom = 'stage.s'\nto = 'dbo.t'\n";

pub struct Site(Scratch);

impl Deref for Site {
    type Target = Scratch;

    fn deref(&self) -> &Scratch {
        &self.0
    }
}

pub struct Holder(Child);

impl Drop for Holder {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

/// Records from pairs of key and value.
pub fn records(rows: &[(u32, u32)]) -> String {
    rows.iter().map(|(key, value)| format!("{key:02}{value:03}0A")).collect()
}

pub fn finish(run: Child) -> Outcome {
    run.wait_with_output().unwrap().into()
}

impl Site {
    /// A pipeline from `inbox/S*` to `t`, with further keys for its source and its publish.
    pub fn new(source: &str, publish: &str) -> Self {
        Self::in_folder(Scratch::new(), source, publish)
    }

    pub fn in_folder(scratch: Scratch, source: &str, publish: &str) -> Self {
        let site = Self(scratch);
        fs::create_dir(site.path("inbox")).unwrap();
        site.write("row.cpy", COPYBOOK);
        site.configure(source, publish);
        site
    }

    pub fn configure(&self, source: &str, publish: &str) {
        self.write("night.toml", format!("{SOURCE}{source}\n{PUBLISH}{publish}\n"));
    }

    pub fn send(&self, name: &str, rows: &[(u32, u32)]) {
        self.write(&format!("inbox/{name}"), records(rows));
    }

    /// Starts a process that holds a file open for writing until it is dropped. A handle of this process would not do:
    /// the children of other tests have it too, from their fork to their exec.
    pub fn hold_open(&self, name: &str) -> Holder {
        let mut shell = Command::new("sh");
        shell.args(["-c", "exec 3>>\"$0\"; echo; read -r line"]).arg(self.path(name));
        let mut child = shell.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        child.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
        Holder(child)
    }

    pub fn remove(&self, name: &str) {
        fs::remove_file(self.path(name)).unwrap();
    }

    pub fn night(&self, flags: &str) -> Outcome {
        self.nybble(&format!("run night.toml {flags}"))
    }

    /// Starts a night with `--json`, for [`finish`] to wait for.
    pub fn start_night(&self) -> Child {
        self.command(&["run", "night.toml", "--json"]).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }

    /// The rows of a query, in order, with a space between them.
    #[track_caller]
    pub fn query(&self, sql: &str) -> String {
        self.run(&["query", sql, "--to", "csv"]).ok().stdout.lines().skip(1).collect::<Vec<_>>().join(" ")
    }

    #[track_caller]
    pub fn table(&self) -> String {
        self.query("SELECT k, v FROM t ORDER BY k, v")
    }

    /// The names in a folder, in order. One that is not there is empty.
    pub fn list(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(folder)).into_iter().flatten();
        let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// Runs a command line with one of the faults in `faults.c`, from its call number `at`.
    pub fn with_fault(&self, line: &str, fault: &str, at: u32) -> Outcome {
        let mut command = self.command(&line.split_whitespace().collect::<Vec<_>>());
        command.env("LD_PRELOAD", &*FAULTS).env("FAULT", fault).env("FAULT_AT", at.to_string());
        command.output().unwrap().into()
    }

    pub fn copy(&self) -> Self {
        let copy = Self(Scratch::new());
        assert!(Command::new("cp").arg("-a").arg(self.path(".")).arg(copy.path(".")).status().unwrap().success());
        copy
    }
}

static FAULTS: LazyLock<PathBuf> = LazyLock::new(|| {
    let library = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("faults.so");
    let source = repository().join("tests/load/faults.c");
    let compiled =
        Command::new("cc").args(["-shared", "-fPIC", "-Wall", "-o"]).arg(&library).arg(source).arg("-ldl").status();
    assert!(compiled.unwrap().success());
    library
});
