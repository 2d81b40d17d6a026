//! When a waiter looks at the record again: on a hint from the store, or when its poll is due.

use std::time::Duration;

use super::urgency::{has_lock_to_itself, is_only_holder, is_waiting, turns_ahead};
use crate::{Backoff, Core, Token};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Polling {
    pub(super) viewed_at: Duration,
    pub(super) poll_at: Duration,
    /// How many polls have found the queue as it was.
    pub(super) round: u32,
    last_token: Token,
    /// How many more hints can pass before it could be this client's turn.
    hints_to_skip: u32,
    /// The next hint is most likely only that of this client's own write.
    pub(super) expects_echo: bool,
}

impl Polling {
    /// Whether a hint is worth a read.
    pub(super) fn heeds_hint(&mut self, core: &Core) -> bool {
        let is_echo = std::mem::take(&mut self.expects_echo);
        if self.hints_to_skip > 0 && turns_ahead(core).next().is_some() {
            self.hints_to_skip -= 1;
            return false;
        }
        // A holder that skips a real hint learns of its revocation at its next renewal. A waiter would
        // lose a whole poll, unless it is this client that it waits for.
        !is_echo || (is_waiting(core) && !is_only_holder(core))
    }

    pub(super) fn subscribed(&mut self) {
        (self.expects_echo, self.hints_to_skip) = (false, 0);
    }

    /// Polls grow apart while nothing happens, and start over when the queue moves. A waiter far from
    /// the front looks less often, or each handover would cost a read for everyone in the queue.
    /// `crowd_delay` gives the time to leave to so many others.
    pub(super) fn plan(
        &mut self,
        core: &Core,
        poll: Backoff,
        now: Duration,
        dice: u64,
        crowd_delay: impl FnOnce(u32) -> Duration,
    ) {
        let token = core.record().map_or(self.last_token, |record| record.token);
        if std::mem::replace(&mut self.last_token, token) != token {
            self.round = 0;
        }
        self.viewed_at = now;
        // Each turn takes a write. Only half are counted on, since hints can merge or be lost.
        self.hints_to_skip = turns_ahead(core).count().div_ceil(2) as u32;
        let distant = Backoff { initial: poll.initial.saturating_mul(self.hints_to_skip), ..poll };
        // Behind its own guard, only a break could let a waiter in, so it starts at the longest poll.
        let round = if has_lock_to_itself(core) { u32::MAX } else { self.round };
        let delay = poll.delay(round, dice).max(distant.delay(0, dice));
        let crowded = crowd_delay(2 * self.hints_to_skip);
        self.poll_at = now + delay.max(crowded).max(Duration::from_millis(1));
        self.round += u32::from(poll.delay(self.round, 0) < poll.max);
    }
}
