//! How the names of one shape spell their dates, if they hold any.

use std::ops::Range;

use chrono::{Datelike, NaiveDate, NaiveTime, Timelike};

use super::name::Number;

pub(crate) const SECONDS_A_DAY: i64 = 86_400;

/// The usual spellings, each as the numbers that it takes. A name that fits several groups is read by the first, as
/// more digits are less likely to fit by chance.
const USUAL: [&[&str]; 3] = [
    &["YYYYMMDD", "MMDDYYYY", "DDMMYYYY", "YYYY MM DD", "MM DD YYYY", "DD MM YYYY", "YYYYDDD", "YYYY DDD"],
    &[
        "YYMMDD", "MMDDYY", "DDMMYY", "YY MM DD", "MM DD YY", "DD MM YY", "YYDDD", "YYYYMM", "MMYYYY", "YYYY MM",
        "MM YYYY", "MM YY",
    ],
    &["MMDD", "DDMM", "MM DD", "DD MM"],
];

/// The numbers of a name, and the day on which its file was written, if that is known.
pub(crate) struct Sample<'a> {
    pub(crate) numbers: &'a [Number<'a>],
    pub(crate) arrival: Option<NaiveDate>,
}

/// Where a date stands in a number that has further digits.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Part {
    Whole,
    Start,
    End,
}

/// One way to find a date in the names of a shape.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Spelling {
    pub(crate) format: &'static str,
    /// The date's first number.
    at: usize,
    part: Part,
    /// How many numbers behind the date hold the time of day.
    time_numbers: usize,
}

/// What a spelling finds in one name.
pub(crate) struct Dated<'a> {
    /// Seconds since 1970.
    pub(crate) time: i64,
    /// The digits that are no part of the date or its time.
    pub(crate) beside: Vec<&'a str>,
}

fn time_of_day(digits: &str) -> Option<i64> {
    let pair = |at: usize| digits.get(at..at + 2)?.parse().ok();
    let seconds = if digits.len() == 4 { 0 } else { pair(4)? };
    Some(NaiveTime::from_hms_opt(pair(0)?, pair(2)?, seconds)?.num_seconds_from_midnight().into())
}

/// The date that `digits` spell. A short or missing year is taken from `arrival`, and must then be near it, or any
/// counter would pass for a date.
fn date(format: &str, digits: &str, arrival: NaiveDate) -> Option<NaiveDate> {
    let (mut year, mut month, mut day) = (0, 0, 0);
    for (letter, digit) in format.bytes().filter(|letter| *letter != b' ').zip(digits.bytes()) {
        let field = match letter {
            b'Y' => &mut year,
            b'M' => &mut month,
            _ => &mut day,
        };
        *field = *field * 10 + u32::from(digit - b'0');
    }
    let in_year = |year: i32| match (format.contains('M'), format.contains('D')) {
        (false, _) => NaiveDate::from_yo_opt(year, day),
        (_, has_day) => NaiveDate::from_ymd_opt(year, month, if has_day { day } else { 1 }),
    };
    let (year, now) = (year.cast_signed(), arrival.year());
    if format.contains("YYYY") {
        (1950..2100).contains(&year).then(|| in_year(year))?
    } else if format.contains("YY") {
        (now - 30..=now + 10).find(|full| full % 100 == year).and_then(in_year)
    } else {
        (now - 1..=now + 1).filter_map(in_year).find(|date| (-45..=7).contains(&(*date - arrival).num_days()))
    }
}

impl Spelling {
    fn numbers(&self) -> Range<usize> {
        self.at..self.at + self.format.split(' ').count()
    }

