//! The order that files' names imply, for a source without a `sequence`. Names that differ only in digits are in
//! sequence: by their dates if they hold any, and else by their numbers.

use std::time::SystemTime;

use chrono::{DateTime, NaiveDate, Utc};
use hashbrown::{HashMap, HashSet};
use nybble_storage::stamp::modified_in;
use nybble_warehouse::LedgerEntry;

use super::name::{Name, natural_key};
use super::spelling::{self, SECONDS_A_DAY, Sample, Spelling};
use super::{InboxFile, Later};
use crate::config::sequence::unwrap_generations;

/// A spelling is chosen by this many of the newest names of its shape.
const NAMES_SAMPLED: usize = 400;

/// What a file's name says of its place.
#[derive(Clone, Debug, Default)]
pub(crate) struct Implied {
    /// Its date and time in seconds, or its generation. This orders it among files of any series.
    pub(crate) time: Option<i64>,
    /// Days since 1970.
    pub(crate) day: Option<i64>,
    /// Files with the same number here are in sequence.
    pub(crate) series: usize,
    /// A loaded file of its series that comes after it.
    pub(crate) later: Option<Later>,
    /// Two spellings that fit equally well, and that put this run's files in different orders.
    pub(crate) rivals: Option<[&'static str; 2]>,
}

/// The names of one shape: the ledger's, oldest first, and then this run's.
#[derive(Default)]
struct Group<'a> {
    names: Vec<(Name<'a>, Option<NaiveDate>)>,
    loaded: Vec<&'a LedgerEntry>,
    /// Places in the listing.
    listed: Vec<usize>,
}

/// One name under one reading.
#[derive(Clone)]
struct Place<'a> {
    series: Vec<&'a str>,
    /// A file comes before another if none of these is higher and one is lower.
    rank: Vec<i64>,
    time: Option<i64>,
    is_dated: bool,
}

/// For each of `files` that `is_wanted`, its place in the listing and what its name implies. Where `only_newest`,
/// spellings that agree on the last file are no rivals.
pub(crate) fn imply(
    files: &[InboxFile],
    is_wanted: impl Fn(&InboxFile) -> bool,
    ledger: &[&LedgerEntry],
    only_newest: bool,
) -> Vec<(usize, Implied)> {
    let day = |time: SystemTime| DateTime::<Utc>::from(time).date_naive();
    let wanted: Vec<_> = files.iter().enumerate().filter(|(_, file)| is_wanted(file)).collect();
    let names: Vec<_> = wanted.iter().map(|(_, file)| Name::parse(&file.name)).collect();
    let mut groups: HashMap<_, _> = names.iter().map(|name| (name.shape.clone(), Group::default())).collect();
    if groups.is_empty() {
        return Vec::new();
    }
    // A file that was skipped as a duplicate has had its say too.
    for entry in ledger.iter().filter(|entry| entry.mends.is_none()) {
        let name = Name::parse(&entry.name);
        if let Some(group) = groups.get_mut(&name.shape) {
            group.names.push((name, modified_in(&entry.stamp).map(day)));
            group.loaded.push(entry);
        }
    }
    for ((at, file), name) in wanted.into_iter().zip(names) {
        let group = groups.entry_ref(&name.shape).or_default();
        group.names.push((name, (file.modified > SystemTime::UNIX_EPOCH).then(|| day(file.modified))));
        group.listed.push(at);
    }

    let today = day(SystemTime::now());
    let (mut series_ids, mut all) = (HashMap::new(), Vec::new());
    for (shape, group) in &groups {
        let samples: Vec<_> =
            group.names.iter().map(|(name, arrival)| Sample { numbers: &name.numbers, arrival: *arrival }).collect();
        let spellings = spelling::plausible(&samples[samples.len().saturating_sub(NAMES_SAMPLED)..], today);
        let mut readings: Vec<_> = spellings.iter().map(|it| group.by_date(it, &samples, today)).collect();
        if readings.is_empty() {
            readings.push(group.by_number(shape));
        }
        let order = |places: &Vec<Place>| {
            let mut order: Vec<_> = group.listed.iter().zip(&places[group.loaded.len()..]).collect();
            order.sort_by_cached_key(|(at, place)| (place.time, natural_key(&files[**at].name)));
            let skipped = if only_newest { order.len() - 1 } else { 0 };
            order[skipped..].iter().map(|(at, _)| **at).collect::<Vec<_>>()
        };
        let rival = (1..readings.len()).find(|&other| order(&readings[other]) != order(&readings[0]));
        let mut later: Vec<_> = readings.iter().map(|places| group.later_files(places)).collect();
        for (own, (at, place)) in group.listed.iter().zip(&readings[0][group.loaded.len()..]).enumerate() {
            let next_id = series_ids.len() + 1;
            let implied = Implied {
                time: place.time,
                day: place.time.filter(|_| place.is_dated).map(|time| time.div_euclid(SECONDS_A_DAY)),
                series: *series_ids.entry((shape, place.series.clone())).or_insert(next_id),
                later: later.iter_mut().find_map(|under_reading| under_reading[own].take()),
                rivals: rival.map(|other| [spellings[0].format, spellings[other].format]),
            };
            all.push((*at, implied));
        }
    }
    all
}

