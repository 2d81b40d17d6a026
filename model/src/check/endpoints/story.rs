//! Tells a run of whole clients in words. Scenario files are written in those for actions.

use std::fmt;

use super::client::{Caller, Closing, Stimulus};
use super::setup::{LOCKS, MAX_CLIENTS};
use super::store::{Lost, Upset};
use super::{Action, Endpoints, Move, State};
use crate::check::bounds::client_name;
use crate::check::phrases::describe_record;
use crate::timeline::{LaneKind, Step, Timeline};

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (client, stimulus, call) = match self.0 {
            Move::Wait => return f.write_str("time passes"),
            Move::Upset(upset, stranded) => {
                let names = (0..MAX_CLIENTS).filter(|client| stranded >> client & 1 == 1);
                write!(f, "the store {upset}")?;
                return names.map(client_name).try_for_each(|it| write!(f, " and strands {it}"));
            }
            Move::Serve(client, place) => {
                return write!(
                    f,
                    "the store serves {}'s request {}",
                    client_name(client.into()),
                    place + 1
                );
            }
            Move::Client(client, stimulus, call) => (client_name(client.into()), stimulus, call),
        };
        match stimulus {
            Stimulus::Begin(_) => write!(f, "{client}{call} begins"),
            Stimulus::Renew(_) => write!(f, "{client}{call} asks to renew"),
            Stimulus::Release(_) => write!(f, "{client}{call} releases"),
            Stimulus::Cancel(_) => write!(f, "{client}{call} cancels"),
            Stimulus::Work(_) => write!(f, "{client}{call} goes on with its work"),
            Stimulus::TakeBack(_) => write!(f, "{client}{call} gives up upgrading"),
            Stimulus::Close => write!(f, "{client} closes"),
            Stimulus::Deliver(place) => write!(f, "{client} gets reply {}", place + 1),
            Stimulus::LoseRequest(place) => write!(f, "{client}'s request {} is lost", place + 1),
            Stimulus::LoseReply(place) => write!(f, "{client}'s reply {} is lost", place + 1),
            Stimulus::Wake => write!(f, "{client}'s timer fires"),
            Stimulus::Reroute(_) => write!(f, "{client} finds the new primary"),
        }
    }
}

impl fmt::Display for Upset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (verb, lost) = match self {
            Self::Restart(lost) => ("restarts", lost),
            Self::Failover(lost) => ("fails over", lost),
            Self::Failback => return f.write_str("returns to its old primary"),
        };
        let lost = match lost {
            Lost::LastWrite => "its last write",
            Lost::EveryWrite => "every write",
            Lost::EveryKey => "every key",
        };
        write!(f, "{verb} and loses {lost}")
    }
}

impl Endpoints {
    /// `steps` pairs each state with the action taken from it, and the last with none.
    pub(in crate::check) fn narrate(
        &self,
        title: &str,
        steps: &[(State, Option<Action>)],
    ) -> Timeline {
        let mut timeline = Timeline::new(title);
        for client in 0..self.setup.clients() {
            timeline.lane(client_name(client), LaneKind::Client);
        }
        let store = timeline.lane("store", LaneKind::Store);
        for ((before, action), (after, _)) in steps.iter().zip(&steps[1..]) {
            let Some(action) = action else { continue };
            let step = match action.0 {
                Move::Wait => {
                    Step::everyone(after.now, format!("{:?} pass", after.now - before.now))
                }
                Move::Serve(client, _) if before.store == after.store => {
                    Step::new(after.now, store, format!("answers {}", client_name(client.into())))
                }
                Move::Serve(client, _) => {
                    let text = format!("applies {}'s write", client_name(client.into()));
                    Step::new(after.now, store, text).holding(self.change(before, after))
                }
                Move::Upset(..) => Step::new(after.now, store, action.to_string())
                    .holding(self.change(before, after)),
                Move::Client(client, ..) => Step::new(after.now, client.into(), action.to_string()),
            };
            timeline.push(if action.0.fault().is_some() { step.fault() } else { step });
            self.tell_outcomes(&mut timeline, before, after);
        }
        if let Some(property) = steps.last().and_then(|(state, _)| self.violated(state)) {
            timeline.conclude(property.name(), property.harm());
        }
        timeline
    }

    /// The record that a step has written.
    fn change(&self, before: &State, after: &State) -> String {
        let records = self.records(before).iter().zip(self.records(after));
        let changed = LOCKS.iter().zip(records).find(|(_, (old, new))| old != new);
        changed.map_or("the same records".to_owned(), |(lock, (_, new))| {
            format!("{lock}: {}", describe_record(Some(new)))
        })
    }

    /// What each caller has learned from a step.
    fn tell_outcomes(&self, timeline: &mut Timeline, before: &State, after: &State) {
        for (call, script) in self.setup.calls.iter().enumerate() {
            let stage = self.stage(after, call);
            if let Some(news) = stage.news().filter(|_| stage != self.stage(before, call)) {
                timeline.push(Step::new(
                    after.now,
                    script.client,
                    format!("{} {news}", self.setup.call_name(call)),
                ));
            }
            let news = match (self.caller(before, call), self.caller(after, call)) {
                (Caller::Holding(old), Caller::Holding(new)) if new.revoked && !old.revoked => {
                    "is told to leave".to_owned()
                }
                (Caller::Holding(old), Caller::Holding(new))
                    if old.valid_until == new.valid_until =>
                {
                    continue;
                }
                (_, Caller::Holding(guard)) => format!("has a guard until {:?}", guard.valid_until),
                (old, Caller::Over) if old != Caller::Over => "is over".to_owned(),
                _ => continue,
            };
            timeline.push(Step::new(
                after.now,
                script.client,
                format!("{} {news}", self.setup.call_name(call)),
            ));
        }
        let closed = [before, after].map(|state| self.client(state, 0).closing == Closing::Closed);
        if closed == [false, true] {
            timeline.push(Step::new(after.now, 0, "A has closed"));
        }
    }
}
