//! Reads formats 1 and 2, as `docs/format.md` describes them.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::{
    Claim, ClaimId, Epoch, Heartbeat, Hold, Label, Mode, Notice, Record, Reservation, Tenure,
    UnknownFields, Writer,
};
use crate::{Name, Token, WallTime};

/// The newest format that this release reads.
const FORMAT: u64 = 2;

/// Only a body with an epoch has format 2, which keeps out the clients that know nothing of epochs.
pub(crate) fn format_with(epoch: Option<Epoch>) -> u64 {
    if epoch.is_some() { 2 } else { 1 }
}

/// The largest body that is written or read.
pub const MAX_RECORD_BYTES: usize = 4 << 20;

/// The largest integer that every JSON library carries exactly.
pub(super) const MAX_EXACT: u64 = (1 << 53) - 1;

/// Why a stored body cannot be used. What cannot be understood is never free (rule 10).
#[derive(Clone, Debug, PartialEq, Eq, Hash, thiserror::Error)]
pub enum Unreadable {
    /// It is not a record of any format.
    #[error("is damaged ({0})")]
    Damaged(String),
    /// A later release wrote it.
    #[error("has format {0}, and this release reads only up to format {FORMAT}")]
    NewerFormat(u64),
}

impl Unreadable {
    /// A sound record under a key that is not its lock's.
    pub fn another_locks() -> Self {
        Self::Damaged("it is another lock's".to_owned())
    }
}

#[derive(Deserialize)]
struct RecordJson {
    format: u64,
    name: Name,
    #[serde(rename = "write")]
    _write: SmolStr,
    updated: WallTime,
    token: Token,
    checked: bool,
    epoch: Option<Epoch>,
    #[serde(default)]
    unclean: bool,
    #[serde(default)]
    ousted: Vec<ClaimId>,
    #[serde(default)]
    notices: Vec<Notice>,
    reserved: Option<ReservationJson>,
    claims: Vec<ClaimJson>,
    #[serde(flatten)]
    unknown: UnknownFields,
}

#[derive(Deserialize)]
struct ClaimJson {
    id: ClaimId,
    owner: SmolStr,
    host: SmolStr,
    pid: u32,
    tag: Option<SmolStr>,
    mode: Mode,
    priority: i32,
    token: Option<Token>,
    since: WallTime,
    lease_ms: Exact,
    renew_every_ms: Exact,
    round_trip_ms: Option<Exact>,
    max_skew_ms: Option<Exact>,
    writer: Exact,
    beat: Exact,
    stamp: WallTime,
    #[serde(default)]
    tenure: Tenure,
    #[serde(default)]
    revoked: bool,
    #[serde(default)]
    takeover: bool,
    #[serde(default)]
    after_unclean: bool,
    #[serde(default)]
    upgrading: bool,
    upgraded_from: Option<Token>,
    #[serde(default)]
    history: bool,
    #[serde(default)]
    detaches: bool,
    password: Option<SmolStr>,
    #[serde(default)]
    holding: Vec<Hold>,
    #[serde(flatten)]
    unknown: UnknownFields,
}

#[derive(Serialize, Deserialize)]
pub(super) struct ReservationJson {
    writer: Exact,
    ms: Exact,
}

/// A client that rounded somebody's heartbeat as it rewrote the record would make it look like another.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(try_from = "u64")]
struct Exact(u64);

impl TryFrom<u64> for Exact {
    type Error = &'static str;

    fn try_from(number: u64) -> Result<Self, Self::Error> {
        if number <= MAX_EXACT { Ok(Self(number)) } else { Err("a number must be below 2^53") }
    }
}

impl Record {
    /// Reads a stored body, and the name of the lock that it belongs to.
    pub fn decode(body: &[u8]) -> Result<(Name, Self), Unreadable> {
        let json = decode_versioned(body, |json: &RecordJson| (json.format, json.epoch))?;
        let record = Self {
            token: json.token,
            checked: json.checked,
            epoch: json.epoch,
            claims: json.claims.into_iter().map(Claim::from).collect(),
            unclean: json.unclean,
            evicted: json.ousted,
            notices: json.notices,
            reservation: json.reserved.map(Into::into),
            updated: json.updated,
            unknown: (!json.unknown.is_empty()).then(|| Arc::new(json.unknown)),
        };
        match record.contradiction() {
            Some(what) => Err(Unreadable::Damaged(what.to_owned())),
            None => Ok((json.name, record)),
        }
    }

    /// Reads the stored body of the lock `name`.
    pub fn decode_for(name: &Name, body: &[u8]) -> Result<Self, Unreadable> {
        match Self::decode(body)? {
            (found, record) if found == *name => Ok(record),
            _ => Err(Unreadable::another_locks()),
        }
    }

