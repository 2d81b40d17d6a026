//! A history sorted by subject: guards, calls and records.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use leasehold::{ErrorKind, LostReason};

use super::hosts::{Hosts, ROUNDING};
use super::records::{Claim, Form, Log, Write, logs};
use super::requests::{Request, requests};
use crate::history::{Call, CallKind, Entry, Event, Grant, History, Outcome};
use crate::scenario::{Key, Verb};
use crate::shown::Shown;

pub(crate) struct Facts<'a> {
    pub(crate) history: &'a History,
    pub(crate) guards: BTreeMap<u64, Guard<'a>>,
    pub(crate) calls: BTreeMap<u64, CallSpan<'a>>,
    pub(crate) logs: BTreeMap<Cow<'a, str>, Log<'a>>,
    pub(crate) hosts: Hosts,
    clients: Vec<ClientEntries<'a>>,
    /// When each lock's token was taken from its holder by a break or a repair.
    broken: BTreeMap<(Cow<'a, str>, u64), Duration>,
}

/// The entries of one client, with those that are everyone's.
#[derive(Default)]
struct ClientEntries<'a> {
    entries: Vec<&'a Entry>,
    requests: Vec<Request<'a>>,
}

pub(crate) struct Guard<'a> {
    pub(crate) grant: &'a Grant,
    pub(crate) client: Option<usize>,
    /// When it was valid. There are several stretches only if it came back to life.
    pub(crate) valid: Vec<Range<Duration>>,
    /// Its latest deadline, and when it got that.
    pub(crate) promised: Duration,
    pub(crate) renewed: Duration,
    pub(crate) ended: Option<(Duration, LostReason)>,
}

pub(crate) struct CallSpan<'a> {
    pub(crate) call: &'a Call,
    pub(crate) client: usize,
    pub(crate) began: Duration,
    pub(crate) granted: Option<Duration>,
    /// Its caller has the id of a detached lease.
    pub(crate) detached: bool,
    /// When its caller released or dropped its guard.
    let_go: Option<Duration>,
    /// It did so with its work cut short.
    pub(crate) abandoned: bool,
    /// When its caller said that its period had succeeded.
    pub(crate) succeeded: Option<Duration>,
    pub(crate) finished: Option<(Duration, Outcome)>,
    /// What its caller was shown, and when.
    pub(crate) shown: Vec<(Duration, &'a Shown)>,
}

impl<'a> Facts<'a> {
    pub(crate) fn gather(history: &'a History) -> Self {
        let (guards, calls, broken) = Default::default();
        let (logs, hosts) = (logs(history), Hosts::of(history));
        let last_client = history.entries.iter().filter_map(|entry| entry.client).max();
        let clients = last_client.into_iter().flat_map(|last| 0..=last).map(|_| Default::default());
        let mut facts =
            Self { history, guards, calls, logs, hosts, clients: clients.collect(), broken };
        for entry in &history.entries {
            let concerned =
                entry.client.map_or(0..facts.clients.len(), |client| client..client + 1);
            facts.clients[concerned].iter_mut().for_each(|client| client.entries.push(entry));
            facts.note(entry.at, entry.client, &entry.event);
        }
        facts.clients.iter_mut().for_each(|client| client.requests = requests(&client.entries));
        facts.broken = facts.find_broken();
        facts
    }

    fn note(&mut self, at: Duration, client: Option<usize>, event: &'a Event) -> Option<()> {
        match event {
            Event::Called(call) => {
                let (client, granted, finished) = (client?, None, None);
                let span = CallSpan {
                    call,
                    client,
                    began: at,
                    granted,
                    detached: false,
                    let_go: None,
                    abandoned: false,
                    succeeded: None,
                    finished,
                    shown: Vec::new(),
                };
                self.calls.insert(call.number, span);
            }
            Event::Finished(call, outcome) => {
                self.calls.get_mut(call)?.finished = Some((at, *outcome));
            }
            Event::Shown(call, shown) => self.calls.get_mut(call)?.shown.push((at, shown)),
            Event::Succeeded(call) => self.calls.get_mut(call)?.succeeded = Some(at),
            Event::LetGo { call, abandons } => {
                let span = self.calls.get_mut(call)?;
                (span.let_go, span.abandoned) = (Some(at), *abandons);
            }
            Event::Granted(grant) => {
                let (valid, promised) = (vec![at..grant.until.max(at); 1], grant.until);
                let guard = Guard { grant, client, valid, promised, renewed: at, ended: None };
                self.guards.insert(grant.guard, guard);
                let span = self.calls.get_mut(&grant.call?)?;
                span.granted.get_or_insert(at);
                span.detached |= grant.detached;
            }
            Event::Valid { guard, until } => self.guards.get_mut(guard)?.promise(at, *until),
            Event::Ended(guard, reason) => {
                let guard = self.guards.get_mut(guard)?;
                let last = guard.valid.last_mut()?;
                last.end = last.end.min(at);
                guard.ended.get_or_insert((at, *reason));
            }
            _ => {}
        }
        Some(())
    }

