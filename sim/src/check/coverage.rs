//! How often each fault, call and rare path was reached. A pass that reached none would be empty.

use std::collections::{BTreeMap, BTreeSet};

use leasehold::{ErrorKind, LostReason};

use super::facts::Facts;
use super::records::{Claim, Form, Log, Tenure};
use crate::history::{Answer, CallKind, Event, Outcome, RequestKind};
use crate::scenario::Verb;
use crate::shown::{Cause, Shown};
use crate::{Fault, FaultKind, Mishap};

macro_rules! paths {
    ($($variant:ident = $name:literal,)*) => {
        #[derive(Clone, Copy)]
        pub(crate) enum Path { $($variant,)* }

        const PATHS: &[&str] = &[$($name,)*];
    };
}

paths! {
    HolderEvicted = "dead holder evicted",
    WaiterEvicted = "dead waiter evicted",
    EvictedByWall = "evicted by wall clock",
    Displaced = "waiter displaced",
    Revoked = "holder revoked",
    Takeover = "takeover by password",
    HeldTogether = "lock held by several",
    Lingered = "minimum hold lingers",
    GrantUnseen = "grant withdrawn unseen",
    RecordDeleted = "record deleted",
    LateCreate = "late create after cleanup",
    Repaired = "record repaired",
    Broken = "valid guard broken",
    LateWrite = "late write lands",
    Refused = "write refused",
    TooSoon = "write rate exceeded",
    Expired = "guard expired",
    RanOutRevoked = "revoked guard ran out",
    HeldTooLong = "maximum hold reached",
    Removed = "guard found removed",
    Reentered = "handle reentered",
    RenewedByHand = "renewed by hand",
    Deadlock = "deadlock resolved",
    Busy = "try found busy",
    TimedOut = "wait timed out",
    Unavailable = "store given up on",
    Closed = "wait ended by close",
    StaleToken = "stale token refused",
    AfterUnclean = "told of an unclean end",
    QueuedLocally = "call queued locally",
    MarginPassed = "lost guard kept through its margin",
    RenewalRefused = "lease too short for its margin",
    DeadlockTogether = "deadlock of simultaneous waits",
    SeveralLimited = "hold limit on several locks",
    SeveralClosed = "wait for several ended by close",
    TryWatched = "try watched a dead claim",
    QueueFilled = "queue had no place left",
    Reserved = "write reserved after a knock",
    GrantedOnCreate = "grant in a guarded create",
    PutBack = "forgotten holder put back",
    Upgraded = "guard upgraded",
    RivalUpgrade = "second upgrade refused",
    Downgraded = "guard downgraded",
    ValueUpdated = "value updated",
    ValueFenced = "stale holder refused by a value",
    PeriodSkipped = "finished period skipped",
    Cancelled = "wait cancelled",
    Chosen = "one of several locks chosen",
    RecordFull = "record had no room",
    Denied = "denial reported",
    Contradiction = "false conflicts reported",
    TooSlow = "store too slow for a lease",
}

impl Path {
    pub(crate) fn name(self) -> &'static str {
        PATHS[self as usize]
    }
}

/// How often each fault was injected, each call succeeded, and each rare path was reached.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Coverage(BTreeMap<&'static str, u64>);

impl Coverage {
    /// Every sort of fault, by name, with its count.
    pub fn faults(&self) -> Vec<(&'static str, u64)> {
        self.counts(FaultKind::ALL.iter().map(|kind| kind.name()))
    }

    /// Every call, by its verb in a scenario, with how often it succeeded.
    pub fn calls(&self) -> Vec<(&'static str, u64)> {
        let calls = Verb::ALL.iter().filter(|verb| **verb != Verb::Damages);
        self.counts(calls.map(|verb| verb.word()))
    }

    /// Every rare path, with its count.
    pub fn paths(&self) -> Vec<(&'static str, u64)> {
        self.counts(PATHS.iter().copied())
    }

