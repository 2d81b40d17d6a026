//! Takes the locks of one call, one after another.

use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};

use leasehold_protocol::{ClaimId, Hold, Intent, Label, Name, Terms};
use tracing::Instrument;

use crate::driver::Patience;
use crate::handoff::{Refusal, Slot};
use crate::host::race;
use crate::settings::{parse_id, require, with_label};
use crate::ticket::Ticket;
use crate::{Error, Guard, Lock, deadlock};

/// How often a call for several locks takes them all, if one is always lost before the last is granted.
const MAX_ROUNDS: u32 = 3;

pub(crate) enum Attempt {
    Granted(Guard),
    Busy(Name),
    AlreadyDetached,
}

/// The lane of a call that names its id. A clone of the call is another call, so it gets another.
#[derive(Debug, Default)]
pub(crate) struct OwnLane(OnceLock<u64>);

impl Clone for OwnLane {
    fn clone(&self) -> Self {
        Self::default()
    }
}

/// What all the claims of one call have in common.
struct Plan {
    terms: Terms,
    label: Label,
    patience: Patience,
    id: Option<ClaimId>,
}

impl Lock {
    pub(crate) async fn take(&self, intent: Intent) -> Result<Attempt, Error> {
        let names = self.names()?;
        let span =
            tracing::info_span!("leasehold.acquire", lock = names[0].as_str(), locks = names.len());
        let work = async {
            let plan = self.plan(intent).await?;
            let mut round = 1;
            loop {
                let guard = match self.take_each(names, &plan).await? {
                    Attempt::Granted(guard) => guard,
                    refused => return Ok(refused),
                };
                // An earlier lock may have run out during the wait for a later one.
                match guard.check().err().filter(|_| names.len() > 1) {
                    None => return Ok(Attempt::Granted(guard.handed_out())),
                    Some(_) if round < MAX_ROUNDS && self.may_wait_on(&plan) => round += 1,
                    Some(lost) => return Err(lost.into()),
                }
            }
        };
        work.instrument(span).await
    }

    /// The same for every claim that this call makes.
    fn own_lane(&self) -> u64 {
        *self.lane.0.get_or_init(|| self.locker.context.lanes.fetch_add(1, Ordering::Relaxed))
    }

    fn may_wait_on(&self, plan: &Plan) -> bool {
        let now = self.locker.context.host.now().monotonic;
        plan.patience.intent() == Intent::Wait && plan.patience.deadline().is_none_or(|at| now < at)
    }

    async fn plan(&self, intent: Intent) -> Result<Plan, Error> {
        let (context, options) = (&self.locker.context, &self.options);
        let terms = options.terms(context.limits)?;
        let mut label = options.label(&self.locker.defaults.identity)?;
        let id = options.id.as_deref().map(parse_id).transpose()?;
        let after = |time| context.host.now().monotonic.saturating_add(time);
        let patience = match (intent, options.patience(&terms)) {
            (Intent::Wait | Intent::Try, Some(time)) if time.is_zero() => {
                Patience::None(Intent::Once)
            }
            (Intent::Wait, Some(time)) => Patience::Until(after(time)),
            (Intent::Try, Some(time)) => Patience::TryUntil(after(time)),
            (Intent::Wait, None) => Patience::ForEver,
            (intent, _) => Patience::None(intent),
        };
        let waits = patience.intent() == Intent::Wait;
        require!(
            waits || !options.preempt,
            "preempting means waiting for the holder to leave, so it cannot be combined with try or a zero timeout"
        );
        if let Some(password) = &options.password {
            label.password = Some(password.hash(&*context.host).await?.into());
        }
        Ok(Plan { terms, label, patience, id })
    }

    async fn take_each(&self, names: &[Name], plan: &Plan) -> Result<Attempt, Error> {
        let mut sorted: Vec<&Name> = names.iter().collect();
        sorted.sort();
        let mut taken: Vec<Arc<Ticket>> = Vec::with_capacity(names.len());
        let mut fresh = Vec::new();
        for name in sorted {
            let mut holding: Vec<Hold> = taken.iter().map(|ticket| ticket.hold()).collect();
            let mut reservation = None;
            if let Some(handle) = &self.handle {
                if let Some(held) = handle.reenter(name, plan.terms.mode)? {
                    taken.push(held);
                    continue;
                }
                reservation = Some(handle.reserve(name)?);
                holding = handle.holding();
            }
            let ticket = match self.take_one(name, plan, holding).await? {
                Ok(ticket) => Arc::new(ticket),
                Err(refused) => return Ok(refused),
            };
            if let Some(reservation) = reservation {
                reservation.fill(&ticket);
            }
            if names.len() > 1 {
                fresh.push(Arc::clone(&ticket.slot));
            }
            taken.push(ticket);
        }
        Slot::bind_together(&fresh);
        taken.sort_by_key(|ticket| names.iter().position(|name| *name == ticket.name));
        Ok(Attempt::Granted(Guard::new(taken)))
    }

    async fn take_one(
        &self,
        name: &Name,
        plan: &Plan,
        holding: Vec<Hold>,
    ) -> Result<Result<Ticket, Attempt>, Error> {
        let context = &self.locker.context;
        let (id, lane) = match &plan.id {
            Some(id) => (id.clone(), self.own_lane()),
            None => (ClaimId::from_random(context.host.random(), context.host.random()), 0),
        };
        let may_deadlock = !holding.is_empty() && plan.patience.intent() == Intent::Wait;
        let terms = with_label(&plan.terms, Label { holding, ..plan.label.clone() });
        let ticket = Ticket::enter(
            context,
            (name.clone(), lane),
            id,
            terms,
            plan.patience,
            self.options.password.clone(),
        )?;
        let answer = if may_deadlock {
            race(ticket.answer(), async {
                Err(Refusal::Failed(Box::pin(deadlock::detect(&ticket)).await))
            })
            .await
        } else {
            ticket.answer().await
        };
        match answer {
            Ok(_) => Ok(Ok(ticket)),
            Err(Refusal::Busy) => Ok(Err(Attempt::Busy(name.clone()))),
            Err(Refusal::AlreadyDetached) => Ok(Err(Attempt::AlreadyDetached)),
            Err(Refusal::Failed(error)) => Err(error),
        }
    }
}

impl Ticket {
    pub(crate) fn hold(&self) -> Hold {
        Hold { name: self.name.clone(), id: self.id.clone() }
    }
}
