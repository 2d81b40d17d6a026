//! Tells a run of the world in words.

use std::time::Duration;

use leasehold_protocol::{Claim, Record};

use super::bounds::{MAX_CLIENTS, client_name, node_of};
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
        for node in self.nodes() {
            timeline.lane(client_name(node), LaneKind::Client);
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
        let clients = self.nodes().map(|node| {
            let phases = self.tables.client(state.nodes[node].client).phases;
            format!("{}: {phases:?}, {:?}", client_name(node), state.nodes[node].wire)
        });
        [format!("store: {}", self.stored(state))]
            .into_iter()
            .chain(clients)
            .collect::<Vec<_>>()
            .join("\n")
    }

    fn stored(&self, state: &State) -> String {
        describe_record(self.tables.ledgers.value(state.ledger).record.as_deref())
    }
}

impl Narrator<'_> {
    fn tell(&mut self, before: &State, action: Action, after: &State) {
        let (world, now, store) = (self.world, self.now, self.store);
        let by = |node: u8, text: &str| Step::new(now, node.into(), text);
        let step = match action {
            Action::SetClocks { fast, ahead } => return self.tell_clocks(fast, ahead),
            Action::Tick => {
                self.now += world.ticks.slow;
                Step::everyone(self.now, format!("{:.3} s pass", world.ticks.slow.as_secs_f64()))
            }
            Action::Client(node, chosen) => return self.tell_move(node.into(), chosen, after),
            Action::Serve(node) => return self.tell_serving(node.into(), before, after),
            Action::Deliver(node) => {
                self.timeline.push(by(node, "gets the reply"));
                return self.timeline.arrive(self.arrows[usize::from(node)]);
            }
            Action::LoseRequest(node) | Action::LoseReply(node) => {
                self.timeline.lose(self.arrows[usize::from(node)]);
                let lost = if matches!(action, Action::LoseReply(_)) {
                    "the reply"
                } else {
                    "its request"
                };
                by(node, &format!("hears nothing: {lost} is lost"))
            }
            Action::Delay(node) => by(node, "hears nothing: its request is still on its way"),
            Action::Throttle(node) => by(node, "is told to slow down"),
            Action::Land(index) => {
                let sender = client_name(
                    before.late[usize::from(index)].map_or(0, |late| late.sender.into()),
                );
                Step::new(now, store, format!("applies {sender}'s delayed request"))
                    .holding(world.stored(after))
                    .fault()
            }
            Action::StepAllWalls | Action::StepWall(..) => {
                Step::everyone(now, format!("{action} by {:?}", step_length(&world.tables.bounds)))
            }
            Action::OtherCleanup => Step::new(now, store, format!("{action} to {}", after.floor)),
        };
        self.timeline.push(if action.fault().is_some() { step.fault() } else { step });
    }

    fn tell_clocks(&mut self, fast: u8, ahead: u8) {
        let bounds = &self.world.tables.bounds;
        for node in self.world.nodes() {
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
            for (_, text) in faults.into_iter().filter(|(set, _)| set >> node & 1 == 1) {
                self.timeline.push(Step::new(self.now, node, text).fault());
            }
        }
    }

    fn tell_move(&mut self, node: usize, chosen: Move, after: &State) {
        let tables = &self.world.tables;
        let step = |text: &str| Step::new(self.now, node, text);
        let step = match (chosen, after.nodes[node].wire) {
            (Move::Begin(0), _) => {
                step(&format!("begins: it {}", tables.bounds.roles[node].describe()))
            }
            (
                Move::Write | Move::Renew,
                Wire::Sent(Call::Write(record) | Call::Create(record, _)),
            ) => {
                let record = tables.records.value(record);
                let (evictions, written) =
                    (self.evictions(node, record, after), describe_record(Some(record)));
                step(&format!("{evictions}{}: {written}", verb(chosen))).to(self.store)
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
            self.arrows[node] = index;
        }
    }

    /// Whose claims a write drops from its sender's view, and on what grounds.
    fn evictions(&self, node: usize, written: &Record, state: &State) -> String {
        let bounds = &self.world.tables.bounds;
        let (client, wall) = &**self.world.tables.clients.value(state.nodes[node].client);
        let seen =
            client.core.iter().filter_map(|core| core.record()).flat_map(|view| &view.claims);
        let dropped =
            seen.filter(|claim| node_of(&claim.id) != node && written.claim(&claim.id).is_none());
        let tell = |claim: &Claim| match claim.has_expired(*wall) {
            _ if bounds.roles[node].is_heir() => String::new(),
            true => format!("finds {} past its wall deadline and max_skew, and ", claim.id),
            false => format!("takes {} out, and ", claim.id),
        };
        dropped.map(tell).collect()
    }

    fn tell_serving(&mut self, node: usize, before: &State, after: &State) {
        let (name, records) = (client_name(node), &self.world.tables.records);
        let shown = |sight: Sight| describe_record(sight.record.map(|id| &**records.value(id)));
        let text = match after.nodes[node].wire {
            Wire::Answered(Answer::Read(sight), _) => format!("tells {name}: {}", shown(sight)),
            Wire::Answered(Answer::Floor(token), _) => {
                format!("tells {name}: the floor is {token}")
            }
            Wire::Answered(Answer::Applied, _) => format!("applies {name}'s request"),
            _ => format!("refuses {name}'s request"),
        };
        let mut step = Step::new(self.now, self.store, text).to(node);
        if before.floor != after.floor {
            step = step.holding(format!("floor {}", after.floor));
        } else if before.ledger != after.ledger {
            step = step.holding(self.world.stored(after));
        }
        let index = self.timeline.push(step);
        self.timeline.arrive(std::mem::replace(&mut self.arrows[node], index));
    }

    /// What each caller has learned from a step.
    fn tell_outcomes(&mut self, before: &State, after: &State) {
        let tables = &self.world.tables;
        for node in self.world.nodes() {
            let [old, new] = [before, after].map(|state| state.nodes[node].client);
            let (had, has) = (&tables.clients.facts(old).valid, &tables.clients.facts(new).valid);
            let client = tables.client(new);
            for (claim, (was, is)) in
                tables.client(old).phases.into_iter().zip(client.phases).enumerate()
            {
                let id = client.id(claim, &tables.bounds);
                let token = client.core.as_ref().and_then(|core| core.record()?.claim(&id)?.token);
                let text = match (was, is, token) {
                    (Phase::Waiting, Phase::Holding, Some(token)) => {
                        format!("has the lock, with token {token}")
                    }
                    (Phase::Detaching, Phase::Offered, _) => "has a detached lease".to_owned(),
                    (_, Phase::Gone, _) if was != is => {
                        format!("is told that {id} is out of the record")
                    }
                    _ => continue,
                };
                self.timeline.push(Step::new(self.now, node, text));
            }
            if had != has {
                self.timeline.end_leases(node);
                for guard in has {
                    self.timeline.begin_lease(node, "guard").shared =
                        guard.mode == leasehold_protocol::Mode::Shared;
                }
            }
        }
    }
}
