//! The steps that change what is stored behind the clients' backs.

use serde_json::{Value, json};

use super::Caller;
use crate::FaultKind;
use crate::check::{LATER_FIELD, has_later_field};
use crate::scenario::Key;
use crate::world::lock;

/// How a body of format 1 begins.
const SOUND: &[u8] = br#"{"format":1"#;

fn is_sound(body: &[u8]) -> bool {
    body.starts_with(SOUND) && body.ends_with(b"}\n")
}

impl Caller {
    /// Cuts the end off a record, makes it contradict itself, or gives it a format that nobody knows. Its
    /// last token can still be made out, so Fencing has no excuse.
    pub(super) fn damage(&self, key: &str, dice: u64) {
        let mut state = self.client.world.state();
        let Some(body) = state.peek(key).filter(|body| is_sound(body)) else { return };
        let damaged = match self.op.has(Key::Newer) {
            true => [br#"{"format":9"#, &body[SOUND.len()..]].concat(),
            false => contradict(&body, dice).unwrap_or_else(|| body[..body.len() - 2].to_vec()),
        };
        state.overwrite(key, damaged.into());
        lock(&self.run_state.coverage).count(FaultKind::Damage.name());
    }

    /// Adds a field to all that the store has of a lock, as a later release might.
    pub(super) fn extend(&self, key: &str) {
        let mut state = self.client.world.state();
        let beside = |kind| key.replacen("lock", kind, 1);
        for key in [key, &beside("history"), &beside("value"), "floor.json"] {
            if let Some(body) =
                state.peek(key).filter(|body| is_sound(body) && !has_later_field(body))
            {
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
        4 => holder.map(|_| ("checked", json!(false)))?,
        5 => ("token", json!(holder?["token"].as_u64()? - 1)),
        _ => return None,
    };
    // The checker goes by the mark, and a client that accepts the record writes that back.
    (record["last token"], record["damaged"]) = (record["token"].clone(), json!(true));
    record[field] = value;
    serde_json::to_vec(&record).ok()
}
