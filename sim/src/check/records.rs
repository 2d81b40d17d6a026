//! The log of writes, read as JSON and sorted by lock.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;

use crate::history::{Event, History};

/// One lock's record over time.
pub(crate) struct Log<'a> {
    pub(crate) key: &'a str,
    pub(crate) writes: Vec<Write<'a>>,
}

pub(crate) struct Write<'a> {
    pub(crate) at: Duration,
    pub(crate) sent: Duration,
    pub(crate) client: Option<usize>,
    pub(crate) form: Form,
    /// Those of a damaged record are the ones that it had before.
    pub(crate) claims: Vec<Claim<'a>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Form {
    Sound,
    Deleted,
    Damaged,
}

#[derive(Deserialize)]
pub(crate) struct Record<'a> {
    #[serde(borrow)]
    pub(crate) name: Cow<'a, str>,
    #[serde(borrow)]
    pub(crate) claims: Vec<Claim<'a>>,
}

#[derive(Clone, Deserialize)]
pub(crate) struct Claim<'a> {
    #[serde(borrow)]
    pub(crate) id: Cow<'a, str>,
    #[serde(borrow)]
    pub(crate) owner: Cow<'a, str>,
    #[serde(borrow, default)]
    tag: Cow<'a, str>,
    pub(crate) priority: i32,
    pub(crate) token: Option<u64>,
    lease_ms: u64,
    renew_every_ms: u64,
    pub(crate) max_skew_ms: Option<u64>,
    pub(crate) writer: u64,
    beat: u64,
    #[serde(default)]
    pub(crate) tenure: Tenure,
    #[serde(default)]
    pub(crate) revoked: bool,
    #[serde(default)]
    pub(crate) takeover: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Tenure {
    #[default]
    Attached,
    Detached,
    Lingering,
}

impl Claim<'_> {
    /// The number of the call that made it.
    pub(crate) fn call(&self) -> Option<u64> {
        self.tag.parse().ok()
    }

    pub(crate) fn lease(&self) -> Duration {
        Duration::from_millis(self.lease_ms)
    }

    pub(crate) fn renew_every(&self) -> Duration {
        Duration::from_millis(self.renew_every_ms)
    }

    pub(crate) fn has_beat_of(&self, other: &Self) -> bool {
        (self.writer, self.beat) == (other.writer, other.beat)
    }
}

impl<'a> Write<'a> {
    pub(crate) fn claim(&self, id: &str) -> Option<&Claim<'a>> {
        self.claims.iter().find(|claim| claim.id == id)
    }

    pub(crate) fn holder(&self, token: u64) -> Option<&Claim<'a>> {
        self.claims.iter().find(|claim| claim.token == Some(token))
    }
}

impl<'a> Log<'a> {
    /// Each write, with the one before it.
    pub(crate) fn changes(&self) -> impl Iterator<Item = (&Write<'a>, &Write<'a>)> {
        self.writes.iter().zip(&self.writes[1..])
    }
}

/// Each log begins with a delete at time zero, which stands for the absent key.
pub(crate) fn logs(history: &History) -> BTreeMap<Cow<'_, str>, Log<'_>> {
    let mut by_key: BTreeMap<&str, (Option<Cow<'_, str>>, Vec<Write<'_>>)> = BTreeMap::new();
    for entry in &history.entries {
        let Event::Stored { key, body, sent } = &entry.event else { continue };
        if !key.starts_with("lock-") {
            continue;
        }
        let (name, writes) = by_key.entry(key).or_insert_with(|| {
            let (at, form) = (Duration::ZERO, Form::Deleted);
            (None, vec![Write { at, sent: at, client: None, form, claims: Vec::new() }])
        });
        let (form, claims) = match body.as_deref().map(parse) {
            None => (Form::Deleted, Vec::new()),
            Some(None) => (Form::Damaged, writes[writes.len() - 1].claims.clone()),
            Some(Some(record)) => {
                *name = Some(record.name);
                (Form::Sound, record.claims)
            }
        };
        writes.push(Write { at: entry.at, sent: *sent, client: entry.client, form, claims });
    }
    let logs = by_key.into_iter();
    logs.filter_map(|(key, (name, writes))| Some((name?, Log { key, writes }))).collect()
}

pub(crate) fn parse(body: &[u8]) -> Option<Record<'_>> {
    serde_json::from_str(std::str::from_utf8(body).ok()?).ok()
}
