//! Takes the locks of one call, one after another.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use leasehold_protocol::{ClaimId, Hold, Intent, Label, Name, Terms};
use tracing::Instrument;

use crate::driver::Patience;
use crate::handoff::{Refusal, Slot};
use crate::host::race;
use crate::settings::{parse_id, require, with_label};
use crate::ticket::Ticket;
use crate::{Error, Guard, Lock, deadlock};

pub(crate) enum Attempt {
    Granted(Guard),
    Busy(Name),
    AlreadyDetached,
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
            loop {
                match self.take_each(names, &plan).await? {
                    // An earlier lock ran out during the wait for a later one.
                    Attempt::Granted(guard) if names.len() > 1 && !guard.is_valid() => {}
                    Attempt::Granted(guard) => return Ok(Attempt::Granted(guard.handed_out())),
                    refused => return Ok(refused),
                }
            }
        };
        work.instrument(span).await
    }

    async fn plan(&self, intent: Intent) -> Result<Plan, Error> {
        let (context, options) = (&self.locker.context, &self.options);
        let terms = options.terms(context.limits)?;
        let mut label = options.label(&self.locker.defaults.identity)?;
        let id = options.id.as_deref().map(parse_id).transpose()?;
        let patience = match (intent, options.patience(&terms)) {
            (Intent::Wait | Intent::Try, Some(time)) if time.is_zero() => {
                Patience::None(Intent::Once)
            }
            (Intent::Wait, Some(time)) => {
                Patience::Until(context.host.now().monotonic.saturating_add(time))
            }
            (Intent::Wait, None) => Patience::ForEver,
            (intent, _) => Patience::None(intent),
        };
        let waits = !matches!(patience, Patience::None(_));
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
            Some(id) => (id.clone(), context.lanes.fetch_add(1, Ordering::Relaxed)),
            None => (ClaimId::from_random(context.host.random(), context.host.random()), 0),
        };
        let may_deadlock = !holding.is_empty() && !matches!(plan.patience, Patience::None(_));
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
