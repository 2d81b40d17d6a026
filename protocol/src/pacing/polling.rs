//! When a waiter looks at the record again: on a hint from the store, or when its poll is due.

use std::time::Duration;

use super::urgency::{
    has_lock_to_itself, is_only_holder, is_shut_out, is_waiting, shortest_lease, turns_ahead,
};
use crate::{Backoff, Core, Token};

/// While a full queue keeps moving without it, a waiter's polls grow as far apart as this and eight round
/// trips. Those in the queue take longer than that to have their turns.
pub(super) const CROWD_POLL: Duration = Duration::from_secs(1);

const FAR_FROM_FRONT: usize = 8;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Polling {
    pub(super) viewed_at: Duration,
    pub(super) poll_at: Duration,
    /// How many polls have found the queue as it was.
    pub(super) round: u32,
    /// How many have found no place in it.
    shut_out: u32,
    last_token: Token,
    hints: Hints,
}

/// What the store's hints mean.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Hints {
    /// Every client hears of every write.
    Broadcast {
        /// How many more can pass before it could be this client's turn.
        to_skip: u32,
        /// The next is most likely only that of this client's own write.
        expects_echo: bool,
    },
    /// Each concerns this client. They are relied on once the first has come.
    Addressed { working: bool },
}

impl Default for Hints {
    fn default() -> Self {
        Self::Broadcast { to_skip: 0, expects_echo: false }
    }
}

impl Polling {
    /// Whether a hint is worth a read.
    pub(super) fn heeds_hint(&mut self, core: &Core) -> bool {
        let Hints::Broadcast { to_skip, expects_echo } = &mut self.hints else {
            // The first says only that hints have begun. Far from the front, a poll will do for that.
            let was = std::mem::replace(&mut self.hints, Hints::Addressed { working: true });
            return was == self.hints || turns_ahead(core).count() < FAR_FROM_FRONT;
        };
        let is_echo = std::mem::take(expects_echo);
        if *to_skip > 0 && turns_ahead(core).next().is_some() {
            *to_skip -= 1;
            return false;
        }
        // A holder that skips a real hint learns of its revocation at its next renewal. A waiter would
        // lose a whole poll, unless it is this client that it waits for.
        !is_echo || (is_waiting(core) && !is_only_holder(core))
    }

    pub(super) fn expect_echo(&mut self, expected: bool) {
        if let Hints::Broadcast { expects_echo, .. } = &mut self.hints {
            *expects_echo = expected;
        }
    }

    pub(super) fn subscribed(&mut self, addressed: bool) {
        self.hints = if addressed { Hints::Addressed { working: false } } else { Hints::default() };
    }

    /// Polls grow apart while nothing happens, and start over when the queue moves. A waiter far from
    /// the front looks less often, or each handover would cost a read for everyone in the queue.
    pub(super) fn plan(&mut self, core: &Core, poll: Backoff, now: Duration, dice: u64) {
        let token = core.record().map_or(self.last_token, |record| record.token);
        let has_moved = std::mem::replace(&mut self.last_token, token) != token;
        if has_moved {
            self.round = 0;
        }
        // Each turn takes a write. Only half are counted on, since hints can merge or be lost.
        let turns = turns_ahead(core).count().div_ceil(2) as u32;
        if let Hints::Broadcast { to_skip, .. } = &mut self.hints {
            *to_skip = turns;
        }
        let is_told = self.hints == Hints::Addressed { working: true }
            && core.claims.iter().all(|local| local.listed && local.is_waiting());
        let delay = if is_shut_out(core) {
            self.delay_outside(core, poll, has_moved, dice)
        } else if is_told || has_lock_to_itself(core) {
            // A poll can find only a lost hint or, behind the client's own guard, a break.
            poll.delay(u32::MAX, dice)
        } else {
            let distant = Backoff { initial: poll.initial.saturating_mul(turns), ..poll };
            poll.delay(self.round, dice).max(distant.delay(0, dice))
        };
        (self.viewed_at, self.poll_at) = (now, now + delay.max(Duration::from_millis(1)));
        self.round += u32::from(poll.delay(self.round, 0) < poll.max);
    }

    /// A crowd that came together is spread out by its first poll.
    fn delay_outside(
        &mut self,
        core: &Core,
        poll: Backoff,
        has_moved: bool,
        dice: u64,
    ) -> Duration {
        let max = (CROWD_POLL + core.round_trip * 8).min(shortest_lease(core) / 4).max(poll.max);
        let jitter_percent = if self.shut_out == 0 { 100 } else { poll.jitter_percent };
        let delay = Backoff { initial: poll.max, max, jitter_percent }.delay(self.shut_out, dice);
        self.shut_out = self.shut_out.saturating_add(has_moved.into()).max(1);
        delay
    }

    /// Lost races show a crowd, as polls that find no place do.
    pub(super) fn has_lost(&mut self, races: u32) {
        self.shut_out = self.shut_out.max(races - 1);
    }

    pub(super) fn wrote(&mut self) {
        self.shut_out = 0;
    }
}