    /// Only the very holders that such a write removed are excused, and only from then on.
    fn find_broken(&self) -> BTreeMap<(Cow<'a, str>, u64), Duration> {
        let mut broken = BTreeMap::new();
        let breaks = self.calls.values().filter(|span| span.call.kind == CallKind::Break);
        let breaks: Vec<_> = breaks.collect();
        for (name, log) in &self.logs {
            for (before, write) in log.changes() {
                let breaking = |span: &&CallSpan<'_>| span.is_on(name) && span.may_have_sent(write);
                if before.form == Form::Damaged || breaks.iter().any(breaking) {
                    let tokens = before.claims.iter().filter_map(|claim| claim.token);
                    let removed = tokens.filter(|token| write.holder(*token).is_none());
                    broken.extend(removed.map(|token| ((name.clone(), token), write.at)));
                }
            }
        }
        broken
    }

    pub(crate) fn broken_at(&self, grant: &'a Grant) -> Option<Duration> {
        self.broken.get(&(Cow::Borrowed(&*grant.name), grant.token)).copied()
    }

    pub(crate) fn was_broken(&self, name: &str, token: u64) -> bool {
        self.broken.keys().any(|(lock, broken)| *broken == token && lock == name)
    }

    /// Whether the write after the one at `index` had the right to evict this claim of it, by watching
    /// it or by wall clock.
    pub(crate) fn may_evict(&self, log: &Log<'_>, index: usize, claim: &Claim<'_>) -> bool {
        let (removal, renewed) = (&log.writes[index + 1], log.heartbeat(index, claim).at);
        let watched = |client| {
            removal.sent
                >= renewed + self.hosts.shortest(client, claim.lease(), renewed..removal.sent)
        };
        removal.client.is_some_and(watched)
            || claim.max_skew().is_some_and(|skew| removal.finds_overdue(claim, skew))
    }

    /// A client's entries, with those that are everyone's.
    pub(super) fn entries_of(&self, client: usize) -> &[&'a Entry] {
        &self.clients[client].entries
    }

    /// The requests that a client had sent by `until`, in order.
    pub(super) fn requests(&self, client: usize, until: Duration) -> &[Request<'a>] {
        let all = &self.clients[client].requests;
        &all[..all.partition_point(|request| request.sent <= until)]
    }

    /// The name and the log of a call's lock, if it has just one.
    pub(crate) fn only_lock(&self, span: &CallSpan<'a>) -> Option<(&'a str, &Log<'a>)> {
        let [name] = &span.call.names[..] else { return None };
        Some((name, self.logs.get(&**name)?))
    }

    /// The other calls that may have to do with `name` at some time `during`.
    pub(crate) fn rivals(
        &self,
        span: &CallSpan<'_>,
        name: &str,
        during: Range<Duration>,
    ) -> impl Iterator<Item = &CallSpan<'a>> {
        self.calls_during(during).filter(move |other| {
            other.call.number != span.call.number
                && (other.call.names.is_empty() || other.is_on(name))
        })
    }

    /// The calls that are under way at some time `during`.
    pub(crate) fn calls_during(
        &self,
        during: Range<Duration>,
    ) -> impl Iterator<Item = &CallSpan<'a>> {
        self.calls.values().filter(move |it| it.began <= during.end && during.start <= it.ended())
    }

    /// Whether a step purges the lock's value and history, which gives up what they promise.
    pub(crate) fn is_purged(&self, name: &str) -> bool {
        self.calls.values().any(|span| span.has(Key::Purge) && span.is_on(name))
    }

    /// Whether an operator revoked the holder with this token. `None` if that cannot be told.
    pub(crate) fn was_forced(&self, name: &str, token: u64) -> Option<bool> {
        let log = self.logs.get(name)?;
        let revoking = log.writes.iter().find(|it| it.has_revoked(token))?;
        let mut senders =
            self.calls.values().filter(|it| it.is_on(name) && it.may_have_sent(revoking));
        let is_operator = |span: &CallSpan<'_>| {
            matches!(span.call.kind, CallKind::Force | CallKind::Break)
                || span.call.releases.is_some()
        };
        if !self.calls.values().any(|span| span.is_on(name) && is_operator(span)) {
            return Some(false);
        }
        let may_revoke = |span: &CallSpan<'_>| span.call.preempt || span.call.password.is_some();
        let by_force = senders.clone().any(|span| span.verb() == Some(Verb::Forces));
        (by_force && !senders.any(may_revoke)).then_some(true)
    }

    pub(crate) fn call_of(&self, claim: &Claim<'_>) -> Option<&CallSpan<'a>> {
        self.calls.get(&claim.call()?)
    }

    /// Each guard and detached lease whose call is known, with that call.
    pub(crate) fn guards_of_calls(&self) -> impl Iterator<Item = (&Guard<'a>, &CallSpan<'a>)> {
        self.guards.values().filter_map(|guard| Some((guard, self.calls.get(&guard.grant.call?)?)))
    }

    /// The keys of the records of a call's locks, and of their histories if it writes those.
    pub(crate) fn keys_of(&self, call: &Call) -> Vec<&str> {
        let logs = call.names.iter().filter_map(|name| self.logs.get(&**name));
        let histories = logs.clone().filter(|_| call.records_history).map(|log| &*log.history_key);
        logs.map(|log| log.key).chain(histories).collect()
    }

    /// Whether a hold may have run out by then, while its claim stayed for its end to be recorded.
    pub(crate) fn may_run_out_recording(
        &self,
        guard: &Guard<'_>,
        span: &CallSpan<'_>,
        until: Duration,
    ) -> bool {
        span.call.records_history && self.may_run_out(guard, span, span.let_go()..until)
    }

    /// Whether a hold may have run out in a time for which its caller had no guard to show that.
    pub(crate) fn may_run_out(
        &self,
        guard: &Guard<'_>,
        span: &CallSpan<'_>,
        during: Range<Duration>,
    ) -> bool {
        // A shorter lease that was asked for may be sent only now, and no guard is left to hear of it.
        let writes =
            self.logs.get(&*guard.grant.name).map_or(&[][..], |log| log.during(during.clone()));
        let mut leases =
            writes.iter().filter_map(|it| Some((it.sent, it.holder(guard.grant.token)?.lease())));
        let is_shortened = leases.next().is_some_and(|(_, before)| {
            leases.any(|(sent, lease)| lease < before && sent + lease / 2 <= during.end)
        });
        during.end + ROUNDING >= guard.promised
            || is_shortened
            || span.call.max_skew.is_some() && self.hosts.clock_stepped(span.client, during)
    }

    /// Whether a client's `Locker` may have given way to a new one in this time.
    pub(crate) fn replaces_locker(&self, client: usize, during: Range<Duration>) -> bool {
        let closes = |it: &CallSpan<'_>| {
            (it.call.kind, it.client) == (CallKind::Close, client)
                && (during.start..=during.end).contains(&it.began)
        };
        self.calls.values().any(closes) || self.hosts.crashed(client, during.clone())
    }

    pub(crate) fn has_safe_deletes(&self) -> bool {
        self.history.store.is_some_and(|store| store.safe_deletes)
    }

    pub(crate) fn max_body(&self) -> usize {
        self.history.store.map_or(usize::MAX, |store| store.max_body)
    }

    /// Nothing is known of later times.
    pub(crate) fn end(&self) -> Duration {
        self.history.entries.last().map_or(Duration::ZERO, |entry| entry.at)
    }

    pub(crate) fn name_of(&self, client: impl Into<Option<usize>>) -> &str {
        self.history.name_of(client.into())
    }
}