    /// The faults, calls and paths that were never reached.
    pub fn missed(&self) -> Vec<&'static str> {
        let all = [self.faults(), self.calls(), self.paths()].concat();
        all.into_iter().filter(|(_, count)| *count == 0).map(|(name, _)| name).collect()
    }

    pub(crate) fn count(&mut self, name: &'static str) {
        *self.0.entry(name).or_default() += 1;
    }

    pub(crate) fn add(&mut self, other: &Self) {
        for (name, count) in &other.0 {
            *self.0.entry(name).or_default() += count;
        }
    }

    fn counts(&self, names: impl Iterator<Item = &'static str>) -> Vec<(&'static str, u64)> {
        names.map(|name| (name, self.0.get(name).copied().unwrap_or(0))).collect()
    }

    pub(super) fn of(facts: &Facts<'_>) -> Self {
        let (mut coverage, mut late) = (Self::default(), BTreeSet::<&u64>::new());
        for entry in &facts.history.entries {
            match &entry.event {
                Event::Fault(Fault::NextRequest(_) | Fault::NextWrite(_)) => {}
                Event::Fault(fault) => coverage.count(fault.kind().name()),
                Event::Sent { request, kind, mishap: Some(mishap), .. } => {
                    coverage.count(mishap.kind().name());
                    let writes = *kind == RequestKind::Write;
                    late.extend((writes && matches!(mishap, Mishap::Late(_))).then_some(request));
                }
                Event::Served(request, Answer::Done) if late.contains(request) => {
                    coverage.count(Path::LateWrite.name());
                }
                event => path_of(event).into_iter().for_each(|path| coverage.count(path.name())),
            }
        }
        for guard in facts.guards.values() {
            if facts.broken_at(guard.grant).is_some_and(|at| at < guard.valid_until()) {
                coverage.count(Path::Broken.name());
            }
        }
        facts.logs.values().for_each(|log| coverage.count_in(facts, log));
        coverage.count_calls(facts);
        coverage
    }

    fn count_calls(&mut self, facts: &Facts<'_>) {
        let mut count = |path: Path, reached: bool| reached.then(|| self.count(path.name()));
        for (guard, span) in facts.guards_of_calls() {
            let (call, out) = (span.call, guard.ran_out());
            let limited = call.hold_at_most.is_some() || !call.hold_at_least.is_zero();
            count(Path::Chosen, call.most.is_some());
            count(Path::AfterUnclean, guard.grant.after_unclean == Some(true));
            count(Path::SeveralLimited, call.names.len() > 1 && limited);
            count(
                Path::MarginPassed,
                !call.margin.is_zero() && out.is_some_and(|at| at + call.margin < span.let_go()),
            );
            let Some(log) = facts.logs.get(&*guard.grant.name) else { continue };
            let during = &log.writes[log.index_at(span.began)..=log.index_at(guard.granted())];
            let own = |claim: &Claim<'_>| {
                claim.token.is_none()
                    && facts.call_of(claim).is_some_and(|it| it.client == span.client)
            };
            count(
                Path::QueuedLocally,
                call.queues_locally
                    && during[0].claims.iter().filter(|claim| own(claim)).count() >= 4,
            );
            let watched = |claim: &Claim<'_>| claim.lease() <= guard.granted() - span.began;
            count(Path::TryWatched, call.kind == CallKind::Try && during[0].holders().any(watched));
        }
        for span in facts.calls.values() {
            count(
                Path::SeveralClosed,
                span.call.names.len() > 1 && span.error() == Some(ErrorKind::Closed),
            );
        }
    }

    fn count_in(&mut self, facts: &Facts<'_>, log: &Log<'_>) {
        let mut count = |path: Path, reached: bool| reached.then(|| self.count(path.name()));
        let mut tokens = BTreeSet::new();
        for (before, write) in log.changes() {
            let holders = write.claims.iter().filter(|claim| claim.token.is_some());
            let is_new =
                |claim: &Claim<'_>| before.claim(&claim.id).is_none_or(|it| it.token.is_none());
            count(Path::HeldTogether, holders.skip(1).any(is_new));
            count(Path::QueueFilled, write.claims.len() > 24 && before.claims.len() == 24);
            count(Path::Reserved, write.reserved.is_some());
            count(
                Path::GrantedOnCreate,
                before.form == Form::Deleted && write.holders().next().is_some(),
            );
            let granted = write.holders().filter(|it| is_new(it)).filter_map(|it| it.token);
            let returned = granted.filter(|token| !tokens.insert(*token)).count();
            count(Path::PutBack, returned > 0 && write.client.is_some());
            count(Path::RecordDeleted, write.form == Form::Deleted);
            count(Path::Repaired, before.form == Form::Damaged);
        }
        let state = |claim: &Claim<'_>| (claim.revoked, claim.tenure, claim.token);
        for stay in log.stays(|one, other| state(one) == state(other)) {
            count(Path::Revoked, stay.claim.revoked);
            count(Path::Lingered, stay.claim.tenure == Tenure::Lingering);
            count(Path::Takeover, stay.claim.takeover && stay.claim.token.is_some());
            count(Path::LateCreate, log.is_late_create(&stay));
        }
        for stay in log.stays(Claim::has_heartbeat_of) {
            let (claim, Some(write)) = (stay.claim, log.writes.get(stay.end)) else { continue };
            let Some(last) = log.writes[stay.end - 1].claim(&claim.id) else { continue };
            if write.claim(&claim.id).is_some() {
                continue;
            }
            let (holds, own) = (last.token.is_some(), facts.name_of(write.client) == claim.owner);
            let watched = stay.until - stay.from >= claim.lease().mul_f32(0.9);
            let unseen = facts.call_of(claim).is_some_and(|span| span.granted.is_none());
            let by_wall = claim.max_skew().is_some() && claim.tenure == Tenure::Attached;
            count(Path::GrantUnseen, own && holds && unseen);
            count(Path::HolderEvicted, !own && holds && watched);
            count(Path::WaiterEvicted, !own && !holds && watched);
            count(Path::Displaced, !own && !holds && !watched && !by_wall);
            count(Path::EvictedByWall, !own && !holds && !watched && by_wall);
        }
    }
}

