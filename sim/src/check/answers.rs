//! Whatever a call is told of its lock was so at some moment of the call, and what it says that it did is done.

use std::ops::Range;
use std::time::{Duration, SystemTime};

use leasehold::ErrorKind;

use super::disturbances::Disturbances;
use super::exclusion::conflict;
use super::facts::{CallSpan, Facts};
use super::hosts::ROUNDING;
use super::records::{Claim, Form, Log, Tenure, Write};
use super::timeouts::soonest_deadline;
use super::tries::looks_dead;
use super::{Property, Violation};
use crate::Fault;
use crate::history::{CallKind, Entry, Event, Outcome, Pace};
use crate::scenario::{Key, Verb};
use crate::shown::{Listed, Shown};

/// A record's other fields never take more than this, and a claim less its tag than that.
const HEADER_BYTES: usize = 16 << 10;
const CLAIM_BYTES: usize = 1_200;
const MAX_CLAIMS: usize = 1_000;

/// One call on one lock.
struct Case<'a> {
    facts: &'a Facts<'a>,
    pace: Pace,
    span: &'a CallSpan<'a>,
    name: &'a str,
    log: &'a Log<'a>,
}

pub(super) fn check(facts: &Facts<'_>) -> Vec<Violation> {
    let Some(pace) = facts.history.pace else { return Vec::new() };
    // What an old primary shows is in no record.
    let is_split = |entry: &Entry| matches!(entry.event, Event::Fault(Fault::Misroute(_)));
    if facts.history.can_forget && facts.history.entries.iter().any(is_split) {
        return Vec::new();
    }
    let judge = |span| {
        let (name, log) = facts.only_lock(span)?;
        let case = Case { facts, pace, span, name, log };
        let mut shown = span.shown.iter().filter(|_| !facts.history.can_forget);
        let shown = shown.find_map(|(at, shown)| Some((*at, case.misleads(*at, shown)?)));
        let (at, what) = shown.or_else(|| Some((span.finished?.0, case.ends_falsely()?)))?;
        let detail = format!("{} {what}", span.describe(facts));
        Some(Property::TrueAnswer.violated(at, detail))
    };
    facts.calls.values().filter_map(judge).collect()
}

