//! Random deliveries to a source with no keys set, against what the sender meant. A history ends in the right tables,
//! or in a refusal that changed nothing, and a clean one is never refused.

use std::collections::BTreeMap;

use chrono::NaiveDate;
use fastrand::Rng;

use super::{File, Mode, Model, bytes, effort, random_file};
use crate::contract::Warehouse;
use crate::load::order::noon;
use crate::load::site::{SOURCE, Site};

/// 2024-12-27, so that the nights cross a year, and days that read as months.
const FIRST_DAY: u32 = 20_084;
const DATES: [&str; 5] = ["%Y%m%d", "%m%d%Y", "%d-%m-%Y", "D%y%j", "%d%b%y"];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Delivery {
    OnTime,
    /// There is no file tonight.
    Missing,
    /// No run takes place tonight.
    NoRun,
    TemporaryName,
    HeldOpen,
    /// These are not clean.
    Delayed,
    SameAsLast,
    /// Half is loaded, where nothing shows that more is to come.
    CutShort,
    /// A snapshot comes empty, or a set without one of its files.
    Incomplete,
}

const CLEAN: [Delivery; 7] = {
    use Delivery::*;
    [OnTime, OnTime, OnTime, Missing, NoRun, TemporaryName, HeldOpen]
};
const FAULTY: [Delivery; 5] = {
    use Delivery::*;
    [Delayed, Delayed, SameAsLast, CutShort, Incomplete]
};

struct History {
    site: Site,
    mode: Mode,
    /// Each row's value is looked up in a second source, which holds the night's number.
    looks_up: bool,
    archives: bool,
    random: Rng,
    spelling: usize,
    /// By night, the files that have been delivered, as they should be in the table.
    sent: BTreeMap<u32, File>,
    delayed: Vec<(u32, File)>,
    /// What the last run left.
    table: Vec<String>,
    log: Vec<String>,
}

/// The history has ended in a refusal.
struct Refused;

impl History {
    fn new(on: Warehouse, mode: Mode, looks_up: bool, seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let archives = random.bool() || mode == Mode::ReplaceAll;
        let deletes = "key = 'k'\ndelete_when = \"code_1 = 'D'\"";
        let (delivery, mut publish) = match mode {
            Mode::Append => ("incremental", String::new()),
            Mode::Upsert => ("incremental", deletes.to_owned()),
            Mode::Versioned => ("incremental", format!("{deletes}\nversion = 'ver'")),
            Mode::Deltas => ("incremental", format!("{deletes}\nmode = 'history'")),
            Mode::Replace => ("latest", "mode = 'replace'\nmax_delete = '100%'".to_owned()),
            Mode::ReplaceAll => ("all", "mode = 'replace'\nmax_delete = '100%'".to_owned()),
            Mode::Snapshots => ("latest", "mode = 'history'\nkey = 'k'\nmax_delete = '100%'".to_owned()),
        };
        if looks_up {
            publish += &format!("\n{}delivery = 'latest'\n", SOURCE.replace("'s'", "'d'").replace("S*", "D*"));
            publish += "[[step]]\nsql = 'UPDATE stage.s SET v = (SELECT v FROM stage.d)'";
        }
        let site =
            on.site(&format!("delivery = '{delivery}'\n{}", if archives { "archive = 'done'" } else { "" }), &publish);
        let (spelling, sent) = (random.usize(..DATES.len() + 2), BTreeMap::new());
        Self {
            site,
            mode,
            looks_up,
            archives,
            random,
            spelling,
            sent,
            delayed: Vec::new(),
            table: Vec::new(),
            log: Vec::new(),
        }
    }

    fn name(&self, night: u32) -> String {
        let date = NaiveDate::from_epoch_days((FIRST_DAY + night).cast_signed()).unwrap();
        match DATES.get(self.spelling) {
            Some(format) => format!("S.{}", date.format(format)),
            None if self.spelling == DATES.len() => format!("S{}", night + 5),
            None => format!("S.G{:04}V00", (night + 9995) % 9999 + 1),
        }
    }

    fn put(&mut self, path: &str, content: &str, tonight: u32) {
        self.log.push(format!("{path}: {content}"));
        self.site.write(path, content);
        self.site.date(path, noon((FIRST_DAY + tonight).into()));
    }

    fn deliver(&mut self, night: u32, file: File, tonight: u32) {
        let path = format!("inbox/{}", self.name(night));
        if self.mode == Mode::ReplaceAll {
            self.put(&format!("{path}.B"), &format!("99{night:03}0A"), tonight);
        }
        self.put(&path, &bytes(&file), tonight);
        self.sent.insert(night, file);
    }

    /// A history's versions without their times, which here are those of arrival.
    fn undated(rows: impl Iterator<Item = String>, is_history: bool) -> Vec<String> {
        let mut rows: Vec<Vec<String>> = rows.map(|row| row.split(',').map(str::to_owned).collect()).collect();
        rows.sort_by_key(|row| {
            (row[0].clone(), row.get(2).map(|from| (from.parse::<u32>().ok(), from.clone())), row[1].clone())
        });
        let shown = |row: &Vec<String>| {
            format!("{},{}{}", row[0], row[1], if is_history && row[3].is_empty() { " now" } else { "" })
        };
        rows.iter().map(shown).collect()
    }

