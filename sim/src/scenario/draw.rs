//! A history as a timeline. Only the requests that change a queue or meet a mishap are drawn.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use leasehold::{LostReason, Mode};
use leasehold_model::timeline::{LaneKind, Step, Timeline};

use super::phrases::{Phrase, fate};
use crate::check::summarise;
use crate::history::{Access, Answer, Entry, Event, Grant, History, Outcome, RequestKind};
use crate::{Fault, Mishap, Violation};

struct Renderer<'a> {
    timeline: Timeline,
    store: usize,
    resource: usize,
    lanes: BTreeMap<usize, usize>,
    /// What each request made the store hold, if that was news.
    changes: BTreeMap<u64, String>,
    tokens: BTreeSet<(&'a str, u64)>,
    /// The step of each request that is drawn.
    requests: BTreeMap<u64, usize>,
    /// Each valid guard's bar, and until when it is valid.
    guards: BTreeMap<u64, (usize, Duration)>,
    /// The guard whose renewal is the latest step, and that step.
    renewal: Option<(u64, usize)>,
}

pub(super) fn draw(
    history: &History,
    title: &str,
    until: Duration,
    violation: Option<&Violation>,
) -> Timeline {
    let entries = &history.entries[..history.entries.partition_point(|entry| entry.at <= until)];
    let mut timeline = Timeline::new(title);
    let mut clients: Vec<usize> = entries.iter().filter_map(|entry| entry.client).collect();
    clients.sort_by_key(|client| &history.clients[*client]);
    clients.dedup();
    let lane = |client: usize| (client, timeline.lane(&history.clients[client], LaneKind::Client));
    let lanes = clients.into_iter().map(lane).collect();
    let store = timeline.lane("store", LaneKind::Store);
    let accessed = entries.iter().any(|entry| matches!(entry.event, Event::Accessed(_)));
    let resource = if accessed { timeline.lane("resource", LaneKind::Resource) } else { store };
    let tokens = entries.iter().filter_map(|entry| match &entry.event {
        Event::Granted(grant) => Some((&*grant.name, grant.token)),
        _ => None,
    });
    let (changes, tokens) = (changes(entries), tokens.collect());
    let (requests, guards, renewal) = Default::default();
    let mut renderer =
        Renderer { timeline, store, resource, lanes, changes, tokens, requests, guards, renewal };
    for entry in entries {
        renderer.expire(entry.at);
        renderer.add(entry);
    }
    renderer.expire(until);
    if let Some(violation) = violation {
        renderer.timeline.conclude(violation.property.to_string(), &violation.detail);
    }
    renderer.timeline
}

fn changes(entries: &[Entry]) -> BTreeMap<u64, String> {
    let (mut latest, mut changes) = (BTreeMap::new(), BTreeMap::new());
    for pair in entries.windows(2) {
        if let (Event::Served(request, _), Event::Stored { key, body, .. }) =
            (&pair[0].event, &pair[1].event)
            && key.starts_with("lock-")
        {
            let summary = summarise(body.as_deref());
            if latest.insert(key, summary.clone()).as_ref() != Some(&summary) {
                changes.insert(*request, summary);
            }
        }
    }
    changes
}

