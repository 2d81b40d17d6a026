//! From when until when each worker has certainly said that it holds the lock.
//!
//! A claim begins when its answer has been read, and lasts until the last `check` that was answered `held` was
//! about to be asked. A slow machine can only make it shorter than it was, so it raises no false alarm.

use std::time::Duration;

use crate::Property;
use crate::history::{Event, Grant, History};

#[derive(Clone, Copy, Debug)]
pub(super) struct Claim {
    pub(super) worker: usize,
    pub(super) token: Option<u64>,
    pub(super) asked: Duration,
    pub(super) granted: Duration,
    /// `None` until it has said `held`.
    pub(super) held_until: Option<Duration>,
    /// When it was about to be told to release, or to be killed.
    pub(super) let_go: Option<Duration>,
}

/// What a trial has shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Harm {
    /// Two workers hold at once, and the lease of neither can have run out.
    TwoHolders,
    /// Two workers that were not struck hold at once.
    SuccessorFreed,
    /// The struck worker says that it holds, after its lease may have passed to another.
    StaleHolder,
    TokenFell,
    /// All workers have let go, and the lock stays taken.
    Orphan,
    /// It stays taken after its holder has died.
    Stuck,
}

/// `struck` is the worker whose process or connections were upset, if one was. Of any other, a lease cannot
/// have begun before it asked, so it has been promised at least half a lease from then.
pub(super) fn judge(claims: &[Claim], struck: Option<usize>, lease: Duration) -> Option<Harm> {
    let is_struck = |claim: &&Claim| Some(claim.worker) == struck;
    let violates = |property, claims: &mut dyn Iterator<Item = &Claim>| {
        let mut history = History::default();
        for (number, claim) in (0..).zip(claims) {
            let least = if is_struck(&claim) { Duration::ZERO } else { claim.asked + lease / 2 };
            let until = claim
                .held_until
                .map(|until| until.max(least).min(claim.let_go.unwrap_or(Duration::MAX)));
            let mut grant = Grant::new(
                number,
                "lock",
                claim.token.unwrap_or(number),
                until.unwrap_or_default(),
            );
            grant.asked = Some(claim.asked);
            history.push(claim.granted, None, Event::Granted(Box::new(grant)));
        }
        history.check().iter().any(|violation| violation.property == property)
    };
    if violates(Property::Exclusion, &mut claims.iter().filter(|claim| !is_struck(claim))) {
        return Some(struck.map_or(Harm::TwoHolders, |_| Harm::SuccessorFreed));
    }
    if violates(Property::Exclusion, &mut claims.iter()) {
        let is_early = |own: &Claim| {
            let mut early =
                claims.iter().filter(|it| is_struck(it) || it.granted < own.asked + lease / 2);
            violates(Property::Exclusion, &mut early)
        };
        return Some(if claims.iter().filter(is_struck).any(is_early) {
            Harm::TwoHolders
        } else {
            Harm::StaleHolder
        });
    }
    violates(Property::Fencing, &mut claims.iter().filter(|claim| claim.token.is_some()))
        .then_some(Harm::TokenFell)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// In tenths of a lease.
    fn claim(worker: usize, [asked, granted, held]: [u64; 3]) -> Claim {
        let at = Duration::from_secs;
        Claim {
            worker,
            token: None,
            asked: at(asked),
            granted: at(granted),
            held_until: Some(at(held)),
            let_go: None,
        }
    }

    fn harm(claims: &[Claim]) -> Option<Harm> {
        judge(claims, Some(0), Duration::from_secs(10))
    }

    #[test]
    fn only_a_question_that_is_asked_after_anothers_grant_counts() {
        let successor = claim(1, [12, 13, 15]);
        assert_eq!(harm(&[claim(0, [0, 1, 12]), successor]), None);
        assert_eq!(harm(&[claim(0, [0, 1, 14]), successor]), Some(Harm::StaleHolder));
        assert_eq!(harm(&[claim(0, [0, 1, 14]), Claim { held_until: None, ..successor }]), None);
        assert_eq!(harm(&[claim(0, [0, 2, 4]), claim(1, [1, 3, 4])]), Some(Harm::TwoHolders));
    }

    #[test]
    fn a_worker_that_nothing_strikes_has_half_a_lease_unless_it_lets_go() {
        let (second, third) = (claim(1, [12, 13, 14]), claim(2, [15, 16, 17]));
        assert_eq!(harm(&[second, third]), Some(Harm::SuccessorFreed));
        assert_eq!(harm(&[Claim { let_go: Some(Duration::from_secs(15)), ..second }, third]), None);
        assert_eq!(harm(&[second, claim(2, [15, 18, 19])]), None);
    }

    #[test]
    fn a_token_need_only_be_above_those_that_were_out_before_it_was_asked_for() {
        let with = |token, claim| Claim { token: Some(token), held_until: None, ..claim };
        assert_eq!(harm(&[with(2, claim(1, [1, 2, 3])), with(1, claim(0, [0, 9, 9]))]), None);
        assert_eq!(
            harm(&[with(2, claim(1, [1, 2, 3])), with(2, claim(2, [8, 9, 9]))]),
            Some(Harm::TokenFell)
        );
    }
}
