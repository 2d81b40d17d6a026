//! The log of writes, read as JSON and sorted by lock.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;
use std::time::{Duration, SystemTime};

use leasehold::Mode;
use serde::Deserialize;

use super::hosts::ROUNDING;
use crate::history::{Event, History};

/// One lock's record over time.
pub(crate) struct Log<'a> {
    pub(crate) key: &'a str,
    pub(crate) history_key: String,
    pub(crate) writes: Vec<Write<'a>>,
}

#[derive(Default)]
pub(crate) struct Write<'a> {
    pub(crate) at: Duration,
    pub(crate) sent: Duration,
    pub(crate) client: Option<usize>,
    pub(crate) form: Form,
    updated: Cow<'a, str>,
    /// What tells its body from every other.
    pub(crate) id: Cow<'a, str>,
    pub(crate) unclean: bool,
    /// Its token has been raised to the floor.
    pub(crate) is_checked: bool,
    /// For how long it asks the other clients not to write.
    pub(crate) reserved: Option<Duration>,
    /// Those of a damaged record are the ones that it had before.
    pub(crate) claims: Vec<Claim<'a>>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Form {
    Sound,
    #[default]
    Deleted,
    Damaged,
}

#[derive(Deserialize)]
pub(crate) struct Record<'a> {
    #[serde(default)]
    format: u64,
    #[serde(borrow)]
    pub(crate) name: Cow<'a, str>,
    #[serde(borrow, default)]
    updated: Cow<'a, str>,
    #[serde(borrow, default)]
    write: Cow<'a, str>,
    #[serde(default)]
    unclean: bool,
    #[serde(default)]
    checked: bool,
    /// A scenario has made it contradict itself.
    #[serde(default)]
    damaged: bool,
    reserved: Option<Reservation>,
    #[serde(borrow)]
    pub(crate) claims: Vec<Claim<'a>>,
}

#[derive(Deserialize)]
struct Reservation {
    ms: u64,
}

#[derive(Clone, Deserialize)]
pub(crate) struct Claim<'a> {
    #[serde(borrow)]
    pub(crate) id: Cow<'a, str>,
    #[serde(borrow)]
    pub(crate) owner: Cow<'a, str>,
    #[serde(borrow, default)]
    tag: Cow<'a, str>,
    #[serde(default)]
    mode: StoredMode,
    pub(crate) priority: i32,
    /// As granted, which names its hold. [`parse`] moves that of an upgrade to `upgraded_to`.
    pub(crate) token: Option<u64>,
    #[serde(rename = "upgraded_from")]
    pub(crate) upgraded_to: Option<u64>,
    #[serde(default)]
    pub(crate) upgrading: bool,
    lease_ms: u64,
    renew_every_ms: u64,
    max_skew_ms: Option<u64>,
    #[serde(default)]
    round_trip_ms: u64,
    pub(crate) writer: u64,
    beat: u64,
    #[serde(borrow, default)]
    stamp: Cow<'a, str>,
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

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
enum StoredMode {
    #[default]
    Exclusive,
    Shared,
    Permits {
        count: u32,
        limit: u32,
    },
}

/// A run of writes through which a claim stays the same in some respect.
pub(crate) struct Stay<'a> {
    /// As it was at first.
    pub(crate) claim: &'a Claim<'a>,
    /// The index of the first write that has it so, and of the first after that which does not.
    pub(crate) start: usize,
    pub(crate) end: usize,
    /// The times of those writes. `until` is the end of time if there is no such write.
    pub(crate) from: Duration,
    pub(crate) until: Duration,
}

