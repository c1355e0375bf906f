//! When a partition's snapshot is due, by a merge publication's retention.

use std::fmt;
use std::time::Duration;

use chrono::{Datelike, Months, NaiveDateTime, TimeDelta};
use nybble_diagnostics::{Error, Result};
use serde::Serialize;

use crate::topology::words;

words! {
    Unit {
        #[default]
        Day = "day",
        Week = "week",
        Month = "month",
        Year = "year",
    }
}

words! {
    Due {
        Fresh = "fresh",
        NearlyDue = "nearly_due",
        Expired = "expired",
        #[default]
        NeverMade = "never_made",
    }
}

/// How long before its expiry a snapshot is nearly due.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Margin {
    /// Of the retention, from 0 to 1.
    Share(f64),
    Time(Duration),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Retention {
    /// 0 means that nothing expires.
    pub amount: u32,
    pub unit: Unit,
}

impl Unit {
    pub(super) fn from_code(code: u8) -> Result<Self> {
        let unit = [Self::Day, Self::Week, Self::Month, Self::Year].get(usize::from(code)).copied();
        unit.ok_or_else(|| Error::storage(format!("the retention is in unit {code}, which nybble does not know")))
    }

    /// By the calendar, as `DATEADD` counts. `None` is past the end of time.
    fn after(self, start: NaiveDateTime, amount: u32) -> Option<NaiveDateTime> {
        match self {
            Self::Day => start.checked_add_signed(TimeDelta::days(amount.into())),
            Self::Week => start.checked_add_signed(TimeDelta::weeks(amount.into())),
            Self::Month => start.checked_add_months(Months::new(amount)),
            Self::Year => start.checked_add_months(Months::new(amount.checked_mul(12)?)),
        }
    }

    /// How many of this unit lie between two times.
    pub(super) fn between(self, start: NaiveDateTime, end: NaiveDateTime) -> f64 {
        let months = (end.year() - start.year()) * 12 + end.month() as i32 - start.month() as i32;
        let at_most = match self {
            Self::Day => (end - start).num_days(),
            Self::Week => (end - start).num_weeks(),
            Self::Month => months.into(),
            Self::Year => (months / 12).into(),
        };
        let share = |whole: u32| {
            let (from, to) = (self.after(start, whole).filter(|from| *from <= end)?, self.after(start, whole + 1)?);
            Some(f64::from(whole) + (end - from).as_seconds_f64() / (to - from).as_seconds_f64())
        };
        (0..=u32::try_from(at_most).unwrap_or(0)).rev().find_map(share).unwrap_or(0.0)
    }
}

impl Retention {
    pub(super) fn expiry(self, refreshed: NaiveDateTime) -> Option<NaiveDateTime> {
        self.unit.after(refreshed, self.amount).filter(|_| self.amount > 0)
    }

    pub(super) fn due(self, refreshed: Option<NaiveDateTime>, now: NaiveDateTime, margin: Margin) -> Due {
        let Some(refreshed) = refreshed else { return Due::NeverMade };
        let Some(expiry) = self.expiry(refreshed) else { return Due::Fresh };
        let margin = match margin {
            Margin::Share(share) => (expiry - refreshed).as_seconds_f64() * share,
            Margin::Time(time) => time.as_secs_f64(),
        };
        match (expiry - now).as_seconds_f64() {
            ..=0.0 => Due::Expired,
            left if left <= margin => Due::NearlyDue,
            _ => Due::Fresh,
        }
    }
}

impl fmt::Display for Retention {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.amount {
            0 => f.write_str("never"),
            1 => write!(f, "1 {}", self.unit),
            amount => write!(f, "{amount} {}s", self.unit),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(day: &str) -> NaiveDateTime {
        format!("{day}T00:00:00").parse().unwrap()
    }

    #[test]
    fn months_and_years_follow_the_calendar() {
        let due = |amount, unit, refreshed, now| {
            Retention { amount, unit }.due(Some(at(refreshed)), at(now), Margin::Share(0.0))
        };
        assert_eq!(due(1, Unit::Month, "2026-01-31", "2026-02-27"), Due::Fresh);
        assert_eq!(due(1, Unit::Month, "2026-01-31", "2026-02-28"), Due::Expired);
        assert_eq!(due(1, Unit::Year, "2027-03-01", "2028-02-29"), Due::Fresh);
        assert_eq!(due(u32::MAX, Unit::Year, "2026-01-01", "2126-01-01"), Due::Fresh);
        assert_eq!(Unit::Month.between(at("2026-01-01"), at("2026-02-15")), 1.5);
        assert_eq!(Unit::Month.between(at("2026-02-15"), at("2026-03-01")), 0.5);
        assert_eq!(Unit::Week.between(at("2026-02-15"), at("2026-02-14")), 0.0);
    }
}
