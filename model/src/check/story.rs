//! Tells a run of the world in words.

use std::time::Duration;

use leasehold_protocol::{Claim, Record};

use super::bounds::{MAX_CLIENTS, client_name, seat_of};
use super::client::Phase;
use super::clock::step_length;
use super::moves::Move;
use super::phrases::{describe_record, verb};
use super::state::{Action, Answer, Call, Sight, State, Wire};
use super::world::World;
use crate::timeline::{LaneKind, Step, Timeline};

struct Narrator<'a> {
    world: &'a World,
    timeline: Timeline,
    store: usize,
    now: Duration,
    /// The step that sent each client's request or reply.
    arrows: [usize; MAX_CLIENTS],
}

impl World {
    /// `steps` pairs each state with the action taken from it, and the last with none.
    pub(super) fn narrate(&self, title: &str, steps: &[(State, Option<Action>)]) -> Timeline {
        let mut timeline = Timeline::new(title);
        for seat in self.seats() {
            timeline.lane(client_name(seat), LaneKind::Client);
        }
        let store = timeline.lane("store", LaneKind::Store);
        let mut narrator = Narrator {
            world: self,
            timeline,
            store,
            now: Duration::ZERO,
            arrows: [0; MAX_CLIENTS],
        };
        for ((before, action), (after, _)) in steps.iter().zip(&steps[1..]) {
            if let Some(action) = action {
                narrator.tell(before, *action, after);
                narrator.tell_outcomes(before, after);
            }
        }
        if let Some(property) = steps.last().and_then(|(state, _)| self.violated(state)) {
            narrator.timeline.conclude(property.name(), property.harm());
        }
        narrator.timeline
    }

    /// A state in a few lines, for the explorer.
    pub(super) fn summarize(&self, state: &State) -> String {
        let clients = self.seats().map(|seat| {
            let phases = self.cast.client(state.seats[seat].client).phases;
            format!("{}: {phases:?}, {:?}", client_name(seat), state.seats[seat].wire)
        });
        [format!("store: {}", self.stored(state))]
            .into_iter()
            .chain(clients)
            .collect::<Vec<_>>()
            .join("\n")
    }

    fn stored(&self, state: &State) -> String {
        describe_record(self.cast.ledgers.value(state.ledger).record.as_deref())
    }
}

