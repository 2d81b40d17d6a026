//! Runs tasks one at a time, and moves time on when none can run.

mod budget;

use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use futures_util::FutureExt;
use leasehold::host::BoxFuture;
use rand::RngExt;
use tokio::sync::oneshot;

use self::budget::{Budget, CHECK_EVERY};
use super::schedule::Due;
use super::{Rng, State, World, lock};

/// Stands for the future that was given to [`World::block_on`].
const MAIN: usize = usize::MAX;
/// More polls than this at one instant mean that some task never waits.
const MAX_POLLS_AT_ONCE: u32 = 5_000_000;

#[derive(Default)]
pub(super) struct Ready(Mutex<Vec<usize>>);

#[derive(Default)]
pub(super) struct Tasks {
    slots: Vec<Option<Task>>,
    free: Vec<usize>,
    budget: Option<Budget>,
}

struct Task {
    /// Its machine, and which of that machine's processes it belongs to.
    owner: Option<(usize, u32)>,
    future: BoxFuture<'static, ()>,
    alarm: Arc<Alarm>,
    waker: Waker,
}

struct Alarm {
    task: usize,
    queued: AtomicBool,
    ready: Arc<Ready>,
}

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if !self.queued.load(Ordering::Relaxed) {
            self.queued.store(true, Ordering::Relaxed);
            lock(&self.ready.0).push(self.task);
        }
    }
}

/// Tasks hold the world that holds them, so they are dropped by hand, even after a panic.
struct Teardown<'a>(&'a World);

impl Drop for Teardown<'_> {
    fn drop(&mut self) {
        let mut state = self.0.state();
        let machines = state.machines.iter_mut().map(|machine| {
            machine.life += 1;
            let guards = std::mem::take(&mut machine.guards);
            (guards, machine.locker.take(), std::mem::take(&mut machine.services))
        });
        let remains = (machines.collect::<Vec<_>>(), std::mem::take(&mut state.tasks));
        drop(state);
        drop(remains);
    }
}

impl World {
    pub(crate) fn block_on<T>(&self, time_limit: Duration, main: impl Future<Output = T>) -> T {
        // Inside a tokio task, its channels would soon use up that task's budget and never be ready.
        let run = tokio::task::unconstrained(async { self.run(time_limit, main) });
        run.now_or_never().expect("the run never yields")
    }

    fn run<T>(&self, time_limit: Duration, main: impl Future<Output = T>) -> T {
        let _teardown = Teardown(self);
        let (mut main, alarm) = (pin!(main), self.alarm(MAIN));
        let waker = Waker::from(Arc::clone(&alarm));
        let (mut rng, mut polls, mut turns) = (self.rng(()), 0, 0_u64);
        waker.wake_by_ref();
        loop {
            match self.pick(&mut rng) {
                Some(MAIN) => {
                    alarm.queued.store(false, Ordering::Relaxed);
                    if let Poll::Ready(output) = main.poll_unpin(&mut Context::from_waker(&waker)) {
                        return output;
                    }
                    self.sample_all_guards();
                }
                Some(task) => self.poll(task),
                None if self.advance(time_limit) => polls = 0,
                None => {}
            }
            turns += 1;
            if turns.is_multiple_of(CHECK_EVERY) {
                self.check_budget();
            }
            polls += 1;
            assert!(polls < MAX_POLLS_AT_ONCE, "a task spins without letting time pass");
        }
    }

    /// A task of a process that has crashed is dropped at once.
    pub(crate) fn spawn(&self, owner: Option<(usize, u32)>, future: BoxFuture<'static, ()>) {
        let mut state = self.state();
        if !state.is_alive(owner) {
            drop(state);
            return;
        }
        let tasks = &mut state.tasks;
        let place = tasks.free.pop().unwrap_or_else(|| {
            tasks.slots.push(None);
            tasks.slots.len() - 1
        });
        let alarm = self.alarm(place);
        let waker = Waker::from(Arc::clone(&alarm));
        waker.wake_by_ref();
        tasks.slots[place] = Some(Task { owner, future, alarm, waker });
    }