impl Claim<'_> {
    /// The number of the call that made it.
    pub(crate) fn call(&self) -> Option<u64> {
        self.tag.split(' ').next()?.parse().ok()
    }

    pub(crate) fn tag_bytes(&self) -> usize {
        self.tag.len()
    }

    pub(crate) fn lease(&self) -> Duration {
        Duration::from_millis(self.lease_ms)
    }

    pub(crate) fn round_trip(&self) -> Duration {
        Duration::from_millis(self.round_trip_ms)
    }

    pub(crate) fn renew_every(&self) -> Duration {
        Duration::from_millis(self.renew_every_ms)
    }

    pub(crate) fn max_skew(&self) -> Option<Duration> {
        self.max_skew_ms.map(Duration::from_millis)
    }

    pub(crate) fn mode(&self) -> Mode {
        match self.mode {
            StoredMode::Exclusive => Mode::Exclusive,
            StoredMode::Shared => Mode::Shared,
            StoredMode::Permits { count, limit } => Mode::Permits { count, limit },
        }
    }

    /// Its client's wall clock at its latest heartbeat.
    pub(crate) fn stamp(&self) -> Option<SystemTime> {
        humantime::parse_rfc3339(&self.stamp).ok()
    }

    pub(crate) fn has_heartbeat_of(&self, other: &Self) -> bool {
        (self.writer, self.beat) == (other.writer, other.beat)
    }
}

