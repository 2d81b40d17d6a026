//! What outlives a lock's claims: its value, its history and its finished periods (rule 13).
//!
//! Each has a key of its own beside the record, so no cleanup removes it, and a lock that has none of them
//! pays nothing. They change by a read and a conditional write, and each change is safe to repeat.

mod history;
mod value;

use bytes::Bytes;
pub use history::{Ending, History, HistoryEntry, Note, Period, Run};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;
pub use value::{Holder, MAX_VALUE_BYTES, Value};

use crate::record::{decode_versioned, encode, format_with, write_id_text};
use crate::{Name, Token, Unreadable};

/// One use of a key beside a record.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum SideOp {
    /// Read the value as this holder.
    Get(Holder),
    /// Replace the value as this holder, which must be exclusive.
    Put(Holder, Bytes),
    /// Only find out whether the period is still to be run.
    Peek(Period),
    /// Add to the history.
    Note(Note),
    /// Delete the value.
    PurgeValue,
    /// Delete the history and the periods.
    PurgeHistory,
}

/// What a [`SideOp`] has come to.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Verdict {
    /// It is done. A read has this value.
    Done(Option<Bytes>),
    /// A holder with this higher token has touched the value.
    Fenced(Token),
    /// The period is not to be run again.
    Finished(Run),
}

/// What must be stored, on the version that was read, before the verdict stands.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Change {
    None,
    Write(Vec<u8>),
    Delete,
}

#[derive(Serialize, Deserialize)]
struct Envelope<T> {
    format: u64,
    name: Name,
    write: SmolStr,
    #[serde(flatten)]
    content: T,
}

impl SideOp {
    pub(crate) fn key(&self, name: &Name) -> String {
        match self {
            Self::Get(_) | Self::Put(..) | Self::PurgeValue => Value::key(name),
            Self::Peek(_) | Self::Note(_) | Self::PurgeHistory => History::key(name),
        }
    }

    /// Decides by what the key holds. `write_id` must be fresh.
    pub(crate) fn apply(
        &self,
        name: &Name,
        stored: Option<&[u8]>,
        (write_id, max_bytes): (u64, usize),
    ) -> Result<(Change, Verdict), Unreadable> {
        let done = Verdict::Done(None);
        Ok(match self {
            Self::Get(holder) | Self::Put(holder, _) => {
                let mut value = Value::decode(name, stored)?;
                let has_moved = match value.admit(holder) {
                    Ok(has_moved) => has_moved,
                    Err(fence) => return Ok((Change::None, Verdict::Fenced(fence))),
                };
                if let Self::Put(_, bytes) = self {
                    value.bytes = Some(bytes.clone());
                    (Change::Write(value.encode(name, write_id)), done)
                } else {
                    let change = has_moved.then(|| Change::Write(value.encode(name, write_id)));
                    (change.unwrap_or(Change::None), Verdict::Done(value.bytes))
                }
            }
            Self::Peek(period) => {
                let run = History::decode(name, stored)?.finished(period);
                (Change::None, run.map_or(done, Verdict::Finished))
            }
            Self::Note(note) => {
                let before = History::decode(name, stored)?;
                match before.with(note) {
                    Err(run) => (Change::None, Verdict::Finished(run)),
                    Ok(after) if after == before => (Change::None, done),
                    Ok(after) => (Change::Write(after.encode(name, write_id, max_bytes)), done),
                }
            }
            Self::PurgeValue | Self::PurgeHistory => {
                (stored.map_or(Change::None, |_| Change::Delete), done)
            }
        })
    }
}

fn seal(content: &impl Serialize, name: &Name, write_id: u64) -> Vec<u8> {
    let (format, write) = (format_with(None), write_id_text(write_id));
    encode(&Envelope { format, name: name.clone(), write, content })
}

/// An absent key stands for the default.
fn open<T: Default + DeserializeOwned>(name: &Name, body: Option<&[u8]>) -> Result<T, Unreadable> {
    let Some(body) = body else { return Ok(T::default()) };
    match decode_versioned(body, |it: &Envelope<T>| (it.format, None))? {
        envelope if envelope.name == *name => Ok(envelope.content),
        _ => Err(Unreadable::another_locks()),
    }
}