impl Guard<'_> {
    pub(crate) fn granted(&self) -> Duration {
        self.valid[0].start
    }

    pub(crate) fn valid_until(&self) -> Duration {
        self.valid[self.valid.len() - 1].end
    }

    /// When it reached its deadline, if that came before any release or break.
    pub(crate) fn ran_out(&self) -> Option<Duration> {
        use LostReason::{Expired, HeldTooLong, Revoked};
        matches!(self.ended?.1, Expired | Revoked | HeldTooLong).then(|| self.valid_until())
    }

    fn promise(&mut self, at: Duration, until: Duration) {
        (self.renewed, self.promised) = (at, until);
        match self.valid.last_mut().filter(|last| at <= last.end) {
            Some(last) => last.end = until.max(at),
            None => self.valid.push(at..until.max(at)),
        }
    }
}

impl CallSpan<'_> {
    pub(crate) fn is_on(&self, name: &str) -> bool {
        self.call.names.iter().any(|own| **own == *name)
    }

    pub(crate) fn verb(&self) -> Option<Verb> {
        self.call.step.as_ref().map(|step| step.verb)
    }

    pub(crate) fn has(&self, key: Key) -> bool {
        self.call.step.as_ref().is_some_and(|step| step.has(key))
    }

    /// The id of the detached lease that its step names.
    pub(crate) fn id(&self) -> Option<&str> {
        Some(self.call.step.as_ref()?.word(Key::Id)?)
    }

    /// The call in quotes, as a violation names it.
    pub(crate) fn describe(&self, facts: &Facts<'_>) -> String {
        format!("the call `{} {}`", facts.name_of(self.client), self.call.text)
    }

    pub(crate) fn is_done(&self) -> bool {
        self.finished.is_some_and(|(_, outcome)| outcome == Outcome::Done)
    }

    pub(crate) fn ended(&self) -> Duration {
        self.finished.map_or(Duration::MAX, |(at, _)| at)
    }

    /// When its caller got a guard or an error, or stopped waiting for either.
    pub(crate) fn answered(&self) -> Duration {
        self.granted.unwrap_or(self.ended())
    }

    /// From when its caller has no guard.
    pub(crate) fn let_go(&self) -> Duration {
        self.let_go.unwrap_or(self.ended())
    }

    pub(crate) fn error(&self) -> Option<ErrorKind> {
        if let (_, Outcome::Failed(kind)) = self.finished? { Some(kind) } else { None }
    }

    /// Whether it was waiting for its answer when its client sent this.
    pub(crate) fn may_have_sent(&self, write: &Write<'_>) -> bool {
        write.client == Some(self.client) && (self.began..=self.answered()).contains(&write.sent)
    }
}