impl Narrator<'_> {
    fn tell(&mut self, before: &State, action: Action, after: &State) {
        let (world, now, store) = (self.world, self.now, self.store);
        let by = |seat: u8, text: &str| Step::new(now, seat.into(), text);
        let step = match action {
            Action::SetClocks { fast, ahead } => return self.tell_clocks(fast, ahead),
            Action::Tick => {
                self.now += world.ticks.slow;
                Step::everyone(self.now, format!("{:.3} s pass", world.ticks.slow.as_secs_f64()))
            }
            Action::Client(seat, chosen) => return self.tell_move(seat.into(), chosen, after),
            Action::Serve(seat) => return self.tell_serving(seat.into(), before, after),
            Action::Deliver(seat) => {
                self.timeline.push(by(seat, "gets the reply"));
                return self.timeline.arrive(self.arrows[usize::from(seat)]);
            }
            Action::LoseRequest(seat) | Action::LoseReply(seat) => {
                self.timeline.lose(self.arrows[usize::from(seat)]);
                let lost = if matches!(action, Action::LoseReply(_)) {
                    "the reply"
                } else {
                    "its request"
                };
                by(seat, &format!("hears nothing: {lost} is lost"))
            }
            Action::Delay(seat) => by(seat, "hears nothing: its request is still on its way"),
            Action::Throttle(seat) => by(seat, "is told to slow down"),
            Action::Land(index) => {
                let sender = client_name(
                    before.late[usize::from(index)].map_or(0, |late| late.sender.into()),
                );
                Step::new(now, store, format!("applies {sender}'s delayed request"))
                    .holding(world.stored(after))
                    .fault()
            }
            Action::StepAllWalls | Action::StepWall(..) => {
                Step::everyone(now, format!("{action} by {:?}", step_length(&world.cast.bounds)))
            }
            Action::OtherCleanup => Step::new(now, store, format!("{action} to {}", after.floor)),
        };
        self.timeline.push(if action.fault().is_some() { step.fault() } else { step });
    }

    fn tell_clocks(&mut self, fast: u8, ahead: u8) {
        let bounds = &self.world.cast.bounds;
        for seat in self.world.seats() {
            let faults = [
                (
                    fast,
                    format!(
                        "its clock runs {}% fast",
                        (bounds.drift.fraction() * 1e6).round() / 1e4
                    ),
                ),
                (ahead, format!("its wall clock is {:?} ahead", bounds.skew)),
            ];
            for (_, text) in faults.into_iter().filter(|(set, _)| set >> seat & 1 == 1) {
                self.timeline.push(Step::new(self.now, seat, text).fault());
            }
        }
    }

    fn tell_move(&mut self, seat: usize, chosen: Move, after: &State) {
        let cast = &self.world.cast;
        let step = |text: &str| Step::new(self.now, seat, text);
        let step = match (chosen, after.seats[seat].wire) {
            (Move::Begin(0), _) => {
                step(&format!("begins: it {}", cast.bounds.roles[seat].describe()))
            }
            (Move::Write | Move::Renew, Wire::Sent(Call::Write(record))) => {
                let record = cast.records.value(record);
                let (ousts, written) =
                    (self.evictions(seat, record, after), describe_record(Some(record)));
                step(&format!("{ousts}{}: {written}", verb(chosen))).to(self.store)
            }
            (Move::Read, Wire::Idle) => step(&format!("reads: {}", self.world.stored(after))),
            (Move::ReadFloor, Wire::Idle) => step(&format!("reads the floor: {}", after.floor)),
            (Move::Read | Move::ReadFloor | Move::Delete | Move::RaiseFloor, _) => {
                step(verb(chosen)).to(self.store)
            }
            (Move::Crash | Move::Cancel(_) | Move::TimeOut(_), _) => step(verb(chosen)).fault(),
            _ => step(verb(chosen)),
        };
        let sends = step.arrow.is_some();
        let index = self.timeline.push(step);
        if sends {
            self.arrows[seat] = index;
        }
    }

    /// Whose claims a write drops from its sender's view, and on what grounds.
    fn evictions(&self, seat: usize, written: &Record, state: &State) -> String {
        let bounds = &self.world.cast.bounds;
        let (client, wall) = &**self.world.cast.clients.value(state.seats[seat].client);
        let seen =
            client.core.iter().filter_map(|core| core.record()).flat_map(|view| &view.claims);
        let dropped =
            seen.filter(|claim| seat_of(&claim.id) != seat && written.claim(&claim.id).is_none());
        let tell = |claim: &Claim| match claim.has_expired(*wall) {
            _ if bounds.roles[seat].is_heir() => String::new(),
            true => format!("finds {} past its wall deadline and max_skew, and ", claim.id),
            false => format!("takes {} out, and ", claim.id),
        };
        dropped.map(tell).collect()
    }

    fn tell_serving(&mut self, seat: usize, before: &State, after: &State) {
        let (name, records) = (client_name(seat), &self.world.cast.records);
        let shown = |sight: Sight| describe_record(sight.record.map(|id| &**records.value(id)));
        let text = match after.seats[seat].wire {
            Wire::Answered(Answer::Read(sight), _) => format!("tells {name}: {}", shown(sight)),
            Wire::Answered(Answer::Floor(token), _) => {
                format!("tells {name}: the floor is {token}")
            }
            Wire::Answered(Answer::Applied, _) => format!("applies {name}'s request"),
            _ => format!("refuses {name}'s request"),
        };
        let mut step = Step::new(self.now, self.store, text).to(seat);
        if before.floor != after.floor {
            step = step.holding(format!("floor {}", after.floor));
        } else if before.ledger != after.ledger {
            step = step.holding(self.world.stored(after));
        }
        let index = self.timeline.push(step);
        self.timeline.arrive(std::mem::replace(&mut self.arrows[seat], index));
    }

    /// What each caller has learned from a step.
    fn tell_outcomes(&mut self, before: &State, after: &State) {
        let cast = &self.world.cast;
        for seat in self.world.seats() {
            let [old, new] = [before, after].map(|state| state.seats[seat].client);
            let (had, has) = (&cast.clients.facts(old).valid, &cast.clients.facts(new).valid);
            let client = cast.client(new);
            for (claim, (was, is)) in
                cast.client(old).phases.into_iter().zip(client.phases).enumerate()
            {
                let id = client.id(claim, &cast.bounds);
                let token = client.core.as_ref().and_then(|core| core.record()?.claim(&id)?.token);
                let text = match (was, is, token) {
                    (Phase::Seeking, Phase::Holding, Some(token)) => {
                        format!("has the lock, with token {token}")
                    }
                    (Phase::Detaching, Phase::Offered, _) => "has a detached lease".to_owned(),
                    (_, Phase::Gone, _) if was != is => {
                        format!("is told that {id} is out of the record")
                    }
                    _ => continue,
                };
                self.timeline.push(Step::new(self.now, seat, text));
            }
            if had != has {
                self.timeline.end_leases(seat);
                for guard in has {
                    self.timeline.begin_lease(seat, "guard").shared =
                        guard.mode == leasehold_protocol::Mode::Shared;
                }
            }
        }
    }
}