impl<'a> Case<'a> {
    fn states(&self, until: Duration) -> impl Iterator<Item = &'a Write<'a>> + Clone + use<'a> {
        self.log.during(self.span.began..until).iter()
    }

    fn misleads(&self, at: Duration, shown: &Shown) -> Option<&'static str> {
        match shown {
            Shown::Status { locked, claims } => {
                let is_true = |state| self.is_status_of(state, *locked, claims);
                (!self.states(at).any(is_true))
                    .then_some("is shown a status that the lock never had")
            }
            Shown::CouldAcquire(could) => {
                let walls = self.walls(at)?;
                let is_true =
                    |state: &Write<'_>| {
                        let mut ahead = state
                            .claims
                            .iter()
                            .filter(|it| it.token.is_some() || it.takeover || it.priority >= 0);
                        match could {
                            true => !ahead
                                .any(|claim| walls.iter().all(|wall| looks_alive(claim, *wall))),
                            false => ahead
                                .any(|claim| !walls.iter().all(|wall| looks_dead(claim, *wall))),
                        }
                    };
                (!self.states(at).any(is_true))
                    .then_some("is misled about whether it could acquire")
            }
            Shown::Guard { revoked, forced } => {
                let guard = self
                    .facts
                    .guards
                    .values()
                    .find(|it| it.grant.call == Some(self.span.call.number))?;
                let token = guard.grant.token;
                let is_revoked = self.states(at).any(|it| it.has_revoked(token));
                match (revoked, is_revoked) {
                    (true, false) => Some("has a guard that says it is revoked, and is not"),
                    (true, true) if self.facts.was_forced(self.name, token) == Some(!forced) => {
                        Some("has a guard that is wrong about who revoked it")
                    }
                    _ => None,
                }
            }
            Shown::RenewedFor(lease) => {
                let has_it = |claim: &Claim<'_>| {
                    claim.call() == Some(self.span.call.number)
                        && claim.lease().abs_diff(*lease) <= ROUNDING
                };
                (!self.states(at).any(|state| state.claims.iter().any(has_it)))
                    .then_some("is told that its lease has changed, and it has not")
            }
            Shown::Unreadable { is_newer } => {
                let mut others = self.facts.calls_during(Duration::ZERO..at);
                let is_cause = |it: &CallSpan<'_>| {
                    it.verb() == Some(Verb::Damages)
                        && it.has(Key::Newer) == *is_newer
                        && (it.is_on(self.name) || it.has(Key::Part))
                };
                (!others.any(is_cause)).then_some("cannot tell damage from a newer format")
            }
            Shown::History(_)
            | Shown::Events(_)
            | Shown::Blamed(_)
            | Shown::StoreError(_)
            | Shown::Words(_) => None,
        }
    }

    fn is_status_of(&self, state: &Write<'_>, locked: bool, listed: &[Listed]) -> bool {
        let is_listed_as = |(claim, listed): (&Claim<'_>, &Listed)| {
            let forced =
                || self.facts.was_forced(self.name, claim.token.filter(|_| claim.revoked)?);
            (&*claim.id, claim.upgraded_to.or(claim.token), claim.revoked)
                == (&listed.id, listed.token, listed.revoked)
                && forced() != Some(!listed.forced)
        };
        // A holder that trusts wall clocks may have expired by them.
        let (may_hold, must_hold) =
            (state.holders().next().is_some(), state.holders().any(|it| it.max_skew().is_none()));
        state.claims.len() == listed.len()
            && state.claims.iter().zip(listed).all(is_listed_as)
            && if locked { may_hold } else { !must_hold }
    }

    /// What the caller's wall clock read at the start and at `until`, unless it has jumped.
    fn walls(&self, until: Duration) -> Option<[SystemTime; 2]> {
        let CallSpan { call, client, began, .. } = *self.span;
        let wall = call.wall.filter(|_| !self.facts.hosts.clock_stepped(client, began..until))?;
        Some([wall, wall + (until - began)])
    }

    fn ends_falsely(&self) -> Option<&'static str> {
        let (span, (ended, outcome)) = (self.span, self.span.finished?);
        let (is_wait, can_forget) =
            (span.call.kind == CallKind::Wait, self.facts.history.can_forget);
        let met_damage = self.states(ended).any(|state| state.form == Form::Damaged);
        let (is_false, what) = match outcome {
            _ if met_damage && span.verb() != Some(Verb::Repairs) => return None,
            Outcome::Busy => (!self.was_busy(span.began..ended), "finds a free lock busy"),
            Outcome::Failed(ErrorKind::TimedOut) => {
                let time_up = soonest_deadline(self.facts, span).min(ended);
                let last_look = time_up.saturating_sub(self.pace.latency).max(span.began);
                let from = if is_wait { span.began } else { last_look };
                (!self.was_busy(from..ended), "times out on a lock that is free")
            }
            Outcome::Done if can_forget && is_wait => {
                (self.overlooks_a_guard(), "is told that a held lock is free")
            }
            // The other answers go by the holders, whom a store that forgets may show and not count.
            _ if can_forget => return None,
            Outcome::Failed(kind) => {
                (self.has_no_cause(kind, ended)?, "gets an error that has no cause")
            }
            Outcome::Done => {
                (self.did_nothing(ended)?, "reports a success, and the record shows none")
            }
            Outcome::Dropped => return None,
        };
        is_false.then_some(what)
    }

    /// `None` if this kind of error is judged elsewhere, or cannot be.
    fn has_no_cause(&self, error: ErrorKind, ended: Duration) -> Option<bool> {
        let (span, mut states) = (self.span, self.states(ended));
        let uses_an_id = matches!(span.verb(), Some(Verb::Renews | Verb::Releases | Verb::Resumes));
        Some(match error {
            ErrorKind::QueueFull if span.call.queues_locally && self.has_place(ended) => true,
            ErrorKind::QueueFull => {
                !states.any(|state| self.may_be_full(state))
                    && !self.has_local_rival(span.began..ended)
            }
            ErrorKind::Closed => {
                let closes =
                    |it: &CallSpan<'_>| (it.call.kind, it.client) == (CallKind::Close, span.client);
                !self.facts.rivals(span, self.name, Duration::ZERO..ended).any(closes)
                    && !self.facts.hosts.crashed(span.client, span.began..ended)
            }
            ErrorKind::NotHeld | ErrorKind::Lost if uses_an_id && span.granted.is_none() => {
                let walls = self.walls(ended)?;
                let is_live =
                    |it: &Claim<'_>| !it.revoked && walls.iter().all(|wall| looks_alive(it, *wall));
                let can_cancel = span.verb() == Some(Verb::Releases)
                    && states.clone().all(|it| self.queues_by_id_in(it));
                can_cancel || states.all(|state| self.detached_in(state).is_some_and(is_live))
            }
            _ => return None,
        })
    }

    /// Whether the record never showed what a call that succeeded was for.
    fn did_nothing(&self, ended: Duration) -> Option<bool> {
        let (span, mut states) = (self.span, self.states(ended));
        Some(match span.verb()? {
            Verb::Repairs => states.all(|state| state.form == Form::Damaged),
            Verb::Awaits => !states.any(|state| state.claims.is_empty()),
            Verb::Detaches => !states.flat_map(|state| &state.claims).any(|claim| {
                claim.call() == Some(span.call.number) && claim.tenure == Tenure::Detached
            }),
            Verb::Releases => {
                states.all(|state| self.detached_in(state).is_some_and(|it| !it.revoked))
            }
            verb @ (Verb::Forces | Verb::Breaks) => {
                let is_untouched = |claim: &Claim<'_>| verb == Verb::Breaks || !claim.revoked;
                let stays =
                    |token| states.clone().all(|it| it.holder(token).is_some_and(is_untouched));
                states.clone().next()?.holders().filter_map(|claim| claim.token).any(stays)
            }
            Verb::Deletes
                if ![Key::DryRun, Key::OlderThan, Key::Purge].iter().any(|it| span.has(*it)) =>
            {
                let is_free =
                    |state: &Write<'_>| state.form == Form::Sound && state.claims.is_empty();
                self.facts.has_safe_deletes() && states.clone().count() == 1 && states.all(is_free)
            }
            _ => return None,
        })
    }

    /// Whether a wait has ended although a guard was valid all through it.
    fn overlooks_a_guard(&self) -> bool {
        let (span, facts) = (self.span, self.facts);
        let covers =
            |valid: &Range<Duration>| valid.start <= span.began && span.ended() < valid.end;
        facts.guards.values().any(|it| *it.grant.name == *self.name && it.valid.iter().any(covers))
    }

    /// Whether the call has been in the record for long enough to know it.
    fn has_place(&self, at: Duration) -> bool {
        let since = at.saturating_sub(self.pace.slack());
        self.log
            .during(since..at)
            .iter()
            .all(|state| state.claim_of(self.span.call.number).is_some())
            && !Disturbances::of(self.facts, self.span.client, &[], self.pace.recovery())
                .touch(self.span.began..at)
    }

    /// Whether a call waits in this record for the lease with this call's id.
    fn queues_by_id_in(&self, state: &Write<'_>) -> bool {
        let claim = self.span.id().and_then(|id| state.claim(id));
        claim.is_some_and(|claim| claim.token.is_none() && !claim.revoked)
    }

    fn detached_in<'w>(&self, state: &'w Write<'w>) -> Option<&'w Claim<'w>> {
        state.claim(self.span.id()?).filter(|claim| claim.tenure == Tenure::Detached)
    }

    /// Whether anything stood in the call's way at some moment.
    fn was_busy(&self, during: Range<Duration>) -> bool {
        let call = self.span.call;
        let is_busy = |state: &Write<'_>| {
            let others = state.claims.iter().filter(|it| {
                it.call() != Some(call.number) || it.revoked || it.tenure == Tenure::Detached
            });
            let must_be_alone = call.kind == CallKind::Wait
                || self.span.has(Key::Id)
                || !self.pace.write_interval.is_zero()
                || self.may_be_full(state)
                || others
                    .clone()
                    .any(|it| it.upgrading || it.revoked && it.call() == Some(call.number));
            match must_be_alone {
                true => others.count() > 0,
                false => conflict(others.map(Claim::mode).chain([call.mode])),
            }
        };
        self.log.during(during.clone()).iter().any(is_busy) || self.has_local_rival(during)
    }

    /// A client counts its own claims that are still on their way to the record.
    fn has_local_rival(&self, during: Range<Duration>) -> bool {
        let (span, mode) = (self.span, self.span.call.mode);
        self.facts.rivals(span, self.name, during).any(|other| {
            other.client == span.client
                && other.call.kind != CallKind::Other
                && conflict([mode, other.call.mode])
        })
    }

    fn may_be_full(&self, state: &Write<'_>) -> bool {
        let own = if self.span.has(Key::LongTag) { 4_096 } else { 0 };
        let tags = state.claims.iter().map(Claim::tag_bytes).chain([own]);
        let bytes = HEADER_BYTES + tags.map(|tag| CLAIM_BYTES + tag).sum::<usize>();
        state.claims.len() >= MAX_CLAIMS || self.facts.max_body() < bytes
    }
}

fn looks_alive(claim: &Claim<'_>, wall: SystemTime) -> bool {
    let lease = claim.lease().saturating_sub(ROUNDING);
    claim.stamp().is_some_and(|stamp| wall < stamp + lease && stamp < wall + lease)
}
