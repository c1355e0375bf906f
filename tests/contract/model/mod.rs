//! Random nights through the real binary, against a model that knows only which files count, and in what order.

mod defaults;

use std::collections::BTreeMap;

use fastrand::Rng;

use super::Warehouse;
use crate::load::site::Site;

/// The seeds for each mode, and the nights for each seed. A server's nights cost more.
fn effort(on: Warehouse) -> (u64, u32) {
    let (seeds, nights) = if on == Warehouse::Embedded { (4, 12) } else { (2, 8) };
    (std::env::var("NYBBLE_TEST_SEEDS").map_or(seeds, |seeds| seeds.parse().unwrap()), nights)
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Mode {
    Append,
    Upsert,
    Versioned,
    Replace,
    ReplaceAll,
    Deltas,
    Snapshots,
}

impl Mode {
    fn site(self, on: Warehouse, archives: bool) -> Site {
        let (source, publish) = match self {
            Self::Append => ("on_late = 'allow'", ""),
            Self::Upsert => ("", "key = 'k'\ndelete_when = \"code_1 = 'D'\""),
            Self::Versioned => ("on_late = 'allow'", "key = 'k'\ndelete_when = \"code_1 = 'D'\"\nversion = 'ver'"),
            Self::Replace => ("delivery = 'latest'", "mode = 'replace'\nmax_delete = '100%'"),
            Self::ReplaceAll => ("delivery = 'all'\non_gap = 'allow'", "mode = 'replace'\nmax_delete = '100%'"),
            Self::Deltas => ("", "mode = 'history'\nkey = 'k'\ndelete_when = \"code_1 = 'D'\""),
            Self::Snapshots => ("delivery = 'latest'", "mode = 'history'\nkey = 'k'\nmax_delete = '100%'"),
        };
        let archive = if archives && self != Self::ReplaceAll { "archive = 'done'" } else { "" };
        let shared = "sequence = 'number'\nready = { marker = '.ok' }\non_resend = 'supersede'";
        let may_be_empty = if source.contains("delivery") { "max_shrink = '100%'" } else { "" };
        on.site(&format!("{shared}\n{source}\n{archive}\n{may_be_empty}"), publish)
    }

    fn is_history(self) -> bool {
        matches!(self, Self::Deltas | Self::Snapshots)
    }

    fn is_latest(self) -> bool {
        matches!(self, Self::Replace | Self::Snapshots)
    }
}

/// For each key: its value, its version, and whether it is a delete.
type File = BTreeMap<u32, (u32, u32, bool)>;

fn random_file(random: &mut Rng) -> File {
    let rows = if random.u8(0..8) == 0 { 0 } else { random.usize(1..5) };
    let mut file: File =
        (0..rows).map(|_| (random.u32(0..5), (random.u32(0..2), random.u32(0..2), random.u8(0..5) == 0))).collect();
    // One row that no other file has, so that duplicates come only on purpose.
    file.extend((rows > 0).then(|| (random.u32(5..100), (random.u32(0..1000), 0, false))));
    file
}

fn bytes(file: &File) -> String {
    let record = |(key, (value, version, deletes)): (_, &(_, _, bool))| {
        format!("{key:02}{value:03}{version}{}", if *deletes { 'D' } else { 'A' })
    };
    file.iter().map(record).collect()
}

fn deliver(site: &Site, name: &str, file: &File) {
    site.write(&format!("inbox/{name}"), bytes(file));
    site.write(&format!("inbox/{name}.ok"), "");
}

#[derive(Debug, PartialEq)]
enum Refusal {
    Gap,
    Late(u32),
}

#[derive(Clone)]
struct Model {
    mode: Mode,
    /// The files that count, each with its number, in the order of loading.
    loaded: Vec<(u32, File)>,
    /// Files in the inbox that no run has dealt with, and whether each is whole.
    waiting: BTreeMap<u32, (File, bool)>,
}

impl Model {
    fn after_run(&self, allow_gap: bool) -> Result<Self, Refusal> {
        let (mut next, mode) = (self.clone(), self.mode);
        if mode == Mode::ReplaceAll && self.waiting.values().any(|(_, is_whole)| !is_whole) {
            return Ok(next);
        }
        for (&number, (file, _)) in self.waiting.iter().take_while(|(_, (_, is_whole))| *is_whole) {
            next.waiting.remove(&number);
            let highest = next.loaded.iter().map(|(number, _)| *number).max().unwrap_or_default();
            if number > highest + 1 && !allow_gap && mode != Mode::ReplaceAll {
                return Err(Refusal::Gap);
            }
            match mode {
                Mode::Upsert | Mode::Deltas if number < highest => return Err(Refusal::Late(number)),
                _ if number < highest && mode.is_latest() => continue,
                Mode::Upsert | Mode::Versioned => {}
                _ => next.loaded.retain(|(other, _)| *other != number),
            }
            next.loaded.push((number, file.clone()));
        }
        Ok(next)
    }

    fn table(&self) -> Vec<String> {
        let skipped = if self.mode == Mode::Replace { self.loaded.len() - 1 } else { 0 };
        let (mut rows, mut open, mut versions) = (Vec::new(), BTreeMap::new(), BTreeMap::new());
        for (number, file) in &self.loaded[skipped..] {
            if matches!(self.mode, Mode::Append | Mode::Replace | Mode::ReplaceAll) {
                rows.extend(file.iter().map(|(key, row)| format!("{key},{}", row.0)));
                continue;
            }
            for key in (0..100).filter(|key| file.contains_key(key) || self.mode == Mode::Snapshots) {
                let version = file.get(&key).filter(|_| self.mode == Mode::Versioned).map(|row| row.1);
                let row = file.get(&key).filter(|row| !row.2 || self.mode == Mode::Snapshots);
                if version < versions.get(&key).copied().flatten() {
                    continue;
                }
                versions.insert(key, version);
                if open.get(&key).map(|(row, _)| *row) != row {
                    let closed = open.remove(&key).filter(|_| self.mode.is_history());
                    rows.extend(
                        closed.map(|(row, from): (&(u32, u32, bool), _)| format!("{key},{},{from},{number}", row.0)),
                    );
                    open.extend(row.map(|row| (key, (row, number))));
                }
            }
        }
        let since = |from| if self.mode.is_history() { format!(",{from},") } else { String::new() };
        rows.extend(open.iter().map(|(key, (row, from))| format!("{key},{}{}", row.0, since(from))));
        rows.sort();
        rows
    }
}

fn table(site: &Site, mode: Mode) -> Vec<String> {
    let dates = if mode.is_history() { ", valid_from, valid_to" } else { "" };
    let mut rows: Vec<_> =
        site.query(&format!("SELECT k, v{dates} FROM t")).split_whitespace().map(str::to_owned).collect();
    rows.sort();
    rows
}

/// The mainframe and the network between it and the inbox.
struct Sender {
    random: Rng,
    last: u32,
    delayed: Vec<(u32, File)>,
}

impl Sender {
    fn night(&mut self, site: &Site, model: &mut Model) {
        let random = &mut self.random;
        for (number, (file, is_whole)) in model.waiting.iter_mut().filter(|(_, (_, is_whole))| !is_whole) {
            deliver(site, &format!("S{number}"), file);
            *is_whole = true;
        }
        let is_calm = model.waiting.is_empty();
        let any_loaded = matches!(model.mode, Mode::Append | Mode::Versioned | Mode::ReplaceAll);
        let earlier = if any_loaded { random.choice(&model.loaded) } else { model.loaded.last() }.unwrap().0;
        let current = &model.loaded.iter().rfind(|(number, _)| *number == earlier).unwrap().1;
        let mut arrivals: Vec<_> = self.delayed.extract_if(.., |_| random.bool()).collect();
        match random.u8(0..6) {
            // A duplicate of a part of a full snapshot would outlive that part's correction.
            0 if is_calm && model.mode != Mode::ReplaceAll => {
                deliver(site, &format!("S{earlier}.twin"), current);
                return self.delayed.extend(arrivals);
            }
            1 if is_calm => {
                let resent = random_file(random);
                deliver(site, &format!("S{earlier}"), &resent);
                model.waiting.insert(earlier, (resent, true));
                return self.delayed.extend(arrivals);
            }
            _ => {}
        }
        for _ in 0..random.u8(0..4) {
            self.last += 1;
            match (random.u8(0..10), random_file(random)) {
                (0, _missing) => {}
                (1, file) => self.delayed.push((self.last, file)),
                (_, file) => arrivals.push((self.last, file)),
            }
        }
        for (number, file) in arrivals {
            let is_whole = random.u8(0..6) > 0;
            match is_whole {
                true => deliver(site, &format!("S{number}"), &file),
                false => site.write(&format!("inbox/S{number}"), &bytes(&file)[..random.usize(..=bytes(&file).len())]),
            }
            model.waiting.insert(number, (file, is_whole));
        }
    }
}

/// Returns how many nights were refused.
fn play(on: Warehouse, mode: Mode, seed: u64) -> u32 {
    let (mut random, mut refused) = (Rng::with_seed(seed), 0);
    let (site, first) = (mode.site(on, seed % 2 == 1), File::from([(0, (999, 0, false))]));
    deliver(&site, "S1", &first);
    site.night("").ok();
    let mut model = Model { mode, loaded: vec![(1, first)], waiting: BTreeMap::new() };
    let mut sender = Sender { random: random.fork(), last: 1, delayed: Vec::new() };
    for night in 1..=effort(on).1 {
        sender.night(&site, &mut model);
        let allow_gap = random.bool();
        let line = format!("run night.toml {}", if allow_gap { "--allow-gap" } else { "" });
        let expected = model.after_run(allow_gap);
        let (before, after) = (model.table(), expected.as_ref().unwrap_or(&model).table());
        let place = format!("{mode:?}, seed {seed}, night {night}, waiting {:?}", model.waiting);

        if random.u8(0..4) == 0 {
            site.with_fault(&line, "kill", random.u32(1..70));
            assert!([&before, &after].contains(&&table(&site, mode)), "a crash left half a night: {place}");
        }
        let outcomes = std::thread::scope(|scope| {
            let runs: Vec<_> = (0..1 + random.u8(0..5) / 4).map(|_| scope.spawn(|| site.nybble(&line))).collect();
            runs.into_iter().map(|run| run.join().unwrap()).collect::<Vec<_>>()
        });
        for outcome in &outcomes {
            let (code, words) = match expected {
                Ok(_) => (0, ""),
                Err(Refusal::Gap) => (1, "gap"),
                Err(Refusal::Late(_)) => (1, "late"),
            };
            assert!(outcome.code == Some(code) && outcome.stderr.contains(words), "{place}\n{}", outcome.stderr);
        }
        assert_eq!(table(&site, mode), after, "{place}\n{}", outcomes[0].stderr);
        refused += u32::from(expected.is_err());
        match expected {
            Ok(next) => model = next,
            Err(Refusal::Gap) => {}
            Err(Refusal::Late(number)) => {
                site.remove(&format!("inbox/S{number}"));
                model.waiting.remove(&number);
            }
        }
        if random.u8(0..8) == 0 {
            site.nybble("maintain --keep 0s --grace 0s").ok();
        }
    }
    refused
}

fn random_nights(on: Warehouse, mode: Mode) {
    let (seeds, nights) = effort(on);
    let refused: u32 = (0..seeds).map(|seed| play(on, mode, seed + 1000 * mode as u64)).sum();
    assert!(u64::from(refused) < seeds * u64::from(nights) / 2, "too few nights loaded to prove much");
}

fn catching_up(on: Warehouse, mode: Mode) {
    let mut random = Rng::with_seed(mode as u64);
    let (nightly, at_once) = (mode.site(on, false), mode.site(on, false));
    for number in 1..=5 {
        let file = random_file(&mut random);
        deliver(&nightly, &format!("S{number}"), &file);
        deliver(&at_once, &format!("S{number}"), &file);
        nightly.night("").ok();
    }
    at_once.night("").ok();
    let rows = table(&nightly, mode);
    assert!(!rows.is_empty());
    assert_eq!(table(&at_once, mode), rows);
}

macro_rules! in_every_mode {
    ($($name:ident: $mode:ident),*) => {$(
        mod $name {
            fn random_nights_end_with_the_models_tables_or_a_refusal(on: super::Warehouse) {
                super::random_nights(on, super::Mode::$mode);
            }

            fn five_nights_in_one_run_give_the_tables_of_five_runs(on: super::Warehouse) {
                super::catching_up(on, super::Mode::$mode);
            }

            fn clean_deliveries_need_no_key(on: super::Warehouse) {
                super::defaults::clean_histories(on, super::Mode::$mode);
            }

            fn faulty_deliveries_without_keys_end_right_or_in_a_refusal(on: super::Warehouse) {
                super::defaults::faulty_histories(on, super::Mode::$mode);
            }

            on_every_warehouse!(
                clean_deliveries_need_no_key,
                faulty_deliveries_without_keys_end_right_or_in_a_refusal,
                random_nights_end_with_the_models_tables_or_a_refusal,
                five_nights_in_one_run_give_the_tables_of_five_runs,
            );
        }
    )*};
}

in_every_mode!(
    append: Append, upsert: Upsert, versioned_upsert: Versioned, replace_from_latest: Replace,
    replace_from_all: ReplaceAll, history_of_deltas: Deltas, history_of_snapshots: Snapshots
);
