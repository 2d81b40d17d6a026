//! A session's subscription to the store's hints, and whom its own writes must wake.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::message::{Effects, Output, Settings};
use super::session::{Activity, Session};
use crate::{AdminOp, Claim, Record};

/// A lock held for less than this is not worth a subscription.
const SUBSCRIBE_AFTER: Duration = Duration::from_millis(500);
/// A contended name is likely to be wanted again soon, so its subscription is kept for this long.
const STAY_SUBSCRIBED: Duration = Duration::from_millis(500);
/// Those who only watch a lock are not in its record, so every write could concern one. A busy client
/// tells them this often, and their polls find the rest.
const ANNOUNCE_EVERY: Duration = Duration::from_millis(20);

impl Session {
    /// Subscribes or unsubscribes if it is time to, and returns when it next may be.
    pub(super) fn update_subscription(
        &mut self,
        settings: &Settings,
        fx: &mut Effects<'_>,
    ) -> Option<Duration> {
        let watches = self.operation() == Some(&AdminOp::AwaitFree);
        let listed = || self.core.claims.iter().filter(|claim| claim.listed);
        let due = match self.activity {
            Activity::Idle(since) if self.subscribed => since + STAY_SUBSCRIBED,
            Activity::Idle(_) => return None,
            _ if self.subscribed || self.pacer.silent_since().is_some() => return None,
            Activity::Busy(since)
                if watches || listed().any(|it| it.is_waiting() || it.is_upgrading()) =>
            {
                since
            }
            Activity::Busy(since) if listed().next().is_some() => since + SUBSCRIBE_AFTER,
            // A crowd outside the record would all read on each hint.
            Activity::Busy(_) => return None,
        };
        if due > fx.time() {
            return Some(due);
        }
        self.subscribed = !self.subscribed;
        let listener = (settings.addressed_hints && !watches).then(|| self.core.writer.get());
        self.pacer.subscribed(listener.is_some());
        fx.emit(match self.subscribed {
            true => Output::Subscribe(self.id, Arc::clone(&self.key), listener),
            false => Output::Unsubscribe(self.id),
        });
        None
    }

    /// The clients whose claims the write of `next` grants, revokes or removes, or that it sets free to
    /// write again; `None` if nobody needs a hint.
    pub(super) fn listeners(&mut self, next: &Record) -> Option<Vec<u64>> {
        let mut listeners = Vec::new();
        if let Some(last) = self.core.record() {
            let is_others = |claim: &&Claim| claim.heartbeat.writer != self.core.writer;
            let state = |claim: &Claim| (claim.token, claim.revoked);
            let staying = next.claims.iter().filter(is_others);
            let staying: BTreeMap<_, _> = staying.map(|claim| (&claim.id, state(claim))).collect();
            let concerned = last.claims.iter().filter(is_others).filter(|claim| {
                last.reservation.is_some()
                    || staying.get(&claim.id) != Some(&state(claim))
                    || (claim.upgrading && next.holders().count() == 1)
            });
            listeners.extend(concerned.map(|claim| claim.heartbeat.writer.get()));
        }
        let now = self.now.monotonic;
        if listeners.is_empty() && now < self.announce_at {
            return None;
        }
        self.announce_at = now + ANNOUNCE_EVERY;
        Some(listeners)
    }
}
