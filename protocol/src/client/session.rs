//! One client's dealings with one record: a [`Core`], its [`Pacer`], and the bytes that they stand for.

use std::sync::Arc;
use std::time::Duration;

use litemap::LiteMap;
use smallvec::SmallVec;

use super::deadline::Deadline;
use super::failure::Trouble;
use super::knock::Knocker;
use super::message::{CallId, Effects, Output, Settings};
use super::queue::LocalQueue;
use super::wire::{Operation, Requester, SessionId, StoreRequest, Version};
use crate::lock::{ClaimState, LocalClaim};
use crate::pacing::holder_renews_in;
use crate::{
    AdminOp, Backoff, ClaimId, Core, Name, Now, Pace, Pacer, Record, Request, Terms, Token, Writer,
};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Session {
    pub(super) id: SessionId,
    pub(super) name: Name,
    pub(super) key: Arc<str>,
    pub(super) owner: Owner,
    pub(super) core: Core,
    pub(super) pacer: Pacer,
    /// The time that `core` has been advanced to.
    pub(super) now: Now,
    pub(super) queue: LocalQueue,
    /// Whom each of `core`'s claims serves.
    pub(super) claims: LiteMap<ClaimId, Served>,
    /// What the next write is conditional on.
    pub(super) version: Option<Version>,
    /// The version of the floor that `core` was last given, on which it may create its record (rule 5).
    pub(super) floor_version: Option<Version>,
    /// When the outstanding request is given up. One about the floor is the floor keeper's to end.
    pub(super) request: Option<Outstanding>,
    pub(super) trouble: Option<Trouble>,
    pub(super) activity: Activity,
    pub(super) subscribed: bool,
    /// From then on, a write is worth a hint even if it concerns no claim.
    pub(super) announce_at: Duration,
    pub(super) knocker: Option<Box<Knocker>>,
    /// Its record is to be deleted once it is free.
    pub(super) ephemeral: bool,
    pub(super) wake_at: Option<Duration>,
    /// It is in line to be driven.
    pub(super) dirty: bool,
}

/// Whose a session is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Owner {
    /// It serves all the calls for its lock that take a random id.
    Everyone,
    /// Ids that callers choose can repeat, and one `Core` cannot tell such claims apart.
    Claimant(CallId),
    /// It runs an admin operation for this call.
    Admin(CallId),
    /// It deletes the record of an ephemeral lock.
    Sweeper,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Outstanding {
    pub(super) is_write: bool,
    pub(super) until: Option<Duration>,
}

/// Since when a session has had work without a break, or none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Activity {
    Busy(Duration),
    Idle(Duration),
}

/// What the endpoint keeps beside one claim. The claim's state is in the `Core` alone.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Served {
    /// Several if a handle has taken the lock again, and none if the claim is only being withdrawn.
    pub(super) calls: SmallVec<[CallId; 2]>,
    /// The call that it was for, which may have gone back to the local queue.
    pub(super) displaced: Option<CallId>,
    /// The choice that it was for, which may outlast that call.
    pub(super) choice: Option<u64>,
    /// The token of its grant and when that came, until subscribers have been told of its end.
    pub(super) grant: Option<(Token, Duration)>,
    pub(super) deadline: Option<Deadline>,
    /// The terms that apply once a caller has it, if it waits on others until then.
    pub(super) final_terms: Option<Arc<Terms>>,
    /// A guard of it has been released, so it is no longer a grant that nobody saw.
    pub(super) was_used: bool,
}

/// What a session has done when asked to send.
pub(super) enum Sending {
    /// Nothing for this long, or until something happens.
    Paused(Option<Duration>),
    Sent,
    /// It has a request for the floor keeper.
    ToFloor(Request),
    /// The write is too large to send.
    Oversize,
}

impl Session {
    pub(super) fn new(
        id: SessionId,
        name: Name,
        (owner, operation): (Owner, Option<AdminOp>),
        settings: &Settings,
        fx: &mut Effects<'_>,
    ) -> Self {
        let writer = Writer::from_random(fx.entropy.identity());
        let mut core = match operation {
            Some(operation) => Core::for_admin(operation, writer, fx.now.wall),
            None => Core::new(writer, settings.write_interval, fx.now.wall),
        };
        core.set_max_bytes(settings.max_bytes);
        let poll = Backoff::up_to(settings.poll);
        Self {
            id,
            key: name.key().into(),
            name,
            owner,
            core,
            pacer: Pacer::new(settings.write_interval, settings.request_timeout, poll),
            now: fx.now,
            queue: LocalQueue::default(),
            claims: LiteMap::with_capacity(1),
            version: None,
            floor_version: None,
            request: None,
            trouble: None,
            activity: Activity::Busy(fx.time()),
            subscribed: false,
            announce_at: Duration::ZERO,
            knocker: None,
            ephemeral: false,
            wake_at: None,
            dirty: false,
        }
    }

    pub(super) fn advance(&mut self, now: Now) {
        if now != self.now {
            self.core.advance(now.monotonic.saturating_sub(self.now.monotonic), now.wall);
            self.now = now;
        }
    }

