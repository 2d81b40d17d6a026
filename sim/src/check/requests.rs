//! What became of one client's requests.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::Mishap;
use crate::history::{Answer, Event, History};

pub(super) struct Request<'a> {
    pub(super) key: &'a str,
    pub(super) sent: Duration,
    pub(super) mishap: Option<Mishap>,
    answer: Option<Answer>,
    /// When its reply reached a client that still waited for it.
    pub(super) delivered: Option<Duration>,
}

impl Request<'_> {
    /// The store answered it with an error. A refusal of its version is none.
    pub(super) fn failed(&self) -> bool {
        matches!(self.answer, Some(Answer::Failed | Answer::TooSoon))
    }
}

/// Those that were sent by `until`, in order.
pub(super) fn requests(history: &History, client: usize, until: Duration) -> Vec<Request<'_>> {
    let mut all = BTreeMap::new();
    for entry in history.entries.iter().filter(|entry| entry.client == Some(client)) {
        match &entry.event {
            Event::Sent { request, key, mishap, .. } if entry.at <= until => {
                let (sent, mishap) = (entry.at, *mishap);
                all.insert(*request, Request { key, sent, mishap, answer: None, delivered: None });
            }
            Event::Served(request, answer) => {
                all.entry(*request).and_modify(|it| it.answer = Some(*answer));
            }
            Event::Delivered(request) => {
                all.entry(*request).and_modify(|it| it.delivered = Some(entry.at));
            }
            _ => {}
        }
    }
    all.into_values().collect()
}