impl Renderer<'_> {
    fn add(&mut self, entry: &Entry) {
        let lane = entry.client.map(|client| self.lanes[&client]);
        let step = |text: String| match lane {
            Some(lane) => Step::new(entry.at, lane, text),
            None => Step::everyone(entry.at, format!("everyone: {text}")),
        };
        let step = match &entry.event {
            Event::Called(call) => step(call.text.clone()),
            Event::Finished(_, Outcome::Busy) => step("finds it busy".to_owned()),
            Event::Finished(_, Outcome::Failed(kind)) => step(format!("gets the error {kind:?}")),
            Event::Finished(_, Outcome::Dropped) => step("its call is dropped".to_owned()),
            Event::Fault(Fault::NextRequest(_) | Fault::NextWrite(_)) => return,
            Event::Fault(fault) => step(Phrase(*fault).to_string()).fault(),
            Event::Granted(grant) => return self.grant(step(format!("has {}", grant.name)), grant),
            Event::Valid { guard, until } => {
                return self.renew(step(format!("is valid until {until:.3?}")), *guard, *until);
            }
            Event::Ended(guard, LostReason::Released) => {
                return self.end(step("lets go".to_owned()), *guard);
            }
            Event::Ended(guard, why) => return self.end(step(format!("loses it: {why}")), *guard),
            Event::Sent { request, kind, key, mishap } => {
                return self.send(step(describe(*kind, key)), *request, *mishap);
            }
            Event::Served(request, answer) => return self.serve(entry.at, *request, *answer),
            Event::Succeeded(_) => step("has succeeded".to_owned()),
            Event::Upgraded { outcome: Outcome::Failed(kind), .. } => {
                step(format!("cannot upgrade: {kind:?}"))
            }
            Event::ValueUsed { name, updates, by, .. } => {
                let verb = if by.is_some() { "has written" } else { "has read" };
                step(format!("{verb} the value of {name}, with {} updates", updates.len()))
            }
            Event::Accessed(access) => step(self.describe_access(access)).to(self.resource),
            _ => return,
        };
        self.timeline.push(step);
    }

    fn grant(&mut self, step: Step, grant: &Grant) {
        let (lane, token) = (step.lane.unwrap_or(self.store), self.token(&grant.name, grant.token));
        self.timeline.push(step);
        self.guards.insert(grant.guard, (self.timeline.leases.len(), grant.until));
        let bar = self.timeline.begin_lease(lane, token);
        (bar.lock, bar.shared) = (grant.name.to_string(), grant.mode != Mode::Exclusive);
    }

    /// Of several renewals with nothing between them, only the last is drawn.
    fn renew(&mut self, step: Step, guard: u64, until: Duration) {
        let Some((_, valid_until)) = self.guards.get_mut(&guard) else { return };
        *valid_until = until;
        if self.renewal == Some((guard, self.timeline.steps.len() - 1)) {
            self.timeline.steps.pop();
        }
        self.renewal = Some((guard, self.timeline.push(step)));
    }

    fn end(&mut self, step: Step, guard: u64) {
        if let Some((bar, _)) = self.guards.remove(&guard) {
            self.timeline.leases[bar].until = Some(self.timeline.push(step));
        }
    }

    fn expire(&mut self, now: Duration) {
        while let Some((&guard, &(bar, until))) =
            self.guards.iter().filter(|(_, (_, until))| *until < now).min_by_key(|(_, it)| it.1)
        {
            let at = self.timeline.steps.last().map_or(until, |last| last.at.max(until));
            self.end(Step::new(at, self.timeline.leases[bar].lane, "its lease runs out"), guard);
        }
    }

    fn send(&mut self, mut step: Step, request: u64, mishap: Option<Mishap>) {
        if let Some(mishap) = mishap {
            step.text = format!("{}, which {}", step.text, fate(mishap));
            step = step.fault();
        } else if !self.changes.contains_key(&request) {
            return;
        }
        let lost = mishap == Some(Mishap::Lost);
        let step = if lost { step.lost_to(self.store) } else { step.to(self.store) };
        self.requests.insert(request, self.timeline.push(step));
    }

    fn serve(&mut self, at: Duration, request: u64, answer: Answer) {
        let Some(sent) = self.requests.remove(&request) else { return };
        let text = match answer {
            Answer::Done => "carries it out",
            Answer::Refused => "refuses it",
            Answer::TooSoon | Answer::Failed => "fails it",
        };
        let mut step = Step::new(at, self.store, text);
        step.holds = self.changes.remove(&request);
        self.timeline.push(step);
        self.timeline.arrive(sent);
    }

    fn token(&self, name: &str, token: u64) -> String {
        let up_to = self.tokens.iter().filter(|(lock, other)| *lock == name && *other <= token);
        format!("token {}", up_to.count())
    }

    fn describe_access(&self, access: &Access) -> String {
        let token = access.token.map(|token| self.token(&access.resource, token));
        format!(
            "{} with {}{}",
            if access.write { "writes" } else { "reads" },
            token.as_deref().unwrap_or("no token"),
            if access.accepted { "" } else { ", and is refused" }
        )
    }
}

fn describe(kind: RequestKind, key: &str) -> String {
    let stem = key.split('.').next().unwrap_or(key);
    let what = match stem.split_once('-') {
        Some(("lock", name)) => name.to_owned(),
        Some((kind @ ("value" | "history"), name)) => format!("the {kind} of {name}"),
        Some(("knock", _)) => "a knock".to_owned(),
        _ => if stem == "floor" { "the floor" } else { "a probe" }.to_owned(),
    };
    match kind {
        RequestKind::Read => format!("reads {what}"),
        RequestKind::Write => format!("writes {what}"),
        RequestKind::Delete => format!("deletes {what}"),
        RequestKind::List => "lists the records".to_owned(),
    }
}
