//! Which actions a state allows.
//!
//! Time passes only when nothing is due. So every delay in a run comes from a sleep, from work,
//! or from a fault that the check allows.

use super::store::Answer;
use super::tape::Wait;
use super::world::{Action, Status, Task, World};
use super::{Call, Check, Fault, Value};

#[derive(Default)]
struct Moves {
    prompt: Vec<Action>,
    /// Tried last, so that of equally short runs the one found lets a delay do its worst.
    held_up: Vec<Action>,
    due: bool,
}

impl Moves {
    fn add(&mut self, action: Action, slow: bool) {
        if slow { &mut self.held_up } else { &mut self.prompt }.push(action);
        self.due |= !slow;
    }
}

impl<V: Value> World<V> {
    pub(super) fn moves(&self, check: &Check<V>) -> Vec<Action> {
        let mut moves = Moves::default();
        for client in 0..self.clients.len() {
            self.client_moves(check, client, &mut moves);
        }
        if self.now >= check.calm_until {
            self.strikes(check, &mut moves.prompt);
        }
        if !moves.due && self.now < check.end() {
            moves.prompt.push(Action::Tick);
        }
        moves.prompt.append(&mut moves.held_up);
        moves.prompt.extend((0..self.strays.len()).map(|stray| Action::LandStray { stray }));
        for (node, state) in self.store.nodes.iter().enumerate() {
            moves
                .prompt
                .extend(self.store.replica_lags(node).then_some(Action::Replicate { node }));
            moves.prompt.extend(state.is_cut_off.then_some(Action::Reconnect { node }));
        }
        moves.prompt
    }

    fn client_moves(&self, check: &Check<V>, client: usize, moves: &mut Moves) {
        let (process, script) = (&self.clients[client], &check.clients[client]);
        let running = process.status == Status::Running;
        for (index, task) in process.tasks.iter().enumerate() {
            if matches!(task.wait, Wait::Request(_)) {
                moves.add(Action::Arrive { client, task: index }, task.slow);
            } else if running && self.can_wake(client, task) {
                moves.add(Action::Wake { client, task: index }, task.slow);
            }
        }
        let idle = process.foreground().is_none() && process.begun < script.ops.len();
        if running && idle && self.now >= *script.start.start() {
            moves.prompt.push(Action::Begin { client });
            moves.due |= self.now >= process.due;
        }
        if process.status == Status::Paused {
            moves.add(Action::Thaw { client }, true);
        }
    }

    fn can_wake(&self, client: usize, task: &Task<V>) -> bool {
        let renews = |other: &Task<V>| other.call == Call::KeepAlive && other.lock == task.lock;
        match task.wait {
            // Parts are heard all at once, by their call. One wakes alone only to end its delay.
            Wait::Reply(_) => task.part.is_none() || task.slow,
            Wait::Answers => {
                let mut parts = self.clients[client].tasks.iter().filter(|it| it.is_part_of(task));
                parts.all(|part| matches!(part.wait, Wait::Reply(_)) && !part.slow)
            }
            Wait::Sleep { until } => until <= self.now,
            Wait::Change => task.change.is_some(),
            Wait::KeepAliveEnd => !self.clients[client].tasks.iter().any(renews),
            Wait::Request(_) | Wait::Forever => false,
        }
    }

    fn strikes(&self, check: &Check<V>, actions: &mut Vec<Action>) {
        let unused = |&(index, _): &(usize, _)| self.faults_used >> index & 1 == 0;
        for (allowance, allowed) in check.faults.iter().enumerate().filter(unused) {
            for (client, process) in self.clients.iter().enumerate() {
                if allowed.during.is_some_and(|during| during != (client, process.begun)) {
                    continue;
                }
                let strike = |target| Action::Strike { allowance, client, target };
                match allowed.fault {
                    Fault::Crash | Fault::Pause => {
                        let unfinished = process.begun < check.clients[client].ops.len()
                            || !process.tasks.is_empty();
                        let busy = process.status == Status::Running && process.begun > 0;
                        actions.extend((busy && unfinished).then(|| strike(0)));
                    }
                    fault @ (Fault::Failover
                    | Fault::Restart
                    | Fault::Outage
                    | Fault::ClockJump) => {
                        let nodes = (0..self.store.nodes.len()).filter(|node| {
                            fault != Fault::Failover || self.store.replica_lags(*node)
                        });
                        actions.extend(nodes.map(strike));
                    }
                    fault => {
                        let tasks = process.tasks.iter().enumerate();
                        let exposed = tasks.filter(|(_, task)| task.is_exposed_to(fault));
                        actions.extend(exposed.map(|(task, _)| strike(task)));
                    }
                }
            }
        }
    }
}

impl<V> Task<V> {
    pub(super) fn is_part_of(&self, whole: &Self) -> bool {
        self.part.is_some()
            && (self.call, self.lock, self.stopping) == (whole.call, whole.lock, whole.stopping)
    }

    fn is_exposed_to(&self, fault: Fault) -> bool {
        match (fault, &self.wait) {
            (_, Wait::Reply(Answer::Failed)) => false,
            (Fault::SlowRequest, Wait::Request(_)) | (Fault::SlowReply, Wait::Reply(_)) => {
                !self.slow
            }
            (Fault::LostRequest, Wait::Request(_)) | (Fault::LostReply, Wait::Reply(_)) => true,
            (Fault::LateWrite, Wait::Request(request)) => request.is_write(),
            (Fault::LostNotification, _) => self.change.is_some(),
            _ => false,
        }
    }
}
