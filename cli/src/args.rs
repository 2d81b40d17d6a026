//! Parsers for the values that several commands take. Use them as clap's `value_parser`.

use std::time::Duration;

/// Longer than anyone waits, and short enough to add to any clock. `100y` is 36,525 days.
const LONGEST: Duration = Duration::from_secs(36_525 * 24 * 3600);

/// `500ms`, `30s`, `1h30m`, or bare seconds such as `10` and `0.5`.
pub(crate) fn duration(text: &str) -> Result<Duration, String> {
    const EXPECTED: &str = "expected a duration such as 500ms, 30s, 1h30m, or seconds such as 0.5";
    // Lower case throughout, or humantime would read `5M` as five months.
    let text = text.trim().to_ascii_lowercase();
    let parsed = match text.parse::<f64>() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(&text).ok(),
    };
    match parsed {
        Some(duration) if duration <= LONGEST => Ok(duration),
        Some(_) => Err("the longest duration is 100 years".into()),
        None => Err(EXPECTED.into()),
    }
}

/// A [`duration`] of at most so many hours.
pub(crate) fn duration_up_to<const HOURS: u64>(text: &str) -> Result<Duration, String> {
    let short = Some(duration(text)?).filter(|time| *time <= Duration::from_secs(HOURS * 3600));
    short.ok_or_else(|| format!("the most is {HOURS}h"))
}

/// `HOST:PORT`.
pub(crate) fn server(text: &str) -> Result<String, String> {
    let text = text.trim().trim_end_matches('/');
    let is_sound = |(host, port): (&str, &str)| {
        !host.is_empty() && !host.contains(['/', '@']) && port.parse::<u16>().is_ok()
    };
    match text.rsplit_once(':').is_some_and(is_sound) {
        true => Ok(text.to_owned()),
        false => Err("expected HOST:PORT, such as 127.0.0.1:6379, and not a URL".into()),
    }
}

/// A percentage such as `1%` or `0.5%`, as a fraction. A bare number could mean either.
pub(crate) fn percentage(text: &str) -> Result<f64, String> {
    let text = text.trim();
    let number = if text == "0" { Some(text) } else { text.strip_suffix('%') };
    number
        .and_then(|number| number.trim_end().parse::<f64>().ok())
        .filter(|percent| (0.0..=100.0).contains(percent))
        .map(|percent| percent / 100.0)
        .ok_or_else(|| "expected a percentage from 0% to 100%, with its sign, such as 1%".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_durations_as_people_type_them() {
        for (text, millis) in [
            ("500ms", 500),
            ("30s", 30_000),
            ("1h30m", 5_400_000),
            ("10", 10_000),
            ("0.5", 500),
            ("1.5s", 1_500),
            ("0", 0),
            (" 5M\r", 300_000),
            ("100y", 3_155_760_000_000),
        ] {
            assert_eq!(duration(text), Ok(Duration::from_millis(millis)), "{text:?}");
        }
    }

    #[test]
    fn refuses_what_is_no_duration() {
        for text in ["", "soon", "-1", "-1s", "nan", "inf", "1e30", "5 parsecs", "101y"] {
            assert!(duration(text).is_err(), "{text:?}");
        }
    }

    #[test]
    fn a_percentage_needs_its_sign() {
        assert_eq!(percentage("1%"), Ok(0.01));
        assert_eq!(percentage("0"), Ok(0.0));
        for text in ["1", "0.01", "-1%", "101%", "nan%", "%"] {
            assert!(percentage(text).is_err(), "{text:?}");
        }
    }
}
