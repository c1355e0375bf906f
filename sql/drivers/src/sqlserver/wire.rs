//! How TDS counts dates and times.

use arrow::temporal_conversions::{NANOSECONDS, NANOSECONDS_IN_DAY};
use tiberius::ColumnData;
use tiberius::time::{Date, DateTime, DateTime2, Time};

const DAYS_FROM_YEAR_1: i64 = 719_162;
const DAYS_FROM_1900: i64 = 25_567;
const MILLISECOND: i64 = 1_000_000;

/// A moment as days since 1970 and nanoseconds since midnight. A `datetimeoffset` is in UTC.
#[derive(Clone, Copy)]
pub(super) struct Moment {
    pub(super) days: i64,
    pub(super) nanoseconds: i64,
}

impl Moment {
    /// From a count of units that are `unit` nanoseconds long.
    pub(super) fn from_count(count: i64, unit: i64) -> Self {
        let per_day = NANOSECONDS_IN_DAY / unit;
        Self { days: count.div_euclid(per_day), nanoseconds: count.rem_euclid(per_day) * unit }
    }

    pub(super) fn count(self, unit: i64) -> Option<i64> {
        self.days.checked_mul(NANOSECONDS_IN_DAY / unit)?.checked_add(self.nanoseconds / unit)
    }

    pub(super) fn read(value: &ColumnData<'_>) -> Option<Self> {
        let days = |date: Date| i64::from(date.days()) - DAYS_FROM_YEAR_1;
        let since_midnight = |time: Time| time.increments() as i64 * (NANOSECONDS / 10_i64.pow(time.scale().into()));
        let both = |value: DateTime2| (days(value.date()), since_midnight(value.time()));
        let (days, nanoseconds) = match *value {
            ColumnData::Date(date) => (days(date?), 0),
            ColumnData::Time(time) => (0, since_midnight(time?)),
            ColumnData::DateTime2(value) => both(value?),
            ColumnData::DateTimeOffset(value) => both(value?.datetime2()),
            // Three-hundredths of a second, which the server shows to the nearest millisecond.
            ColumnData::DateTime(Some(value)) => {
                let milliseconds = (i64::from(value.seconds_fragments()) * 10 + 1) / 3;
                (i64::from(value.days()) - DAYS_FROM_1900, milliseconds * MILLISECOND)
            }
            // Despite their name, these fragments are minutes.
            ColumnData::SmallDateTime(Some(value)) => {
                (i64::from(value.days()) - DAYS_FROM_1900, i64::from(value.seconds_fragments()) * 60 * NANOSECONDS)
            }
            _ => return None,
        };
        Some(Self { days, nanoseconds })
    }

    pub(super) fn date(self) -> Date {
        Date::new((self.days + DAYS_FROM_YEAR_1) as u32)
    }

    /// In the column's own scale, since tiberius changes scales through a float or not at all.
    pub(super) fn time(self, scale: u8) -> Time {
        Time::new((self.nanoseconds / (NANOSECONDS / 10_i64.pow(scale.into()))) as u64, scale)
    }

    pub(super) fn datetime2(self, scale: u8) -> DateTime2 {
        DateTime2::new(self.date(), self.time(scale))
    }

    pub(super) fn datetime(self) -> DateTime {
        DateTime::new((self.days + DAYS_FROM_1900) as i32, ((self.nanoseconds / MILLISECOND * 3 + 5) / 10) as u32)
    }
}