impl Group<'_> {
    fn by_date<'s>(&self, spelling: &Spelling, samples: &[Sample<'s>], today: NaiveDate) -> Vec<Place<'s>> {
        let place = |sample| match spelling.read(sample, today) {
            Some(it) => Place { series: it.beside, rank: vec![it.time], time: Some(it.time), is_dated: true },
            None => Place { series: Vec::new(), rank: Vec::new(), time: None, is_dated: false },
        };
        let mut places: Vec<_> = samples.iter().map(place).collect();
        // Stores send on the same dates. Digits that change from date to date, and never within one, are a time or
        // a counter.
        let loaded = &places[..self.loaded.len()];
        let mut by_time = HashMap::new();
        let share_no_date = loaded.iter().all(|it| *by_time.entry(it.time).or_insert(&it.series) == &it.series);
        let values = by_time.into_values().collect::<HashSet<_>>().len();
        if share_no_date && values >= 3 {
            places.iter_mut().for_each(|place| place.series.clear());
        }
        places
    }

    fn by_number(&self, shape: &str) -> Vec<Place<'_>> {
        let place = |(name, _): &(Name, _)| {
            let rank = name.numbers.iter().map(|number| number.digits.parse().unwrap_or(i64::MAX)).collect();
            Place { series: Vec::new(), rank, time: None, is_dated: false }
        };
        let mut places: Vec<_> = self.names.iter().map(place).collect();
        let Some(generation) = shape.find("g#v#").map(|start| shape[..start].matches(['#', '@']).count()) else {
            return places;
        };
        let is_generation = |place: &Place| (1..=9999).contains(&place.rank[generation]);
        if places.iter().all(is_generation) {
            let (loaded, this_run) = places.split_at_mut(self.loaded.len());
            let mut last = None;
            for place in loaded {
                unwrap_generations(vec![&mut place.rank[generation]], last);
                last = Some(place.rank[generation]);
            }
            unwrap_generations(this_run.iter_mut().map(|place| &mut place.rank[generation]).collect(), last);
            places.iter_mut().for_each(|place| place.time = Some(place.rank[generation]));
        }
        places
    }

    /// For each listed file, the loaded ones that come after it.
    fn later_files(&self, places: &[Place]) -> Vec<Option<Later>> {
        let (loaded, listed) = places.split_at(self.loaded.len());
        // Each series' files, and the highest of each part of their ranks, by which most files are on time at once.
        let mut series = HashMap::<_, (Vec<i64>, Vec<_>)>::new();
        for (place, entry) in loaded.iter().zip(&self.loaded).filter(|(_, entry)| entry.bytes > 0) {
            let (highest, files) = series.entry(&place.series).or_default();
            highest.resize(highest.len().max(place.rank.len()), i64::MIN);
            highest.iter_mut().zip(&place.rank).for_each(|(highest, own)| *highest = (*highest).max(*own));
            files.push((&place.rank, *entry));
        }
        let later = |own: &Place| {
            let follows = |rank: &[i64]| {
                rank.len() == own.rank.len() && rank != own.rank && rank.iter().zip(&own.rank).all(|(a, b)| a >= b)
            };
            let (_, files) = series.get(&own.series).filter(|(highest, _)| follows(highest))?;
            let (_, first) = files.iter().find(|(rank, _)| follows(rank))?;
            // A duplicate's rows came with an earlier file.
            let has_duplicate = files.iter().any(|(rank, entry)| entry.run.is_none() && follows(rank));
            Some(Later {
                name: first.name.clone(),
                first_id: if has_duplicate { 0 } else { first.id },
                is_corrected: false,
            })
        };
        listed.iter().map(later).collect()
    }
}
