//! Periods that follow the calendar.

use std::time::{Duration, SystemTime};

use jiff::civil::{DateTime, date};
use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Span, Timestamp};

use super::error::{Error, require};

const HOUR: i64 = 3600;
const DAY: i64 = 24 * HOUR;
const WEEK: i64 = 7 * DAY;
const LONGEST: Duration = Duration::from_secs(3660 * DAY as u64);

/// Divides time into periods, for [`Lock::once_per`](crate::Lock::once_per).
///
/// Periods follow the calendar of a time zone, which is UTC by default. A day begins at midnight, a week on
/// Monday and a month on its first day, so a day has 23 or 25 hours when the clocks change. Other lengths
/// are counted from the start of 1970 in that zone.
///
/// ```
/// # fn main() -> Result<(), leasehold::Error> {
/// use std::time::{Duration, SystemTime};
///
/// let hour = Duration::from_secs(3600);
/// let nightly = leasehold::Schedule::every(24 * hour)?.starting(2 * hour);
/// assert_eq!(nightly.period_at(SystemTime::UNIX_EPOCH + 49 * hour)?, "1970-01-02T02:00:00Z");
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct Schedule {
    length: Length,
    starting: Duration,
    zone: TimeZone,
}

#[derive(Clone, Copy, Debug)]
enum Length {
    Seconds(i64),
    Months(i64),
}

impl Schedule {
    /// Periods of this length, which is whole seconds and at most ten years.
    pub fn every(length: Duration) -> Result<Self, Error> {
        require!(
            (Duration::from_secs(1)..=LONGEST).contains(&length) && length.subsec_nanos() == 0,
            "a period must be whole seconds, from one second to ten years, not {length:?}"
        );
        Ok(Self::of(Length::Seconds(length.as_secs() as i64)))
    }

    /// Periods of 1 to 120 calendar months.
    pub fn every_months(months: u32) -> Result<Self, Error> {
        require!((1..=120).contains(&months), "a period must be 1 to 120 months, not {months}");
        Ok(Self::of(Length::Months(months.into())))
    }

    fn of(length: Length) -> Self {
        Self { length, starting: Duration::ZERO, zone: TimeZone::UTC }
    }

    /// Makes each period begin this much later by the zone's clock. With two hours, a day runs from
    /// 02:00 to 02:00.
    ///
    /// If daylight saving skips that time, the period begins later by as much as the clocks moved.
    /// If the clocks show that time twice, it begins the first time.
    #[must_use]
    pub fn starting(self, offset: Duration) -> Self {
        Self { starting: offset.min(LONGEST), ..self }
    }

    /// Follows the calendar of this zone, such as `Europe/Berlin`, in any letter case.
    pub fn in_zone(self, zone: &str) -> Result<Self, Error> {
        let unknown = |_| {
            Error::invalid(format_args!(
                "there is no time zone {zone:?} on this host; use an IANA name such as Europe/Berlin"
            ))
        };
        Ok(Self { zone: TimeZone::get(zone.trim()).map_err(unknown)?, ..self })
    }

    /// The period in which `time` lies, named by its start in RFC 3339, as `2026-03-29T00:00:00+01:00`.
    pub fn period_at(&self, time: SystemTime) -> Result<String, Error> {
        let start = Timestamp::try_from(time).and_then(|time| self.start(time));
        let start =
            start.map_err(|why| Error::invalid(format_args!("no period is at {time:?}: {why}")))?;
        Ok(match self.zone.to_offset(start) {
            Offset::UTC => start.to_string(),
            offset => start.display_with_offset(offset).to_string(),
        })
    }

