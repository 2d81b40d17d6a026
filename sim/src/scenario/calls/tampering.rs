//! The steps that change what is stored behind the clients' backs.

use leasehold::store::Bytes;
use serde_json::{Value, json};

use super::Caller;
use crate::FaultKind;
use crate::check::{LATER_FIELD, has_later_field};
use crate::scenario::Key;
use crate::world::lock;

/// How a body begins, up to the digit of its format.
const FORMAT: &[u8] = br#"{"format":"#;

/// The digit of a body's format, unless it has been damaged.
fn format_of(body: &[u8]) -> Option<u8> {
    let digit = body.strip_prefix(FORMAT)?.first().copied();
    digit.filter(|digit| matches!(digit, b'1' | b'2') && body.ends_with(b"}\n"))
}

/// The key of what is kept beside the record at `key`.
fn key_of(part: &str, key: &str) -> String {
    if part == "floor" { "floor.json".to_owned() } else { key.replacen("lock", part, 1) }
}

impl Caller {
    /// Cuts the end off a record, makes it contradict itself, or gives it a format that nobody knows. Its
    /// last token can still be made out, so Fencing has no excuse.
    pub(super) fn damage(&self, key: &str, dice: u64) {
        let mut state = self.client.world.state();
        let part = self.op.word(Key::Part).map(|part| key_of(part, key));
        let key = part.as_deref().unwrap_or(key);
        let Some(body) = state.peek(key).filter(|it| format_of(it).is_some()) else { return };
        let contradicted = || contradict(&body, dice).filter(|_| part.is_none());
        let damaged = match self.op.has(Key::Newer) {
            true => [FORMAT, b"9", &body[FORMAT.len() + 1..]].concat(),
            false => contradicted().unwrap_or_else(|| body[..body.len() - 2].to_vec()),
        };
        state.overwrite(key, damaged.into());
        lock(&self.run_state.coverage).count(FaultKind::Damage.name());
    }

    /// Adds a field to all that the store has of a lock, as a later release might.
    pub(super) fn extend(&self, key: &str) {
        let mut state = self.client.world.state();
        for key in &["lock", "history", "value", "floor"].map(|part| key_of(part, key)) {
            let is_plain = |body: &Bytes| format_of(body) == Some(b'1') && !has_later_field(body);
            if let Some(body) = state.peek(key).filter(is_plain) {
                state.overwrite(key, [&body[..body.len() - 2], LATER_FIELD].concat().into());
            }
        }
    }
}

/// Good JSON that no client could have written. `None` if the dice choose a way that does not apply.
fn contradict(body: &[u8], dice: u64) -> Option<Vec<u8>> {
    let mut record: Value = serde_json::from_slice(body).ok()?;
    let holder = record["claims"].get(0).filter(|claim| claim["token"].is_u64()).cloned();
    let twin = |changes: Value| {
        let mut twin = holder.as_ref()?.as_object()?.clone();
        twin.extend(changes.as_object()?.clone());
        Some(twin)
    };
    let (field, value) = match dice % 8 {
        0 => ("name", json!("another lock")),
        1 => ("claims", json!([holder, twin(json!({ "token": null }))?])),
        2 => ("claims", json!([twin(json!({ "id": "waiter", "token": null }))?, holder])),
        3 => ("claims", json!([holder, twin(json!({ "id": "rival", "mode": "exclusive" }))?])),
        4 => holder.filter(|_| record["format"] == 1).map(|_| ("checked", json!(false)))?,
        5 => ("token", json!(holder?["token"].as_u64()? - 1)),
        _ => return None,
    };
    // The checker goes by the mark, and a client that accepts the record writes that back.
    (record["last token"], record["damaged"]) = (record["token"].clone(), json!(true));
    record[field] = value;
    serde_json::to_vec(&record).ok()
}
