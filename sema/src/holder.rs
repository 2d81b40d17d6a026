//! The lock file's format.

use std::time::{SystemTime, UNIX_EPOCH};

/// The digits of every Unix time from 2001 to 2286.
const TIMESTAMP_DIGITS: usize = 10;

/// Everything that some reader takes for the end of a line.
const LINE_BREAKS: [char; 7] = ['\n', '\r', '\x0b', '\x0c', '\u{85}', '\u{2028}', '\u{2029}'];

/// What a lock file says about its holder. An empty or half-written file lacks fields.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Holder {
    /// The process that took the lock.
    pub pid: Option<u32>,
    /// When the lock was granted, in seconds since the Unix epoch.
    pub timestamp: Option<u64>,
    /// The holder's own description.
    pub tag: Option<String>,
}

impl Holder {
    pub(crate) fn parse(text: &str) -> Self {
        let mut holder = Self::default();
        for line in text.split_inclusive('\n') {
            let Some((key, value)) = trim(line).split_once('=') else { continue };
            match key.trim_end() {
                "pid" => holder.pid = value.trim_start().parse().ok(),
                "timestamp" => {
                    // The first digits of a time that is still being written would read as 1970.
                    let whole = line.ends_with('\n') || value.len() >= TIMESTAMP_DIGITS;
                    holder.timestamp = value.trim_start().parse().ok().filter(|_| whole);
                }
                "tag" => holder.tag = Some(value.to_owned()),
                _ => {}
            }
        }
        holder
    }
}

/// The file of a lock granted to this process now.
pub(crate) fn render(tag: Option<&str>) -> String {
    let now = epoch_seconds(SystemTime::now());
    let tag = tag.map(|tag| format!("tag={}\n", tag.replace(LINE_BREAKS, " ")));
    format!("pid={}\ntimestamp={now}\n{}", std::process::id(), tag.unwrap_or_default())
}

/// Whether `text` could be the start of a lock file, and not some other file named by mistake.
pub(crate) fn begins_a_lock_file(text: &str) -> bool {
    let text = trim(text);
    ["pid=", "timestamp=", "tag="].iter().any(|key| text.starts_with(key) || key.starts_with(text))
}

pub(crate) fn epoch_seconds(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs()
}

/// Also trims a byte-order mark, and the zeros that a power cut can leave.
fn trim(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\u{feff}' | '\0'))
}