    /// Sleeps by a machine's timers, or else in true time.
    pub(crate) fn sleep(&self, machine: Option<usize>, time: Duration) -> BoxFuture<'static, ()> {
        let (ring, rung) = oneshot::channel();
        let mut state = self.state();
        let on = machine.map(|machine| &state.machines[machine]);
        // As with real timers, some time always passes.
        let span =
            on.map_or(time, |on| on.clock.true_span(time).saturating_add(Duration::from_nanos(2)));
        let timer = Due::Timer(machine.zip(on.map(|on| on.suspended)), ring);
        let at = state.now.saturating_add(span);
        state.schedule.plan(at, timer);
        Box::pin(rung.map(drop))
    }

    /// Drops the tasks of the processes that have crashed.
    pub(super) fn drop_dead_tasks(&self) {
        let mut state = self.state();
        let mut dead = Vec::new();
        for place in 0..state.tasks.slots.len() {
            if state.tasks.slots[place].as_ref().is_some_and(|task| !state.is_alive(task.owner)) {
                dead.push(state.tasks.slots[place].take());
                state.tasks.free.push(place);
            }
        }
        drop(state);
        drop(dead);
    }

    fn alarm(&self, task: usize) -> Arc<Alarm> {
        Arc::new(Alarm { task, queued: AtomicBool::new(false), ready: Arc::clone(&self.ready) })
    }

    /// Any task that can run, so that seeds differ in their interleavings too.
    fn pick(&self, rng: &mut Rng) -> Option<usize> {
        let mut ready = lock(&self.ready.0);
        match ready.len() {
            0 | 1 => ready.pop(),
            count => Some(ready.swap_remove(rng.random_range(0..count as u32) as usize)),
        }
    }

    fn poll(&self, place: usize) {
        let Some(mut task) = self.state().take_runnable(place) else { return };
        task.alarm.queued.store(false, Ordering::Relaxed);
        let ended = task.future.poll_unpin(&mut Context::from_waker(&task.waker)).is_ready();
        let (owner, mut state) = (task.owner, self.state());
        state.running = None;
        let watching = owner.filter(|(machine, _)| !state.machines[*machine].guards.is_empty());
        if ended || !state.is_alive(owner) {
            state.tasks.free.push(place);
            drop(state);
            drop(task);
        } else {
            state.tasks.slots[place] = Some(task);
            drop(state);
        }
        if let Some((machine, _)) = watching {
            self.sample_guards(machine);
        }
    }

    /// Does the next thing on the schedule, and returns whether time passed.
    fn advance(&self, time_limit: Duration) -> bool {
        let mut state = self.state();
        let (at, due) = state.schedule.next().expect("the run waits for what can never happen");
        if matches!(&due, Due::Timer(_, ring) if ring.is_closed()) {
            return false;
        }
        assert!(at <= time_limit, "the run is still going after {time_limit:?} of virtual time");
        let passed = std::mem::replace(&mut state.now, at) < at;
        match due {
            Due::Timer(Some((machine, then)), ring) if state.machines[machine].suspended > then => {
                let total = state.machines[machine].suspended;
                state.schedule.plan(at + (total - then), Due::Timer(Some((machine, total)), ring));
            }
            Due::Timer(_, ring) => drop(ring.send(())),
            Due::Resume(machine) => lock(&self.ready.0).append(&mut state.machines[machine].parked),
            Due::Request(request) => state.serve(request),
            Due::Reply(request, reply) => state.deliver(*request, reply),
            Due::Hint(machine, hint) => state.hint(machine, &hint),
        }
        passed
    }
}

impl State {
    pub(super) fn is_alive(&self, owner: Option<(usize, u32)>) -> bool {
        owner.is_none_or(|(machine, life)| self.machines[machine].life == life)
    }

    pub(crate) fn live_tasks(&self) -> usize {
        self.tasks.slots.len() - self.tasks.free.len()
    }

    fn take_runnable(&mut self, place: usize) -> Option<Task> {
        let slot = &mut self.tasks.slots[place];
        let machine = slot.as_ref()?.owner.map(|(machine, _)| &mut self.machines[machine]);
        if let Some(stopped) = machine.filter(|machine| self.now < machine.stopped_until) {
            stopped.parked.push(place);
            return None;
        }
        self.running = slot.as_ref()?.owner;
        slot.take()
    }
}