    fn expected(&self) -> Vec<String> {
        let mut loaded: Vec<_> = self.sent.clone().into_iter().collect();
        for (night, file) in loaded.iter_mut().filter(|_| self.looks_up) {
            file.values_mut().for_each(|row| row.0 = *night);
        }
        let is_set = self.mode == Mode::ReplaceAll;
        let second_part = loaded.last().filter(|_| is_set).map(|(night, _)| format!("99,{night}"));
        let model = Model { mode: if is_set { Mode::Replace } else { self.mode }, loaded, waiting: BTreeMap::new() };
        Self::undated(model.table().into_iter().chain(second_part), self.mode.is_history())
    }

    fn run(&mut self, expected: &[String]) -> Result<(), Refused> {
        let outcome = self.site.night("");
        self.log.push(outcome.stderr.clone());
        let dates = if self.mode.is_history() { ", valid_from, valid_to" } else { "" };
        let rows = self.site.run(&["query", &format!("SELECT k, v{dates} FROM t"), "--to", "csv"]).ok().stdout;
        let table = Self::undated(rows.lines().skip(1).map(str::to_owned), self.mode.is_history());
        let before = std::mem::replace(&mut self.table, table);
        let story = format!("{:?}\n{}", self.mode, self.log.join("\n"));
        if outcome.code == Some(0) {
            assert_eq!(self.table, expected, "{story}");
            return Ok(());
        }
        assert_eq!((outcome.code, &self.table), (Some(1), &before), "{story}");
        assert!(outcome.stderr.contains("help: "), "{story}");
        Err(Refused)
    }

    fn file(&mut self) -> File {
        loop {
            let mut file = random_file(&mut self.random);
            file.remove(&99);
            if file.len() > 1 && file.keys().any(|key| *key >= 5) {
                return file;
            }
        }
    }

    fn night(&mut self, night: u32, delivery: Delivery) -> Result<(), Refused> {
        let (file, name, is_set) = (self.file(), self.name(night), self.mode == Mode::ReplaceAll);
        let (path, half) = (format!("inbox/{name}"), bytes(&file)[..7].to_owned());
        let is_whole_truth = is_set || self.mode.is_latest();
        if self.looks_up && delivery != Delivery::Missing {
            self.put(&format!("inbox/D.{night}"), &format!("00{night:03}0A"), night);
        }
        match delivery {
            Delivery::Missing if is_set => return Ok(()),
            Delivery::Missing => {}
            Delivery::NoRun if !is_set => {
                self.deliver(night, file, night);
                return Ok(());
            }
            Delivery::TemporaryName | Delivery::HeldOpen if !is_set && !self.looks_up => {
                let path = if delivery == Delivery::HeldOpen { path } else { format!("{path}.filepart") };
                self.put(&path, &half, night);
                let writer = (delivery == Delivery::HeldOpen).then(|| self.site.hold_open(&path));
                self.run(&self.expected())?;
                drop(writer);
                self.site.remove(&path);
                self.deliver(night, file, night);
            }
            Delivery::Delayed if !is_set && !self.looks_up => self.delayed.push((night, file)),
            Delivery::SameAsLast => self.deliver(night, self.sent.values().next_back().unwrap().clone(), night),
            Delivery::CutShort if !is_whole_truth => {
                self.deliver(night, file.clone().into_iter().take(1).collect(), night);
                self.run(&self.expected())?;
                let places =
                    [path.clone(), format!("{path}.again"), if self.archives { format!("done/{name}") } else { path }];
                let place = &places[self.random.usize(..places.len())];
                self.put(place, &bytes(&file), night);
                self.sent.insert(night, file);
            }
            Delivery::Incomplete if is_whole_truth => {
                self.put(&path, &if is_set { bytes(&file) } else { String::new() }, night);
                // Whatever came before, this is not what was meant.
                return self.run(&["a refusal".to_owned()]);
            }
            _ => self.deliver(night, file, night),
        }
        let mut random = self.random.fork();
        for (late, file) in Vec::from_iter(self.delayed.extract_if(.., |(late, _)| *late < night && random.bool())) {
            self.deliver(late, file, night);
        }
        self.run(&self.expected())
    }

    fn play(&mut self, nights: u32, is_clean: bool) -> Result<(), Refused> {
        self.night(1, Delivery::OnTime)?;
        (2..=nights).try_for_each(|night| {
            let choices: &[_] = if is_clean || self.random.u8(0..3) > 0 { &CLEAN } else { &FAULTY };
            match choices[self.random.usize(..choices.len())] {
                // Without a sequence, nothing pairs the nights of two sources.
                Delivery::NoRun if is_clean && self.looks_up => self.night(night, Delivery::OnTime),
                delivery => self.night(night, delivery),
            }
        })
    }
}

pub(super) fn clean_histories(on: Warehouse, mode: Mode) {
    let (seeds, nights) = effort(on);
    for seed in 0..seeds.div_ceil(2) {
        let mut history = History::new(on, mode, mode == Mode::Append && seed % 2 == 1, seed + 100 * mode as u64);
        assert!(history.play(nights, true).is_ok(), "seed {seed} was refused:\n{}", history.log.join("\n"));
    }
}

pub(super) fn faulty_histories(on: Warehouse, mode: Mode) {
    let (seeds, nights) = effort(on);
    let mut runs = 0;
    for seed in 0..seeds {
        let mut history =
            History::new(on, mode, mode == Mode::Append && seed % 2 == 1, seed + 5000 * (mode as u64 + 1));
        // Each run has checked its own outcome.
        let _ended_in_refusal = history.play(nights, false);
        runs += history.sent.len() as u64;
    }
    assert!(runs > 2 * seeds, "too few nights loaded to prove much");
}
