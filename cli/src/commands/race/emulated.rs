//! A recipe's operations on a store that has only conditional writes and deletes.
//!
//! A play sends one request at a time to keys that nobody else knows. So a read followed by a
//! conditional write has the effect of a plain one.

use std::collections::HashMap;
use std::sync::Arc;

use leasehold::store::{Deleted, Store, StoreError, Version, Written};
use leasehold_model::races::{Change, ChangeKind, OnlyIf};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

pub(super) struct Emulated {
    store: Arc<dyn Store>,
    deadlines: HashMap<String, Instant>,
    writes: u64,
}

/// A store may assume that no body is written twice.
#[derive(Serialize, Deserialize)]
struct Envelope {
    write: u64,
    body: String,
}

impl Emulated {
    pub(super) const METHOD: &str = "Reads and conditional writes were the store's own. A plain \
        write or delete was a read and a conditional one, and this program deleted keys whose TTL \
        had run out.";

    pub(super) fn new(store: Arc<dyn Store>) -> Self {
        Self { store, deadlines: HashMap::new(), writes: 0 }
    }

    pub(super) async fn get(&mut self, key: &str) -> Result<Option<(String, String)>, StoreError> {
        if self.deadlines.get(key).is_some_and(|deadline| *deadline <= Instant::now()) {
            self.deadlines.remove(key);
            if let Some(object) = self.store.read(key).await? {
                self.store.delete(key, &object.version).await?;
            }
        }
        Ok(self.store.read(key).await?.map(|object| {
            // The play reports a body that it cannot parse, such as an empty one.
            let envelope = serde_json::from_slice::<Envelope>(&object.body);
            (envelope.map(|it| it.body).unwrap_or_default(), object.version.as_str().into())
        }))
    }

    pub(super) async fn change(&mut self, change: &Change) -> Result<Option<String>, StoreError> {
        let key = change.key.as_str();
        let current = self.get(key).await?;
        let expected = match (&change.only_if, current) {
            (OnlyIf::Always, current) => current.map(|(_, version)| version),
            (OnlyIf::Absent, _) => None,
            (OnlyIf::Version(version), _) => Some(version.clone()),
            (OnlyIf::Body(meant), Some((body, version))) if *meant == body => Some(version),
            (OnlyIf::Body(_), _) => return Ok(None),
        };
        let version = self.send(key, &change.kind, expected.map(Version::new)).await?;
        if version.is_some() {
            self.deadlines.remove(key);
            self.deadlines.extend(change.ttl.map(|ttl| (key.into(), Instant::now() + ttl)));
        }
        Ok(version.map(|version| version.as_str().into()))
    }

    async fn send(
        &mut self,
        key: &str,
        kind: &ChangeKind,
        expected: Option<Version>,
    ) -> Result<Option<Version>, StoreError> {
        sleep(self.store.limits().write_interval).await;
        Ok(match (kind, expected) {
            (ChangeKind::Set(body), expected) => {
                self.writes += 1;
                let envelope = Envelope { write: self.writes, body: body.clone() };
                let body = serde_json::json!(envelope).to_string();
                match self.store.write(key, body.into(), expected.as_ref()).await? {
                    Written::Applied(version) => Some(version),
                    _ => None,
                }
            }
            (_, None) => None,
            (ChangeKind::Delete, Some(version)) => {
                (self.store.delete(key, &version).await? == Deleted::Applied).then_some(version)
            }
            (ChangeKind::Expire, Some(version)) => {
                self.store.read(key).await?.map(|it| it.version).filter(|it| *it == version)
            }
        })
    }
}
