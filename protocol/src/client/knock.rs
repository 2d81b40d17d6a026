//! A session's requests to the key on which clients knock (rule 8). Its pacer says when.
//!
//! Nothing rests on a knock, so a request that fails is dropped, and no caller hears of it.

use std::time::Duration;

use super::message::{Effects, Output};
use super::session::Session;
use super::wire::{Object, Operation, Requester, Response, StoreRequest, Version};
use crate::lock::LocalClaim;
use crate::{Knock, Reservation};

/// The knock key, as far as one session is concerned with it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Knocker {
    /// The request under way, and when it is given up.
    request: Option<(Step, Duration)>,
    /// The version at which the key holds this session's knock.
    placed: Option<Version>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Step {
    Listen,
    ReadToKnock(Reservation),
    Knock(Reservation),
    Clear,
}

impl Knocker {
    pub(super) fn deadline(&self) -> Option<Duration> {
        self.request.map(|(_, at)| at)
    }
}

impl Session {
    /// Knocks, listens or takes a knock back, if any of them is due.
    pub(super) fn tend_knocks(&mut self, timeout: Duration, fx: &mut Effects<'_>) {
        let now = fx.time();
        if self.knocker.as_ref().is_some_and(|knocker| knocker.request.is_some()) {
            return;
        }
        let placed = self.knocker.as_mut().map(|knocker| &mut knocker.placed);
        let needless = placed.filter(|_| !self.pacer.needs_knock(now)).and_then(Option::take);
        let (step, operation) = if let Some(reservation) = self.pacer.knock(&self.core, now) {
            (Step::ReadToKnock(reservation), Operation::Read)
        } else if let Some(version) = needless {
            (Step::Clear, write(None, Some(version), fx))
        } else if self.pacer.listens() {
            (Step::Listen, Operation::Read)
        } else {
            self.knocker.take_if(|knocker| knocker.placed.is_none());
            return;
        };
        self.send_knock(step, operation, now + timeout, fx);
    }

    /// Takes the response to the request under way; `None` if it timed out.
    pub(super) fn hear_knock(
        &mut self,
        response: Option<Response>,
        timeout: Duration,
        fx: &mut Effects<'_>,
    ) -> Option<()> {
        let knocker = self.knocker.as_mut()?;
        let (step, _) = knocker.request.take()?;
        self.pacer.has_listened(fx.time());
        // Its write may have landed while it read the knock key.
        let is_needed = self.pacer.needs_knock(fx.time())
            || self.core.claims.iter().any(LocalClaim::is_outside);
        let response = match response? {
            Response::Absent(_) => Response::Read(None),
            response => response,
        };
        let (step, operation) = match (step, response) {
            (Step::Knock(reservation), Response::Applied(version)) => {
                knocker.placed = version;
                self.pacer.knocked(&self.core, reservation, fx.time());
                return None;
            }
            (Step::ReadToKnock(reservation), Response::Read(found)) if is_needed => {
                // Those who knock for one lock take turns.
                let first = found.as_ref().and_then(|object| Knock::decode(&object.body));
                if first.is_some_and(|it| {
                    it.name == self.name && it.reservation.writer != reservation.writer
                }) {
                    return None;
                }
                let knock = Knock { name: self.name.clone(), reservation };
                (
                    Step::Knock(reservation),
                    write(Some(&knock), found.map(|object| object.version), fx),
                )
            }
            (Step::Listen, Response::Read(Some(Object { body, version }))) => {
                let knock = Knock::decode(&body).filter(|knock| knock.name == self.name)?;
                if knock.reservation.writer != self.core.writer {
                    self.core.reserve(knock.reservation);
                }
                // Its author may be gone, and must not be waited for again and again.
                (Step::Clear, write(None, Some(version), fx))
            }
            _ => return None,
        };
        self.send_knock(step, operation, fx.time() + timeout, fx);
        Some(())
    }

    fn send_knock(
        &mut self,
        step: Step,
        operation: Operation,
        until: Duration,
        fx: &mut Effects<'_>,
    ) {
        self.knocker.get_or_insert_default().request = Some((step, until));
        let request = StoreRequest::new(Some(&self.name), Knock::key(&self.key).into(), operation);
        fx.emit(Output::Send(Requester::Knock(self.id), request));
    }
}

fn write(knock: Option<&Knock>, expected: Option<Version>, fx: &mut Effects<'_>) -> Operation {
    Operation::Write(Knock::encode(knock, fx.entropy.write_id()).into(), expected)
}