    /// The date's digits, padded to its format, and those that share a number with them.
    fn digits<'a>(&self, numbers: &[Number<'a>]) -> Option<(String, &'a str)> {
        let own = numbers.get(self.numbers())?;
        if self.part != Part::Whole {
            let rest = own[0].digits.len().checked_sub(self.format.len()).filter(|rest| *rest > 0)?;
            let (start, end) = own[0].digits.split_at(if self.part == Part::Start { self.format.len() } else { rest });
            return Some(if self.part == Part::Start { (start.into(), end) } else { (end.into(), start) });
        }
        let names_month = own.iter().any(|number| number.is_month);
        let is_one_date = match own {
            [_, second, third] => names_month || self.format.starts_with("YYYY") || second.after == third.after,
            // Two short numbers are more often a store and a counter.
            [_, _] => names_month || self.format.contains("YYYY"),
            _ => true,
        };
        let padded = |(piece, number): (&str, &Number)| {
            let may_be_short = own.len() > 1 && matches!(piece, "MM" | "DD");
            let fits = number.digits.len() == piece.len() || (may_be_short && number.digits.len() == 1);
            (fits && (!number.is_month || piece == "MM")).then(|| format!("{:0>1$}", number.digits, piece.len()))
        };
        let digits: Option<String> = self.format.split(' ').zip(own).map(padded).collect();
        Some((digits.filter(|_| is_one_date)?, ""))
    }

    pub(crate) fn read<'a>(&self, Sample { numbers, arrival }: &Sample<'a>, today: NaiveDate) -> Option<Dated<'a>> {
        let (digits, rest) = self.digits(numbers)?;
        let day = i64::from(date(self.format, &digits, arrival.unwrap_or(today))?.to_epoch_days());
        let attached_time = (self.part == Part::Start).then(|| time_of_day(rest)).flatten();
        if self.part != Part::Whole && attached_time.is_none() && !self.format.contains("YYYY") {
            return None;
        }
        let (clock, behind) = numbers[self.numbers().end..].split_at(self.time_numbers);
        let time = attached_time.or_else(|| time_of_day(&clock.iter().map(|it| it.digits).collect::<String>()));
        // A second date says when the file was made, or where its period ends. It is no store's number.
        let is_date = |number: &Number| {
            number.digits.len() >= 8 && USUAL[0][..3].iter().any(|format| date(format, number.digits, today).is_some())
        };
        let others = numbers[..self.at].iter().chain(behind.iter().take_while(|number| !is_date(number)));
        let beside = others.map(|number| number.digits).chain(attached_time.is_none().then_some(rest));
        let beside = beside.map(|digits| digits.trim_start_matches('0')).collect();
        Some(Dated { time: day * SECONDS_A_DAY + time.unwrap_or(0), beside })
    }

    /// Four digits are a time only behind a `T`, as they are more often a store's number.
    fn with_time(self, samples: &[Sample]) -> Self {
        let holds_time = |count: usize, sample: &Sample| match sample.numbers[self.numbers().end..].get(..count) {
            Some([one]) => {
                let is_marked = one.after.trim_start_matches(['.', '_', '-']).eq_ignore_ascii_case("t");
                let is_plain = one.digits.len() == 6 && !one.after.contains(char::is_alphabetic);
                (is_marked || is_plain) && time_of_day(one.digits).is_some()
            }
            Some(three) => three.iter().all(|number| number.digits.len() == 2),
            None => false,
        };
        let count = [1, 3].into_iter().find(|count| samples.iter().all(|sample| holds_time(*count, sample)));
        Self { time_numbers: count.unwrap_or(0), ..self }
    }
}

/// The spellings that fit the names: first the one whose dates are nearest the files' arrival, then any that are
/// about as near.
pub(crate) fn plausible(samples: &[Sample], today: NaiveDate) -> Vec<Spelling> {
    let count = samples.first().map_or(0, |sample| sample.numbers.len());
    // The mean days from arrival. A stray name such as 99999999 does not hide the dates in full that the others hold.
    let distance = |spelling: &Spelling, may_stray: bool| {
        let mut days = Vec::new();
        let mut strays = 0;
        for sample in samples {
            match spelling.read(sample, today) {
                Some(dated) => days.extend(
                    sample.arrival.map(|arrival| (dated.time / SECONDS_A_DAY).abs_diff(arrival.to_epoch_days().into())),
                ),
                None if may_stray && 2 * (strays + 1) < samples.len() => strays += 1,
                None => return None,
            }
        }
        Some((strays, days.iter().sum::<u64>() as f64 / days.len().max(1) as f64))
    };
    let (whole, attached) = (&[Part::Whole][..], &[Part::Start, Part::End][..]);
    let groups = [
        (USUAL[0], whole, true),
        (&USUAL[0][..3], attached, true),
        (USUAL[1], whole, false),
        (&USUAL[1][..3], &[Part::Start], false),
        (USUAL[2], whole, false),
    ];
    for (formats, parts, is_in_full) in groups {
        let mut fitting = Vec::new();
        for at in 0..count {
            // Of two dates in full, the first is what the file is about.
            if is_in_full && !fitting.is_empty() {
                break;
            }
            for (format, part) in formats.iter().flat_map(|format| parts.iter().map(move |part| (*format, *part))) {
                let spelling = Spelling { format, at, part, time_numbers: 0 };
                fitting.extend(distance(&spelling, is_in_full).map(|distance| (distance, spelling)));
            }
        }
        fitting.sort_by(|(a, _), (b, _)| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
        if let Some(&((fewest, nearest), _)) = fitting.first() {
            let rivals =
                fitting.into_iter().filter(|((strays, days), _)| *strays == fewest && *days <= 1.5 * nearest + 1.0);
            return rivals.map(|(_, spelling)| spelling.with_time(samples)).collect();
        }
    }
    Vec::new()
}