    pub(super) fn is_idle(&self) -> bool {
        self.core.is_idle() && self.core.floor_change().is_none() && self.queue.is_empty()
    }

    /// A chosen id joins again only when its last claim has left, and that has been dispatched. The news
    /// would otherwise be taken for the new claim's.
    pub(super) fn can_admit(&self) -> bool {
        self.owner == Owner::Everyone || self.claims.is_empty() && self.core.claims.is_empty()
    }

    pub(super) fn has_leaving_claims(&self) -> bool {
        let leaves = |state: &_| matches!(state, ClaimState::Leaving { .. } | ClaimState::Detached);
        self.core.claims.iter().any(|claim| leaves(&claim.state))
    }

    /// The calls that wait on a claim here, each with the terms of that claim.
    pub(super) fn waiters(&self) -> impl Iterator<Item = (CallId, &Terms)> {
        let waiting = self.core.claims.iter().filter(|claim| claim.is_waiting());
        waiting
            .filter_map(|claim| Some((*self.claims.get(&claim.id)?.calls.first()?, &*claim.terms)))
    }

    /// A call whose queued claim has yet to list more locks that it holds.
    pub(super) fn growing_waiter(&self) -> Option<CallId> {
        let record = self.core.record()?;
        let grows = |local: &&LocalClaim| {
            let queued = record.claim(&local.id).filter(|_| local.is_waiting());
            queued.is_some_and(|claim| claim.holding() != local.terms.holding())
        };
        self.claims.get(&self.core.claims.iter().find(grows)?.id)?.calls.first().copied()
    }

    pub(super) fn awaits_floor(&self) -> bool {
        self.request.is_some_and(|request| request.until.is_none())
    }

    /// Stops waiting for the floor if no claim needs it any more, and returns whether it has. A probe takes
    /// long, and a withdrawal or a holder's renewal must not wait for it.
    pub(super) fn give_up_floor(&mut self) -> bool {
        let is_needless = self.awaits_floor()
            && self.core.admin.is_none()
            && (!self.core.claims.iter().any(|claim| claim.is_waiting() || claim.is_upgrading())
                || self.bears_floor_for() == Some(Duration::ZERO));
        if is_needless {
            self.request = None;
            self.pacer.cancel(&mut self.core);
        }
        is_needless
    }

    pub(super) fn bears_floor_for(&self) -> Option<Duration> {
        self.awaits_floor().then(|| holder_renews_in(&self.core))?
    }

    /// When its request to the knock key is given up, if it has one under way.
    pub(super) fn knock_deadline(&self) -> Option<Duration> {
        self.knocker.as_ref()?.deadline()
    }

    pub(super) fn operation(&self) -> Option<&AdminOp> {
        Some(&self.core.admin.as_ref()?.operation)
    }

    /// Sends the request that is due, if there is one and none is outstanding.
    pub(super) fn send(&mut self, settings: &Settings, fx: &mut Effects<'_>) -> Sending {
        if self.request.is_some() {
            return Sending::Sent;
        }
        let (request, timeout) = match self.pacer.next(&mut self.core, fx.time()) {
            Pace::Send(request, timeout) => (request, timeout),
            Pace::Wait(time) => return Sending::Paused(Some(time)),
            Pace::Idle => return Sending::Paused(None),
        };
        self.queue.note_request();
        let mut listeners = None;
        let operation = match (request, self.version.clone()) {
            (Request::Read, _) | (Request::Delete, None) => Operation::Read,
            (Request::Delete, Some(version)) => Operation::Delete(version),
            (Request::Write(record), version) => {
                let body = record.encode(&self.name, fx.entropy.write_id());
                if self.is_oversize(&record, body.len(), settings.max_bytes) {
                    return Sending::Oversize;
                }
                listeners = settings.addressed_hints.then(|| self.listeners(&record)).flatten();
                let grants_at_once = self.core.record().is_none() && record.checked;
                match self.floor_version.as_ref().filter(|_| grants_at_once) {
                    Some(floor) => Operation::Create(body.into(), floor.clone()),
                    None => Operation::Write(body.into(), version),
                }
            }
            (request, _) => {
                self.request = Some(Outstanding { is_write: false, until: None });
                return Sending::ToFloor(request);
            }
        };
        let is_write = operation != Operation::Read;
        self.request = Some(Outstanding { is_write, until: Some(fx.time() + timeout) });
        let request = StoreRequest::new(Some(&self.name), Arc::clone(&self.key), operation);
        fx.emit(Output::Send(Requester::Session(self.id), StoreRequest { listeners, ..request }));
        Sending::Sent
    }

    /// A join is weighed as it is made, but a claim can also grow, by a longer label.
    fn is_oversize(&self, record: &Record, bytes: usize, max_bytes: usize) -> bool {
        let has_outgrown = |before: &Arc<Record>| record.has_outgrown(before, max_bytes);
        bytes > max_bytes
            || (bytes > max_bytes / 16 && self.core.record().is_some_and(has_outgrown))
    }
}
