//! A caller's end of one claim. It exists before the first await, and dropping it ends the claim.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use leasehold_protocol::{ClaimId, Name, Parting, Terms, Timing};

use crate::context::Context;
use crate::driver::{self, Command, Entry, Lane, Patience};
use crate::handoff::{Ending, Grant, Mailbox, Refusal, Slot};
use crate::password::Password;
use crate::{Error, Lost, LostReason};

#[derive(Debug)]
pub(crate) struct Ticket {
    pub(crate) name: Name,
    pub(crate) id: ClaimId,
    pub(crate) terms: Arc<Terms>,
    pub(crate) slot: Arc<Slot>,
    pub(crate) context: Arc<Context>,
    mailbox: Arc<Mailbox<Command>>,
    /// What dropping it does, if anything is left to do.
    on_drop: Mutex<Option<Parting>>,
    renewals_asked: AtomicU64,
}

impl Ticket {
    pub(crate) fn enter(
        context: &Arc<Context>,
        lane: Lane,
        id: ClaimId,
        terms: Arc<Terms>,
        patience: Patience,
        password: Option<Password>,
    ) -> Result<Self, Error> {
        let (name, slot) = (lane.0.clone(), Arc::<Slot>::default());
        let entry = Entry {
            id: id.clone(),
            terms: Arc::clone(&terms),
            patience,
            password,
            slot: Arc::clone(&slot),
        };
        let mailbox = driver::enter(context, lane, entry)?;
        let on_drop = Mutex::new(Some(Parting::Withdraw));
        Ok(Self {
            name,
            id,
            terms,
            slot,
            context: Arc::clone(context),
            mailbox,
            on_drop,
            renewals_asked: AtomicU64::new(0),
        })
    }

    pub(crate) async fn answer(&self) -> Result<Grant, Refusal> {
        self.slot.wait(|state| state.answer.clone()).await
    }

    pub(crate) fn set_on_drop(&self, parting: Option<Parting>) {
        *self.on_drop.lock().unwrap_or_else(PoisonError::into_inner) = parting;
    }

    /// Asks for a renewal, and returns the number by which to know its confirmation.
    pub(crate) fn ask_to_renew(&self, timing: Option<Timing>) -> u64 {
        let number = self.renewals_asked.fetch_add(1, Ordering::Relaxed) + 1;
        self.mailbox.post(Command::Renew { id: self.id.clone(), timing, number });
        number
    }

    /// Ends the claim now, and waits until the store shows it. Fails if the guard had been lost.
    pub(crate) fn part(self, parting: Parting) -> impl Future<Output = Result<Ending, Error>> {
        let lost = self.leave(parting, true);
        // Should this future be dropped, a claim that is being detached must be withdrawn after all.
        self.set_on_drop(matches!(parting, Parting::Detach(_)).then_some(Parting::Withdraw));
        async move {
            let ending = self.slot.wait(|state| state.ending.clone()).await;
            match (lost, ending) {
                (Some(reason), _) => Err(self.lost(reason)),
                (None, Ok(Ending::Left { ousted: true })) => Err(self.lost(LostReason::Removed)),
                (None, Ok(detached @ Ending::Detached { .. })) => {
                    self.set_on_drop(None);
                    self.mailbox.post(Command::HandOver(self.id.clone()));
                    Ok(detached)
                }
                (None, ending) => ending,
            }
        }
    }

    /// The guard ends before the driver hears of it, so it is never valid beside a successor's.
    fn leave(&self, parting: Parting, awaited: bool) -> Option<LostReason> {
        let lost = self.slot.release(self.context.host.now());
        let parting =
            if lost.is_some() && parting != Parting::Withdraw { Parting::Abandon } else { parting };
        let bell = self.mailbox.post(Command::Leave { id: self.id.clone(), parting, awaited });
        if awaited {
            driver::rouse(&self.context, &self.mailbox, bell);
        }
        lost
    }

    fn lost(&self, reason: LostReason) -> Error {
        Lost::new(self.name.clone(), reason).into()
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        match *self.on_drop.get_mut().unwrap_or_else(PoisonError::into_inner) {
            Some(Parting::Release) if std::thread::panicking() => {
                self.leave(Parting::Abandon, false)
            }
            Some(parting) => self.leave(parting, false),
            None => None,
        };
    }
}
