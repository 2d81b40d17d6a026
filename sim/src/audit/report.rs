//! What an audit found, in words.

use std::time::Duration;

use leasehold_model::timeline::Timeline;
use serde::Serialize;

use super::Plan;
use super::claims::Harm;
use super::script::Outcome;
use super::trial::{Fault, Phase, Trial};
use crate::Property;

/// What [`run`](super::run) did and found.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// How many trials were run to their end, not counting repeats.
    pub trials: usize,
    /// Bugs first, and then known limits.
    pub findings: Vec<Finding>,
    /// Each fault that was asked for.
    pub faults: Vec<Coverage>,
    /// How many kinds of harm were seen once, and not again.
    pub unconfirmed: usize,
    /// The lease that workers were given.
    pub lease_seconds: f64,
    /// How long it took.
    pub seconds: f64,
}

/// How far one fault was tried.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Coverage {
    /// The fault.
    pub fault: &'static str,
    /// In how many trials it struck.
    pub trials: usize,
    /// Why it struck in none, if so.
    pub not_tried: Option<String>,
}

/// Harm that one trial has shown twice.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// What it breaks.
    pub property: Property,
    /// What it takes, or `none`.
    pub fault: &'static str,
    /// What happened, in a sentence.
    pub detail: String,
    /// What that means, and what usually mends it.
    pub explanation: &'static str,
    /// It follows from a holder's having no way to learn that its lease is over, and from no mistake.
    pub known_limit: bool,
    /// What replays it.
    pub trial: Trial,
    /// The second time that it happened.
    pub timeline: Timeline,
}

impl Report {
    pub(super) fn new(
        plan: &Plan,
        outcomes: &[(Trial, Outcome)],
        (findings, unconfirmed): (Vec<Finding>, usize),
        time: Duration,
    ) -> Self {
        let was_tried = |outcome: &&Outcome| !matches!(outcome, Outcome::NotTried(_));
        let coverage = |fault: Fault| {
            let own =
                outcomes.iter().filter(|(trial, _)| trial.fault() == Some(fault)).map(|it| &it.1);
            let trials = own.clone().filter(was_tried).count();
            let not_tried = (trials == 0).then(|| match own.clone().next() {
                Some(Outcome::NotTried(why)) => why.clone(),
                _ => "the lock fails without it".to_owned(),
            });
            Coverage { fault: fault.name(), trials, not_tried }
        };
        let is_planned = |fault: &Fault| match &plan.replay {
            Some(trials) => trials.iter().any(|trial| trial.fault() == Some(*fault)),
            None => plan.faults.contains(fault),
        };
        Self {
            trials: outcomes.iter().map(|(_, outcome)| outcome).filter(was_tried).count(),
            findings,
            faults: Fault::ALL.into_iter().filter(is_planned).map(coverage).collect(),
            unconfirmed,
            lease_seconds: plan.lease.as_secs_f64(),
            seconds: time.as_secs_f64(),
        }
    }
}

impl Finding {
    pub(super) fn all(harms: Vec<(Trial, Harm, Timeline)>, is_blind: bool) -> Vec<Self> {
        let mut findings: Vec<_> = harms
            .into_iter()
            .map(|(trial, harm, timeline)| Self::new(trial, harm, timeline, is_blind))
            .collect();
        findings.sort_by_key(|finding| finding.known_limit);
        findings
    }

    fn new(trial: Trial, harm: Harm, mut timeline: Timeline, is_blind: bool) -> Self {
        let known_limit = is_blind && harm == Harm::StaleHolder;
        let (property, result) = match harm {
            Harm::TwoHolders => (Property::Exclusion, "two workers hold the lock at once"),
            Harm::SuccessorFreed => {
                (Property::Exclusion, "B takes the lock; A goes on; then C is granted it too")
            }
            Harm::StaleHolder => {
                (Property::Exclusion, "B takes the lock; A still says that it holds it")
            }
            Harm::TokenFell => {
                (Property::Fencing, "a grant has a token that is not above an earlier grant's")
            }
            Harm::Orphan => (Property::NoOrphan, "all workers let go, and the lock stays taken"),
            Harm::Stuck => (Property::Progress, "nobody can take the lock after A's death"),
        };
        let detail = format!("{trial}; {result}");
        timeline.conclude(property.to_string(), result);
        let (fault, explanation) =
            (trial.fault().map_or("none", Fault::name), explain(trial, harm, known_limit));
        Self { property, fault, detail, explanation, known_limit, trial, timeline }
    }
}

/// Whether a holder goes on saying `held` through a plain pause or partition, and so has no way to know better.
pub(super) fn is_blind(outcomes: &[(Trial, Outcome)]) -> bool {
    outcomes.iter().any(|(trial, outcome)| {
        matches!(trial, Trial::Strike { during: Phase::Hold, request: None, .. })
            && outcome.harm() == Some(Harm::StaleHolder)
    })
}

fn explain(trial: Trial, harm: Harm, known_limit: bool) -> &'static str {
    match (harm, trial) {
        _ if known_limit => {
            "This lock cannot tell its holder that its lease is over, so any long delay gives two holders. That is a \
             known limit of leases, and no mistake in the lock. To narrow it, have the holder stop at a deadline that \
             it counts from before it sent its request. Only a fencing token that your resource checks closes it."
        }
        (Harm::Orphan, _) => {
            "Something keeps the lock taken although its worker has let go or was told no. Usually a renewal \
             outlives a failed release, or a key is left with no expiry. The lock was given four leases to come free, \
             so check too that the worker uses LOCK_LEASE."
        }
        (Harm::Stuck, _) => {
            "A holder that dies here leaves a lock that does not expire. Set the expiry in the same request that takes \
             the lock. It was given four leases to come free, so check too that the worker uses LOCK_LEASE."
        }
        (Harm::TokenFell, _) => {
            "A resource that checks tokens would accept a stale holder, or refuse the real one. Take the token in the \
             same atomic step as the lock, from a counter that is never deleted, expired or rolled back."
        }
        (_, Trial::Restart) => {
            "The server forgets the lock when it restarts, while its holder goes on. Have it keep every write, or grant \
             nothing for one whole lease after it starts."
        }
        (_, Trial::Skew { .. }) => {
            "One host's wall clock decides when another's lease is over. Use the server's clock, or watch the lock stand \
             still for a whole lease on a monotonic clock."
        }
        (Harm::SuccessorFreed, _) => {
            "A's lease ran out, and then a request of A's freed or overwrote the lock of its successor. A release or a \
             renewal must compare the owner and act in one atomic step at the server. Reading first is not enough."
        }
        (Harm::StaleHolder, _) => {
            "A believes in a lease that is over. Usually it counts the lease from the reply. Count it from before the \
             request is sent, since the server's count can begin at any time after that."
        }
        (Harm::TwoHolders, _) => {
            "Both were granted well within one lease. Usually the lock is looked at and then taken in separate requests. \
             Make that one atomic step, also when it takes over a lock that has run out."
        }
    }
}
