//! One file, read by `decode`, `load`, `run` and `read_mainframe`, which must all agree.

use std::fs::File;
use std::time::{Duration, SystemTime};

use crate::support::{Outcome, Scratch};

pub(super) fn ebcdic(text: &str) -> Vec<u8> {
    text.chars().map(|c| nybble_codecs::cp037_byte(c).unwrap()).collect()
}

pub(super) fn packed(value: u64, bytes: usize) -> Vec<u8> {
    crate::support::hex(&format!("{value:0digits$}C", digits = 2 * bytes - 1))
}

/// Options as flags, as a source's keys, and as arguments of `read_mainframe`.
#[derive(Clone, Copy, Default)]
pub(super) struct Options<'a>(pub(super) &'a str, pub(super) &'a str, pub(super) &'a str);

pub(super) struct Ways<'a> {
    pub(super) scratch: Scratch,
    given: Options<'a>,
}

impl<'a> Ways<'a> {
    pub(super) fn new(copybook: &str, data: &[u8]) -> Self {
        let scratch = Scratch::new();
        scratch.write("r.cpy", copybook);
        scratch.write("DATA", data);
        let file = File::options().write(true).open(scratch.path("DATA")).unwrap();
        file.set_modified(SystemTime::now() - Duration::from_secs(3600)).unwrap();
        Self { scratch, given: Options::default() }
    }

    pub(super) fn with(self, given: Options<'a>) -> Self {
        Self { given, ..self }
    }

    fn read(&self, more: Options<'_>) -> [Outcome; 4] {
        let (scratch, given) = (&self.scratch, self.given);
        let flags = format!("DATA --copybook r.cpy {} {}", given.0, more.0);
        let source = format!("[[source]]\ntable = 't'\nfiles = 'DATA'\ncopybook = 'r.cpy'\n{}\n{}", given.1, more.1);
        scratch
            .write("night.toml", format!("warehouse = 'ran'\n{source}\n[[publish]]\nfrom = 'stage.t'\nto = 'dbo.t'\n"));
        let arguments = ["'DATA', 'r.cpy'", given.2, more.2].into_iter().filter(|argument| !argument.is_empty());
        let select = format!("SELECT * FROM read_mainframe({})", arguments.collect::<Vec<_>>().join(", "));
        [
            scratch.nybble(&format!("decode {flags}")),
            scratch.nybble(&format!("load {flags} --table t --warehouse loaded")),
            scratch.nybble("run night.toml"),
            scratch.run(&["query", &select]),
        ]
    }

    /// Every way stops with `phrases`, and offers `remedy` in its own spelling.
    #[track_caller]
    pub(super) fn stops(&self, phrases: &[&str], remedy: Options<'_>) -> &Self {
        for (outcome, spelled) in
            self.read(Options::default()).into_iter().zip([remedy.0, remedy.0, remedy.1, remedy.2])
        {
            outcome.fails(1, phrases).says(&[spelled]);
        }
        self
    }

    /// With `more`, every way gives `count` rows. Returns those of `decode`, as CSV with `|` between lines.
    #[track_caller]
    pub(super) fn gives(&self, more: Options<'_>, count: usize) -> String {
        let [decoded, _, _, queried] = self.read(more).map(|outcome| outcome.ok().stdout);
        assert_eq!([decoded.lines().count(), queried.lines().count()], [count + 1; 2]);
        for warehouse in ["loaded", "ran"] {
            let counted = self.scratch.run(&["query", "SELECT count(*) AS n FROM dbo.t", "--warehouse", warehouse]);
            assert_eq!(counted.ok().stdout, format!("n\n{count}\n"));
            std::fs::remove_dir_all(self.scratch.path(warehouse)).unwrap();
        }
        decoded.trim_end().replace('\n', "|")
    }
}
