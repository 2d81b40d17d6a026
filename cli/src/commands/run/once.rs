//! `run --once-per`.

use std::time::{Duration, SystemTime};

use jiff::civil::Time;
use leasehold::Schedule;

use crate::args;
use crate::exit::{Failure, Outcome};

const DAY: u64 = 24 * 3600;
/// What `1month` is read as, and a twelfth of `1y`.
const MONTHS: [u64; 2] = [2_630_016, 2_629_800];
const WEEKDAYS: [&str; 7] =
    ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Once a period")]
pub(super) struct OnceArgs {
    /// Run the command once in each period, such as 15m, 1d, 1w or 1month. If it has already
    /// succeeded in this period, skip it and exit 0. Periods follow the calendar
    #[arg(long, value_name = "PERIOD", value_parser = args::duration)]
    #[arg(conflicts_with_all = ["any", "shared", "limit"])]
    once_per: Option<Duration>,

    /// When a period begins, such as 02:00, or for weeks 'sun 02:00' [default: midnight, and Monday]
    #[arg(long, value_name = "TIME", value_parser = start, requires = "once_per")]
    starting: Option<(Option<u64>, Duration)>,

    /// The time zone whose calendar the periods follow, such as Europe/Berlin [default: UTC]
    #[arg(long, value_name = "ZONE", requires = "once_per")]
    tz: Option<String>,

    /// Do not run the command again in a period in which it has already failed or died
    #[arg(long, requires = "once_per")]
    pub(super) no_retry: bool,
}

impl OnceArgs {
    /// The present period, if the command is to run once in each.
    pub(super) fn period(&self) -> Outcome<Option<String>> {
        let Some(length) = self.once_per else { return Ok(None) };
        let (seconds, (weekday, time)) = (length.as_secs(), self.starting.unwrap_or_default());
        if weekday.is_some() && seconds % (7 * DAY) != 0 {
            return Err(Failure::usage("--starting can name a day only if --once-per is in weeks"));
        }
        let schedule = match MONTHS.iter().find(|month| seconds > 0 && seconds % **month == 0) {
            Some(month) => Schedule::every_months((seconds / month) as u32)?,
            None => Schedule::every(length)?,
        };
        let schedule = schedule.starting(Duration::from_secs(weekday.unwrap_or(0) * DAY) + time);
        let schedule = self.tz.iter().try_fold(schedule, |it, zone| it.in_zone(zone))?;
        Ok(Some(schedule.period_at(SystemTime::now())?))
    }
}

/// The days since Monday, if a day is named, and the time of day.
fn start(text: &str) -> Result<(Option<u64>, Duration), String> {
    let text = text.trim().to_ascii_lowercase();
    let (day, time) =
        text.split_at(text.find(|c: char| !c.is_ascii_alphabetic()).unwrap_or(text.len()));
    let weekday = (0..).zip(WEEKDAYS).find(|(_, name)| day.len() >= 3 && name.starts_with(day));
    let time = match time.trim() {
        "" if weekday.is_some() => Ok(Time::MIN),
        time => Time::strptime("%H:%M", time).or_else(|_| Time::strptime("%H:%M:%S", time)),
    };
    let time = time.ok().filter(|_| day.is_empty() || weekday.is_some());
    let time = time
        .ok_or("expected a time of day such as 02:00, or a day and a time such as 'sun 02:00'")?;
    Ok((weekday.map(|(days, _)| days), time.duration_since(Time::MIN).unsigned_abs()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_a_start_as_people_type_it() {
        let hours = |count: u64| Duration::from_secs(count * 3600);
        assert_eq!(start("02:00"), Ok((None, hours(2))));
        assert_eq!(start(" 2:00:00\r"), Ok((None, hours(2))));
        assert_eq!(start("Sun 23:00"), Ok((Some(6), hours(23))));
        assert_eq!(start("tuesday"), Ok((Some(1), hours(0))));
        for text in ["", "2", "24:00", "02:60", "s 02:00", "someday 02:00", "2am"] {
            assert!(start(text).is_err(), "{text:?}");
        }
    }
}