    /// Something that the edits rely on and that no sequence of them breaks.
    fn contradiction(&self) -> Option<&'static str> {
        let (mut ids, may_have_holders) = (BTreeSet::new(), self.checked || self.epoch.is_some());
        if !self.claims.iter().all(|claim| ids.insert(&claim.id)) {
            Some("two claims have one id")
        } else if self.waiters().any(Claim::holds) {
            Some("a holder stands behind a waiter")
        } else if self.holders().any(|claim| !may_have_holders || claim.token > Some(self.token)) {
            Some("a holder has a token that was never issued")
        } else if !Mode::can_share(self.holders().map(|claim| claim.mode)) {
            Some("its holders conflict")
        } else if self.token.next().is_none() && self.holders().next().is_none() {
            Some("its tokens have run out")
        } else {
            None
        }
    }
}

pub(crate) fn write_id_text(write_id: u64) -> SmolStr {
    smol_str::format_smolstr!("{write_id:016x}")
}

pub(crate) fn encode(json: &impl Serialize) -> Vec<u8> {
    let mut body = Vec::with_capacity(512);
    serde_json::to_writer(&mut body, json).expect("every key is text, and a Vec takes any write");
    body.push(b'\n');
    body
}

/// Decodes a body, and tells a newer format from damage even if nothing else about it is familiar.
pub(crate) fn decode_versioned<T: DeserializeOwned>(
    body: &[u8],
    header: impl Fn(&T) -> (u64, Option<Epoch>),
) -> Result<T, Unreadable> {
    #[derive(Deserialize)]
    struct AnyFormat {
        format: u64,
    }

    if body.len() > MAX_RECORD_BYTES {
        return Err(Unreadable::Damaged(format!("it is over {MAX_RECORD_BYTES} bytes long")));
    }
    // Checking the whole text at once is faster than checking each string in it.
    let text = str::from_utf8(body).map_err(|error| Unreadable::Damaged(error.to_string()))?;
    let cause = match serde_json::from_str(text) {
        Ok(json) => match header(&json) {
            (format, epoch) if format == format_with(epoch) => return Ok(json),
            (1..=FORMAT, _) => "format 2 has an epoch, and format 1 has none".to_owned(),
            _ => "there is no such format".to_owned(),
        },
        // A store says so why it cannot read an entry.
        Err(error) => serde_json::from_str(text).unwrap_or_else(|_| error.to_string()),
    };
    match serde_json::from_str(text) {
        Ok(AnyFormat { format }) if format > FORMAT => Err(Unreadable::NewerFormat(format)),
        _ => Err(Unreadable::Damaged(cause.chars().take(200).collect())),
    }
}

/// Rounds up, so that others never wait for less than the claimant relies on.
pub(super) fn millis(time: Duration) -> u64 {
    let part = time.subsec_nanos().div_ceil(1_000_000);
    time.as_secs().saturating_mul(1000).saturating_add(part.into()).min(MAX_EXACT)
}

impl From<Reservation> for ReservationJson {
    fn from(reservation: Reservation) -> Self {
        Self { writer: Exact(reservation.writer.0), ms: Exact(millis(reservation.time)) }
    }
}

impl From<ReservationJson> for Reservation {
    fn from(json: ReservationJson) -> Self {
        Self { writer: Writer(json.writer.0), time: Duration::from_millis(json.ms.0) }
    }
}

impl From<ClaimJson> for Claim {
    fn from(json: ClaimJson) -> Self {
        Self {
            id: json.id,
            mode: json.mode,
            priority: json.priority,
            takeover: json.takeover,
            lease: Duration::from_millis(json.lease_ms.0),
            renew_every: Duration::from_millis(json.renew_every_ms.0),
            heartbeat: Heartbeat { writer: Writer(json.writer.0), count: json.beat.0 },
            round_trip: Duration::from_millis(json.round_trip_ms.map_or(0, |ms| ms.0)),
            stamp: json.stamp,
            since: json.since,
            max_skew: json.max_skew_ms.map(|skew| Duration::from_millis(skew.0)),
            tenure: json.tenure,
            revoked: json.revoked,
            token: json.token,
            upgrading: json.upgrading,
            upgraded_from: json.upgraded_from,
            after_unclean: json.after_unclean,
            label: Some(Arc::new(Label {
                owner: json.owner,
                host: json.host,
                pid: json.pid,
                tag: json.tag,
                password: json.password,
                holding: json.holding,
                history: json.history,
                detaches: json.detaches,
                unknown: json.unknown,
            })),
        }
    }
}