fn path_of(event: &Event) -> Option<Path> {
    Some(match event {
        Event::Served(_, Answer::Refused) => Path::Refused,
        Event::Served(_, Answer::TooSoon) => Path::TooSoon,
        Event::Ended(_, LostReason::Expired) => Path::Expired,
        Event::Ended(_, LostReason::Revoked) => Path::RanOutRevoked,
        Event::Ended(_, LostReason::HeldTooLong) => Path::HeldTooLong,
        Event::Ended(_, LostReason::Removed) => Path::Removed,
        Event::Finished(_, Outcome::Busy) => Path::Busy,
        Event::Finished(_, Outcome::Failed(ErrorKind::Deadlock)) => Path::Deadlock,
        Event::Finished(_, Outcome::Failed(ErrorKind::TimedOut)) => Path::TimedOut,
        Event::Finished(_, Outcome::Failed(ErrorKind::Unavailable)) => Path::Unavailable,
        Event::Finished(_, Outcome::Failed(ErrorKind::QueueFull)) => Path::RecordFull,
        Event::Finished(_, Outcome::Failed(ErrorKind::Closed)) => Path::Closed,
        Event::Finished(_, Outcome::Failed(ErrorKind::AlreadyDone)) => Path::PeriodSkipped,
        Event::Finished(_, Outcome::Failed(ErrorKind::Cancelled)) => Path::Cancelled,
        Event::Upgraded { outcome: Outcome::Done, .. } => Path::Upgraded,
        Event::Upgraded { outcome: Outcome::Failed(ErrorKind::Deadlock), .. } => Path::RivalUpgrade,
        Event::Shown(_, shown) => match **shown {
            Shown::Blamed(Cause::Denied) => Path::Denied,
            Shown::Blamed(Cause::Contradiction) => Path::Contradiction,
            Shown::Blamed(Cause::TooSlow) => Path::TooSlow,
            _ => return None,
        },
        Event::ValueUsed { by: Some(_), .. } => Path::ValueUpdated,
        Event::Accessed(access) if !access.accepted => Path::StaleToken,
        _ => return None,
    })
}
