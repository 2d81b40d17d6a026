//! What became of one client's requests.

use std::time::Duration;

use rustc_hash::FxHashMap;

use crate::Mishap;
use crate::history::{Answer, Entry, Event, RequestKind};

pub(super) struct Request<'a> {
    pub(super) key: &'a str,
    pub(super) kind: RequestKind,
    pub(super) sent: Duration,
    pub(super) mishap: Option<Mishap>,
    pub(super) answer: Option<Answer>,
    /// When its reply reached a client that still waited for it.
    pub(super) delivered: Option<Duration>,
}

/// Whether it is the scratch key on which a store is tested at its first use.
pub(super) fn is_probe(key: &str) -> bool {
    key.starts_with("probe-")
}

impl Request<'_> {
    pub(super) fn is_probe(&self) -> bool {
        is_probe(self.key)
    }

    /// Any record that is written twice in a short time may count as busy, so its client listens for knocks.
    pub(super) fn is_knock(&self) -> bool {
        self.key.starts_with("knock-")
    }

    /// The store answered it with an error. A refusal of its version is none.
    pub(super) fn failed(&self) -> bool {
        matches!(self.answer, Some(Answer::Failed | Answer::TooSoon))
    }
}

/// The requests among one client's entries, in order.
pub(super) fn requests<'a>(entries: &[&'a Entry]) -> Vec<Request<'a>> {
    let (mut all, mut places) = (Vec::new(), FxHashMap::default());
    for entry in entries {
        match &entry.event {
            Event::Sent { request, kind, key, mishap } => {
                let (kind, sent, mishap) = (*kind, entry.at, *mishap);
                places.insert(request, all.len());
                all.push(Request { key, kind, sent, mishap, answer: None, delivered: None });
            }
            Event::Served(request, answer) if let Some(place) = places.get(request) => {
                all[*place].answer = Some(*answer);
            }
            Event::Delivered(request) if let Some(place) = places.get(request) => {
                all[*place].delivered = Some(entry.at);
            }
            _ => {}
        }
    }
    all
}