    fn start(&self, now: Timestamp) -> Result<Timestamp, jiff::Error> {
        let starting = SignedDuration::from_secs(self.starting.as_secs() as i64);
        let local = self.zone.to_datetime(now).checked_sub(starting)?;
        let is_weekly = matches!(self.length, Length::Seconds(length) if length % WEEK == 0);
        let origin = DateTime::from(date(1970, 1, if is_weekly { 5 } else { 1 }));
        let (elapsed, length) = match self.length {
            Length::Seconds(length) => (local.duration_since(origin).as_secs(), length),
            Length::Months(length) => {
                ((i64::from(local.year()) - 1970) * 12 + i64::from(local.month()) - 1, length)
            }
        };
        let boundary = |count: i64| {
            let units = (elapsed.div_euclid(length) + count) * length;
            let start = match self.length {
                Length::Seconds(_) => origin.checked_add(SignedDuration::from_secs(units))?,
                Length::Months(_) => origin.checked_add(Span::new().try_months(units)?)?,
            };
            start.checked_add(starting)
        };
        // An hour that the clocks show twice is two hours, and has its short periods twice.
        if matches!(self.length, Length::Seconds(..=HOUR)) {
            return self.zone.to_offset(now).to_timestamp(boundary(0)?);
        }
        // Around a change of the clocks, their reading may belong to the period before or after.
        for count in [1, 0] {
            let start = self.zone.to_timestamp(boundary(count)?)?;
            if start <= now {
                return Ok(start);
            }
        }
        self.zone.to_timestamp(boundary(-1)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn every(seconds: i64, starting: i64, zone: &str) -> Schedule {
        let time = |seconds: i64| Duration::from_secs(seconds as u64);
        Schedule::every(time(seconds)).unwrap().starting(time(starting)).in_zone(zone).unwrap()
    }

    fn at(schedule: &Schedule, time: &str) -> String {
        schedule
            .period_at(
                SystemTime::UNIX_EPOCH
                    + time.parse::<Timestamp>().unwrap().as_duration().unsigned_abs(),
            )
            .unwrap()
    }

    #[test]
    fn a_day_whose_start_is_skipped_or_repeated_is_still_one_day() {
        let nightly = every(DAY, 2 * HOUR + 1800, "europe/berlin");
        for (time, period) in [
            ("2026-03-29T03:29:59+02:00", "2026-03-28T02:30:00+01:00"),
            ("2026-03-29T03:30:00+02:00", "2026-03-29T03:30:00+02:00"),
            ("2026-10-25T02:29:59+02:00", "2026-10-24T02:30:00+02:00"),
            ("2026-10-25T02:30:00+02:00", "2026-10-25T02:30:00+02:00"),
            ("2026-10-25T02:10:00+01:00", "2026-10-25T02:30:00+02:00"),
            ("2026-10-26T02:29:59+01:00", "2026-10-25T02:30:00+02:00"),
        ] {
            assert_eq!(at(&nightly, time), period, "{time}");
        }
    }

    #[test]
    fn hours_weeks_and_months_follow_the_zones_calendar() {
        let hourly = every(HOUR, 0, "Europe/Berlin");
        assert_eq!(at(&hourly, "2026-10-25T02:10:00+02:00"), "2026-10-25T02:00:00+02:00");
        assert_eq!(at(&hourly, "2026-10-25T02:10:00+01:00"), "2026-10-25T02:00:00+01:00");
        let indian = every(HOUR, 0, "Asia/Kolkata");
        assert_eq!(at(&indian, "2026-01-01T00:00:00Z"), "2026-01-01T05:00:00+05:30");
        let weekly = every(WEEK, 0, "America/New_York");
        assert_eq!(at(&weekly, "2026-03-08T23:59:59-04:00"), "2026-03-02T00:00:00-05:00");
        assert_eq!(at(&weekly, "2026-03-09T00:00:00-04:00"), "2026-03-09T00:00:00-04:00");
        let quarterly = Schedule::every_months(3).unwrap();
        assert_eq!(at(&quarterly, "2026-06-30T23:59:59Z"), "2026-04-01T00:00:00Z");
    }

    #[test]
    fn every_day_of_a_year_has_one_period_and_none_comes_back() {
        for zone in ["Europe/Berlin", "America/Santiago", "Australia/Lord_Howe"] {
            for starting in [0, 2 * HOUR, 2 * HOUR + 900, 23 * HOUR + 1800] {
                let daily = every(DAY, starting, zone);
                let first: Timestamp = "2026-01-01T00:00:00Z".parse().unwrap();
                let times = (0..365 * 96).map(|step| first + SignedDuration::from_mins(15 * step));
                let mut starts: Vec<_> = times.map(|time| daily.start(time).unwrap()).collect();
                starts.dedup();
                assert!(
                    starts.is_sorted() && (365..=366).contains(&starts.len()),
                    "{zone} {starting}"
                );
            }
        }
    }

    #[test]
    fn refuses_lengths_and_zones_that_there_are_not() {
        for length in [Duration::ZERO, Duration::from_millis(1500), Duration::MAX] {
            assert!(Schedule::every(length).is_err());
        }
        let error = every(DAY, 0, "UTC").in_zone("Mars/Olympus").unwrap_err();
        assert!(error.to_string().contains("Mars/Olympus"));
    }
}
