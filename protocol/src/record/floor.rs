//! How tokens survive the deletion of their record (rule 5).

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::record::{UnknownFields, decode_versioned, encode, format_with, write_id_text};
use crate::{Epoch, Token, Unreadable, WallTime};

/// The key of a namespace's floor. No name maps to it, since every lock's key begins with `lock-`.
pub const FLOOR_KEY: &str = "floor.json";

/// The one record of a namespace that is never deleted.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Floor {
    /// No deleted record had issued a higher token.
    pub token: Token,
    /// The probe saw both a stale delete and a versioned write to a missing key refused.
    pub safe_deletes: bool,
    /// The epoch in which it is *settled*: every guard of an earlier one has ended or returned (rule 11).
    pub epoch: Option<Epoch>,
    unknown: Option<Arc<UnknownFields>>,
}

#[derive(Serialize, Deserialize)]
struct FloorJson {
    format: u64,
    write: SmolStr,
    token: Token,
    safe_deletes: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    epoch: Option<Epoch>,
    #[serde(flatten)]
    unknown: UnknownFields,
}

impl Floor {
    /// The floor of a namespace that has just been probed.
    pub fn new(safe_deletes: bool) -> Self {
        Self { token: Token::default(), safe_deletes, epoch: None, unknown: None }
    }

    /// What replaces a damaged floor: as high as can be known.
    pub fn repaired(damaged: &[u8], safe_deletes: bool, wall: WallTime) -> Self {
        let token = Token::salvage(damaged).max(Token::from_wall(wall));
        Self { token, ..Self::new(safe_deletes) }
    }

    /// The body to store. `write_id` must be fresh.
    pub fn encode(&self, write_id: u64) -> Vec<u8> {
        encode(&FloorJson {
            format: format_with(self.epoch),
            write: write_id_text(write_id),
            token: self.token,
            safe_deletes: self.safe_deletes,
            epoch: self.epoch,
            unknown: self.unknown.as_deref().cloned().unwrap_or_default(),
        })
    }

    /// Reads a stored body.
    pub fn decode(body: &[u8]) -> Result<Self, Unreadable> {
        let json = decode_versioned(body, |json: &FloorJson| (json.format, json.epoch))?;
        let unknown = (!json.unknown.is_empty()).then(|| Arc::new(json.unknown));
        Ok(Self { token: json.token, safe_deletes: json.safe_deletes, epoch: json.epoch, unknown })
    }
}

/// Proof that deletes are safe and that the stored floor has reached a token. Only a [`Raise`] makes
/// one, and [`Core`](crate::Core) deletes nothing without it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ConfirmedFloor(pub(crate) Token, pub(crate) Option<Epoch>);

/// Raises the floor to the last tokens of a batch of free records.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Raise {
    target: Token,
    stored: Option<Floor>,
}

/// What a [`Raise`] needs next.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum RaiseStep {
    /// Read the floor, and pass it to [`Raise::stored`].
    Read,
    /// Write this on the version last read. Pass it to [`Raise::stored`] if that is applied, and call
    /// [`Raise::failed`] on any other outcome.
    Write(Floor),
    /// The records may be deleted.
    Confirmed(ConfirmedFloor),
    /// This store cannot delete safely, so the records stay.
    Unsafe,
}

impl Raise {
    /// Starts raising the floor to `target`.
    pub fn to(target: Token) -> Self {
        Self { target, stored: None }
    }

    /// What to do next.
    pub fn step(&self) -> RaiseStep {
        match &self.stored {
            None => RaiseStep::Read,
            Some(floor) if !floor.safe_deletes => RaiseStep::Unsafe,
            Some(floor) if floor.token >= self.target => {
                RaiseStep::Confirmed(ConfirmedFloor(self.target, floor.epoch))
            }
            Some(floor) => RaiseStep::Write(Floor { token: self.target, ..floor.clone() }),
        }
    }

    /// The floor that the next write is conditional on.
    pub fn seen(&self) -> Option<&Floor> {
        self.stored.as_ref()
    }

    /// The store has shown that it holds `floor`.
    pub fn stored(&mut self, floor: Floor) {
        self.stored = Some(floor);
    }

    /// The write was refused, or its outcome is unknown.
    pub fn failed(&mut self) {
        self.stored = None;
    }
}
