//! A lock's value: a register that refuses a holder once a later one has touched it.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::record::UnknownFields;
use crate::{ClaimId, Name, Token, Unreadable};

/// The largest value. In base64 it still fits the smallest body that any store takes.
pub const MAX_VALUE_BYTES: usize = 32 << 10;

/// How many holders a value remembers.
const HOLDERS_KEPT: usize = 8;

/// What a value's key holds.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Value {
    /// The highest token of any exclusive holder that has read or written it.
    pub fence: Token,
    /// The latest of those holders, newest first, so that a stale id can be told from a wrong one.
    pub holders: Vec<ClaimId>,
    /// `None` until the first write.
    #[serde(rename = "value", serialize_with = "to_base64", deserialize_with = "from_base64")]
    pub bytes: Option<Bytes>,
    #[serde(flatten)]
    unknown: UnknownFields,
}

/// On whose behalf a value is used.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Holder {
    /// Its claim.
    pub id: ClaimId,
    /// Its fencing token.
    pub token: Token,
    /// Only an exclusive holder moves the fence. A reader would shut out the others that it shares with.
    pub is_exclusive: bool,
}

impl Value {
    /// The key of a lock's value.
    pub fn key(name: &Name) -> String {
        name.side_key("value")
    }

    /// Reads what that key holds, if anything.
    pub fn decode(name: &Name, body: Option<&[u8]>) -> Result<Self, Unreadable> {
        super::open(name, body)
    }

    /// The body to store. `write_id` must be fresh.
    pub fn encode(&self, name: &Name, write_id: u64) -> Vec<u8> {
        super::seal(self, name, write_id)
    }

    /// Lets a holder in, and returns whether that has moved the fence. A read must move it too, or a stale
    /// write could land between a successor's read and the write that is based on it.
    pub(super) fn admit(&mut self, holder: &Holder) -> Result<bool, Token> {
        if holder.token < self.fence {
            return Err(self.fence);
        }
        let moves = holder.is_exclusive && holder.token > self.fence;
        if moves {
            self.fence = holder.token;
            self.holders.retain(|id| *id != holder.id);
            self.holders.insert(0, holder.id.clone());
            self.holders.truncate(HOLDERS_KEPT);
        }
        Ok(moves)
    }
}

fn to_base64<S: Serializer>(bytes: &Option<Bytes>, serializer: S) -> Result<S::Ok, S::Error> {
    bytes.as_ref().map(|bytes| STANDARD.encode(bytes)).serialize(serializer)
}

fn from_base64<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Bytes>, D::Error> {
    let decode = |text: String| STANDARD.decode(text).map(Bytes::from).map_err(de::Error::custom);
    Option::<String>::deserialize(deserializer)?.map(decode).transpose()
}