impl<'a> Write<'a> {
    pub(crate) fn claim(&self, id: &str) -> Option<&Claim<'a>> {
        self.claims.iter().find(|claim| claim.id == id)
    }

    /// The claim that the call with this number made.
    pub(crate) fn claim_of(&self, call: u64) -> Option<&Claim<'a>> {
        self.claims.iter().find(|claim| claim.call() == Some(call))
    }

    pub(crate) fn has_revoked(&self, token: u64) -> bool {
        self.holder(token).is_some_and(|holder| holder.revoked)
    }

    pub(crate) fn holders(&self) -> impl Iterator<Item = &Claim<'a>> + Clone {
        self.claims.iter().filter(|claim| claim.token.is_some())
    }

    /// Whether its writer's wall clock may have been `by` past the end of the claim's lease, which the
    /// record rounds up.
    pub(crate) fn finds_overdue(&self, claim: &Claim<'_>, by: Duration) -> bool {
        let times = claim.stamp().zip(self.wall());
        times.is_some_and(|(stamp, wall)| wall + ROUNDING >= stamp + claim.lease() + by)
    }

    /// Whether its writer's wall clock was less than `time` past that of an earlier write's.
    pub(crate) fn is_within(&self, time: Duration, earlier: &Self) -> bool {
        self.wall() < earlier.wall().map(|wall| wall + time)
    }

    /// What its writer's wall clock read.
    pub(crate) fn wall(&self) -> Option<SystemTime> {
        humantime::parse_rfc3339(&self.updated).ok()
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

    /// The first write that carried the heartbeat which `claim` has in the write at `index`.
    pub(crate) fn heartbeat(&self, index: usize, claim: &Claim<'_>) -> &Write<'a> {
        let has_it =
            |write: &Write<'_>| write.claim(&claim.id).is_some_and(|it| it.has_heartbeat_of(claim));
        let before = self.writes[..index].iter().rposition(|write| !has_it(write));
        &self.writes[before.map_or(0, |before| before + 1)]
    }

    /// The indices of the writes that have a holder with this token.
    pub(crate) fn tenancy(&self, token: u64) -> Option<Range<usize>> {
        let start = self.writes.iter().position(|write| write.holder(token).is_some())?;
        let held = self.writes[start..].iter().take_while(|write| write.holder(token).is_some());
        Some(start..start + held.count())
    }

    /// The index of the write that was the latest at this time.
    pub(crate) fn index_at(&self, at: Duration) -> usize {
        self.writes.partition_point(|write| write.at <= at) - 1
    }

    /// All that the record was in this time.
    pub(crate) fn during(&self, time: Range<Duration>) -> &[Write<'a>] {
        &self.writes[self.index_at(time.start)..=self.index_at(time.end.max(time.start))]
    }

    /// Damage ends every stay, since nobody can act on a damaged record.
    pub(crate) fn stays(
        &'a self,
        same: impl Fn(&Claim<'a>, &Claim<'a>) -> bool,
    ) -> impl Iterator<Item = Stay<'a>> {
        let (mut over, mut open) = (Vec::new(), Vec::<Stay<'a>>::new());
        for (index, write) in self.writes.iter().enumerate() {
            let claims = if write.form == Form::Sound { &write.claims[..] } else { &[] };
            let goes_on =
                |stay: &Stay<'a>, claim| same(stay.claim, claim) && stay.claim.id == claim.id;
            let ended =
                open.extract_if(.., |stay| !claims.iter().any(|claim| goes_on(stay, claim)));
            over.extend(ended.map(|stay| Stay { end: index, until: write.at, ..stay }));
            for claim in claims {
                if open.len() < claims.len() && !open.iter().any(|stay| goes_on(stay, claim)) {
                    let (end, until) = (self.writes.len(), Duration::MAX);
                    open.push(Stay { claim, start: index, end, from: write.at, until });
                }
            }
        }
        over.into_iter().chain(open)
    }

    /// The stretches of time in which the record is absent, or sound and with no holder.
    pub(crate) fn without_holders(&self) -> impl Iterator<Item = Range<Duration>> {
        let is_free = |write: &Write<'_>| {
            write.form != Form::Damaged && write.claims.iter().all(|claim| claim.token.is_none())
        };
        let mut runs = self.writes.chunk_by(move |a, b| is_free(a) == is_free(b)).peekable();
        std::iter::from_fn(move || {
            let run = runs.find(|run| is_free(&run[0]))?;
            Some(run[0].at..runs.peek().map_or(Duration::MAX, |next| next[0].at))
        })
    }

    /// Whether it began with a create that had been sent before the record was last deleted.
    pub(crate) fn is_late_create(&self, stay: &Stay<'_>) -> bool {
        let before = &self.writes[stay.start - 1];
        stay.start > 1 && before.form == Form::Deleted && self.writes[stay.start].sent < before.at
    }

    /// Whether it began with a heartbeat from another writer than the claim's last.
    pub(crate) fn was_renewed_by_id(&self, stay: &Stay<'_>) -> bool {
        let before = self.writes[stay.start - 1].claim(&stay.claim.id);
        before.is_some_and(|before| before.writer != stay.claim.writer)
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
        let (name, writes) = by_key.entry(key).or_insert_with(|| (None, vec![Write::default()]));
        let write = match body.as_deref().map(parse) {
            None => Write::default(),
            Some(None) => {
                let claims = writes[writes.len() - 1].claims.clone();
                Write { form: Form::Damaged, claims, ..Write::default() }
            }
            Some(Some(Record {
                name: own,
                updated,
                write: id,
                unclean,
                checked,
                reserved,
                claims,
                ..
            })) => {
                *name = Some(own);
                let reserved = reserved.map(|it| Duration::from_millis(it.ms));
                Write {
                    form: Form::Sound,
                    updated,
                    id,
                    unclean,
                    is_checked: checked,
                    reserved,
                    claims,
                    ..Write::default()
                }
            }
        };
        writes.push(Write { at: entry.at, sent: *sent, client: entry.client, ..write });
    }
    let logs = by_key.into_iter();
    logs.filter_map(|(key, (name, writes))| {
        Some((name?, Log { key, history_key: key.replacen("lock", "history", 1), writes }))
    })
    .collect()
}

/// A record in a few words, for a timeline.
pub(crate) fn summarise(body: Option<&[u8]>) -> String {
    let Some(record) = body.and_then(parse) else { return "no record".to_owned() };
    let claims = record.claims.iter().map(|claim| {
        let state = match claim.tenure {
            _ if claim.token.is_none() => "waits",
            _ if claim.revoked => "is revoked",
            _ if claim.upgrading => "is upgrading",
            Tenure::Attached => "holds",
            Tenure::Detached => "is detached",
            Tenure::Lingering => "lingers",
        };
        format!("{} {state}", claim.owner)
    });
    let claims = claims.collect::<Vec<_>>().join(", ");
    format!("{}: {}", record.name, if claims.is_empty() { "free" } else { &claims })
}

fn parse(body: &[u8]) -> Option<Record<'_>> {
    let mut record: Record<'_> = serde_json::from_str(std::str::from_utf8(body).ok()?).ok()?;
    for claim in record.claims.iter_mut().filter(|claim| claim.upgraded_to.is_some()) {
        std::mem::swap(&mut claim.token, &mut claim.upgraded_to);
    }
    (record.format <= 2 && !record.damaged).then_some(record)
}
