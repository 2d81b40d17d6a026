//! Judges a history. Nothing here comes from `leasehold-protocol`: records are read as plain JSON,
//! and each guarantee is stated afresh, so that one mistake cannot be made on both sides.

mod answers;
mod blame;
mod cancellations;
mod causes;
mod coverage;
mod deletions;
mod disturbances;
mod economy;
mod endings;
mod exclusion;
mod expectations;
mod facts;
mod fencing;
mod format;
mod histories;
mod holds;
mod hosts;
mod local_order;
mod losses;
mod margins;
mod order;
mod orphans;
mod periods;
mod preemption;
mod progress;
mod promptness;
mod records;
mod request_table;
mod requests;
mod restarts;
mod starvation;
mod timeouts;
mod tries;
mod unclean;
mod updates;
mod upgrades;
mod values;

use std::fmt;
use std::time::Duration;

pub use coverage::Coverage;
pub(crate) use coverage::Path;
use facts::Facts;
pub(crate) use format::{LATER_FIELD, has_later_field};
pub(crate) use records::summarise;
use serde::Serialize;

use crate::history::History;

/// What a run can violate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[non_exhaustive]
pub enum Property {
    /// Two conflicting guards are never valid at one instant, unless one was broken on purpose.
    Exclusion,
    /// Each grant of a name has a token above every earlier grant's.
    Fencing,
    /// No write to a resource or to a lock's value is based on a read that another write has outdated.
    NoLostUpdate,
    /// Higher priority first, and first come, first served within a priority.
    Order,
    /// A claim that its caller has let go of is withdrawn, and not left to expire.
    NoOrphan,
    /// Dead claims cost a waiter one lease and a poll, and every call ends once faults stop.
    Progress,
    /// A running holder keeps its lease if the store was reachable for long enough to renew it.
    NoNeedlessLoss,
    /// The client does not panic or spin.
    NoPanic,
    /// A preemptor or a takeover gets the holders in its way revoked, and nobody is revoked without cause.
    Preemption,
    /// One `Locker`'s waiting calls are served by priority, and then by arrival.
    LocalOrder,
    /// A call waits until its timeout, and no longer than one last look after it.
    Timeout,
    /// A minimum or maximum hold lasts as long as its caller said, from when it got its guard.
    HoldLimit,
    /// After a guard has run out, nobody else has the lock until its margin has passed.
    Margin,
    /// A new holder is told that the work before it may be half done, exactly when that is so.
    AfterUnclean,
    /// No error blames a healthy store, and if one thing is wrong with the store, errors name it.
    NoFalseBlame,
    /// With no faults, contention costs no holder its lease and no waiter its place, and a crowd drains.
    NoStarvation,
    /// No period succeeds twice unless its runner died or lost the lock first, and none is skipped unrun.
    OncePerPeriod,
    /// An upgrade holds new readers back, ends once it is alone, and fails as a deadlock only beside another.
    Upgrade,
    /// A cancelled waiter does not queue again, and no other is told that it was cancelled.
    Cancellation,
    /// A call for any of several locks gets no more than it asks for.
    Choice,
    /// What a call is told of its lock was so at some moment of the call, and what it reports as done is done.
    TrueAnswer,
    /// A record is deleted only by a cleanup, or as an ephemeral lock's that has no news for the next holder.
    Deletion,
    /// A lock's history has its last twenty recorded holds, each as it really went.
    History,
    /// Each record can be read, has a fresh write id, and has its claims on their callers' terms.
    Format,
    /// A grant or a revocation is heard of at once if the store notifies, and otherwise at the next look.
    Promptness,
    /// An undisturbed call makes no more requests than the manual says, and leaves no ephemeral record.
    Economy,
    /// A call comes to what its step in a scenario says that it will.
    Expectation,
}

/// A property that a run violates, and how.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Violation {
    /// Which.
    pub property: Property,
    /// When, in true time.
    pub at: Duration,
    /// A sentence on the harm.
    pub detail: String,
}

pub(crate) fn judge(history: &History) -> Vec<Violation> {
    violations(&Facts::gather(history))
}

pub(crate) fn judge_and_count(history: &History) -> (Vec<Violation>, Coverage) {
    let facts = Facts::gather(history);
    (violations(&facts), Coverage::of(&facts))
}

fn violations(facts: &Facts<'_>) -> Vec<Violation> {
    type Check = fn(&Facts<'_>) -> Vec<Violation>;
    // A store that can forget has records that prove nothing.
    let by_records = |check: Check| (!facts.history.can_forget).then_some(check);
    // These go by a scenario's steps, of which a history made elsewhere has none.
    let by_steps = |check: Check| facts.history.store.map(|_| check);
    let checks: [Option<Check>; _] = [
        Some(exclusion::check),
        Some(fencing::check),
        Some(updates::check),
        by_records(values::check),
        by_records(periods::check),
        by_records(upgrades::check),
        by_records(cancellations::check),
        Some(choices),
        Some(margins::check),
        Some(holds::check),
        by_records(unclean::check),
        by_records(order::check),
        by_records(local_order::check),
        by_records(preemption::check),
        by_records(orphans::check),
        Some(progress::check),
        Some(losses::check),
        by_records(starvation::check),
        by_records(timeouts::check),
        by_records(blame::check),
        by_steps(answers::check),
        by_records(endings::check).and_then(by_steps),
        by_steps(deletions::check),
        by_records(histories::check).and_then(by_steps),
        by_records(format::check).and_then(by_steps),
        by_records(promptness::check).and_then(by_steps),
        by_records(economy::check).and_then(by_steps),
        by_steps(expectations::check),
    ];
    let earliest = |found: Vec<Violation>| found.into_iter().min_by_key(|found| found.at);
    let mut found: Vec<_> =
        checks.into_iter().flatten().filter_map(|check| earliest(check(facts))).collect();
    found.dedup_by_key(|violation| violation.property);
    found
}

fn choices(facts: &Facts<'_>) -> Vec<Violation> {
    let judge = |span: &facts::CallSpan<'_>| {
        let (most, at) = (span.call.most?, span.granted?);
        let got =
            facts.guards.values().filter(|it| it.grant.call == Some(span.call.number)).count();
        let detail =
            format!("{} asks for {most} locks, and gets {got}", facts.name_of(span.client));
        (got > most).then(|| Property::Choice.violated(at, detail))
    };
    facts.calls.values().filter_map(judge).collect()
}

impl Property {
    pub(crate) fn violated(self, at: Duration, detail: String) -> Violation {
        Violation { property: self, at, detail }
    }
}

impl fmt::Display for Property {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} is violated at {:.3?}: {}", self.property, self.at, self.detail)
    }
}
