//! How a client that keeps losing the race for a record is heard (rule 8).
//!
//! It knocks on a key of its own that nobody races for. Those who keep the record busy read that key
//! now and then, and reserve a write for it.

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::json::ReservationJson;
use super::{Name, Reservation, encode, format_with, write_id_text};

/// A request for a reservation.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Knock {
    /// The lock.
    pub name: Name,
    /// What it asks for.
    pub reservation: Reservation,
}

#[derive(Serialize, Deserialize)]
struct KnockJson {
    format: u64,
    write: SmolStr,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reserve: Option<ReservationJson>,
}

impl Knock {
    /// Where to knock for the record at `record_key`. Locks share 16 keys, so none needs deleting.
    pub fn key(record_key: &str) -> String {
        let last_digit = record_key.trim_end_matches(".json").chars().next_back();
        format!("knock-{}.json", last_digit.unwrap_or('0'))
    }

    /// The body to store: a knock, or that there is none. `write_id` must be fresh.
    pub fn encode(knock: Option<&Self>, write_id: u64) -> Vec<u8> {
        encode(&KnockJson {
            format: format_with(None),
            write: write_id_text(write_id),
            name: knock.map(|knock| knock.name.clone()),
            reserve: knock.map(|knock| knock.reservation.into()),
        })
    }

    /// The knock in a stored body. Nothing rests on one, so what cannot be understood is none.
    pub fn decode(body: &[u8]) -> Option<Self> {
        let json: KnockJson = serde_json::from_slice(body).ok()?;
        Some(Self { name: json.name?, reservation: json.reserve?.into() })
    }
}
