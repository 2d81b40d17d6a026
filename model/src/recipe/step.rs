//! What each action does.

use std::cell::RefCell;
use std::mem;
use std::sync::atomic::Ordering;
use std::task::{Context, Poll, Waker};

use super::script::Op;
use super::store::{Answer, Edit, Key, Place, Request, Sender};
use super::tape::{Effect, Input, Tape, Wait};
use super::world::{Action, BadToken, Status, Task, World};
use super::{Call, Check, Failed, Fault, Grant, Io, Property, Value};

/// What happened in a step, for the timeline.
pub(super) enum Event<V> {
    Began(Op),
    Sent(Call, Key, Request<V>),
    SentTogether(Call, Key, Vec<Request<V>>),
    Answered(Answer<V>),
    Noted(&'static str),
    Slept(Wait<V>),
    Granted(Key),
    Denied,
    Lost,
}

impl<V: Value> World<V> {
    pub(super) fn step(&mut self, check: &Check<V>, action: Action) -> Vec<Event<V>> {
        let mut step = Step { world: self, check, events: Vec::new() };
        match action {
            Action::Begin { client } => step.begin(client),
            Action::Arrive { .. } | Action::LandStray { .. } => step.arrive(action),
            Action::Wake { client, task } => step.wake(client, task),
            Action::Strike { allowance, client, target } => step.strike(allowance, client, target),
            Action::Thaw { client } => step.world.client_mut(client).status = Status::Running,
            Action::Replicate { node } => step.world.store.replicate(node),
            Action::Reconnect { node } => step.world.store.nodes[node].is_cut_off = false,
            Action::Tick => {
                step.world.count_waiting(check);
                step.world.now += check.tick;
                step.world.store.expire(step.world.now);
            }
        }
        step.events
    }
}

struct Step<'a, V> {
    world: &'a mut World<V>,
    check: &'a Check<V>,
    events: Vec<Event<V>>,
}

impl<V: Value> Step<'_, V> {
    fn begin(&mut self, client: usize) {
        let now = self.world.now;
        let process = self.world.client_mut(client);
        let op = self.check.clients[client].ops[process.begun];
        process.begun += 1;
        process.due = 0;
        self.events.push(Event::Began(op));
        match op {
            Op::Work(at_most) => process.due = now.saturating_add(at_most),
            Op::Acquire(lock) => {
                let floor = self.world.tokens.get(lock).and_then(|tokens| tokens.last().copied());
                self.world.client_mut(client).claim(lock).token_floor = floor;
                self.call(client, Call::Acquire, lock);
            }
            Op::Update(lock) => match self.world.grant(client, lock) {
                Some(grant) => self.call(client, Call::Update(grant.token), lock),
                None => self.events.push(Event::Noted("skips it, having no lock")),
            },
            Op::Release(lock) => match self.let_go(client, lock) {
                Some(_) => self.call(client, Call::Release, lock),
                None => self.events.push(Event::Noted("has nothing to release")),
            },
            Op::CleanUp(lock) => self.call(client, Call::CleanUp, lock),
            Op::Crash => self.crash(client),
        }
    }

    fn call(&mut self, client: usize, call: Call, lock: Key) {
        let task = Task {
            call,
            lock,
            part: None,
            held: self.world.held(client).filter(|held| *held != lock).collect(),
            inputs: Vec::new(),
            wait: Wait::Forever,
            slow: false,
            stopping: false,
            watching: None,
            change: None,
        };
        let last = self.world.clients[client].tasks.len();
        self.run(client, last, task);
    }

    fn wake(&mut self, client: usize, index: usize) {
        let process = self.world.client_mut(client);
        if process.tasks[index].part.is_some() {
            process.tasks[index].slow = false;
            return;
        }
        let mut task = process.tasks.remove(index);
        let input = match mem::replace(&mut task.wait, Wait::Forever) {
            Wait::Reply(answer) => Input::Answer(answer),
            Wait::Answers => {
                let parts = process.tasks.extract_if(.., |it| it.is_part_of(&task));
                Input::Answers(
                    parts
                        .map(|part| match part.wait {
                            Wait::Reply(Answer::Failed) => Err(Failed),
                            wait => Ok(wait != Wait::Reply(Answer::Refused)),
                        })
                        .collect(),
                )
            }
            Wait::Change => Input::Changed(task.change.take().flatten()),
            _ => Input::Woke,
        };
        if let Input::Answer(Answer::Stored { key, entry }) = &input
            && *key == task.lock
        {
            process.claim(key).last_written = Some(entry.clone());
        }
        task.inputs.push(input);
        task.slow = false;
        self.run(client, index, task);
    }

    /// Runs a task to its next await, and puts it back at `index` unless it has ended.
    fn run(&mut self, client: usize, index: usize, mut task: Task<V>) {
        let script = &self.check.clients[client];
        let io = Io {
            client: script.name,
            lock: task.lock,
            held: task.held.clone(),
            now: self.world.now,
            call: task.call,
            clock: script.clock,
            nodes: self.world.store.nodes.len(),
            last_written: self.world.client_mut(client).claim(task.lock).last_written.clone(),
            tape: RefCell::new(Tape::new(mem::take(&mut task.inputs))),
        };
        let context = &mut Context::from_waker(Waker::noop());
        let result = self.check.recipe.start(task.call, &io).as_mut().poll(context);
        let tape = io.tape.into_inner();
        (task.inputs, task.wait) = (tape.inputs, tape.wait.unwrap_or(Wait::Forever));
        for effect in tape.effects {
            self.take_effect(client, &mut task, effect);
        }
        match result {
            Poll::Pending if task.has_stopped() => {}
            Poll::Pending => {
                let together = tape.together.iter().filter(|_| matches!(task.wait, Wait::Answers));
                let parts: Vec<_> = together
                    .enumerate()
                    .map(|(part, request)| Task {
                        part: Some(part),
                        inputs: Vec::new(),
                        wait: Wait::Request(request.clone()),
                        watching: None,
                        change: None,
                        ..task.clone()
                    })
                    .collect();
                self.events.push(match &task.wait {
                    Wait::Answers => Event::SentTogether(task.call, task.lock, tape.together),
                    Wait::Request(request) => Event::Sent(task.call, task.lock, request.clone()),
                    wait => Event::Slept(wait.clone()),
                });
                let tasks = &mut self.world.client_mut(client).tasks;
                tasks.insert(index.min(tasks.len()), task);
                tasks.extend(parts);
            }
            Poll::Ready(Ok(Some(grant))) => self.grant(client, task.lock, grant),
            Poll::Ready(_) if task.call == Call::Acquire => self.deny(client, task.lock),
            Poll::Ready(_) => {}
        }
    }

    fn take_effect(&mut self, client: usize, task: &mut Task<V>, effect: Effect) {
        match effect {
            Effect::Note(text) => self.events.push(Event::Noted(text)),
            Effect::Watch(key) => (task.watching, task.change) = (Some(key), None),
            Effect::Extend(_) | Effect::Lose if task.stopping => {}
            Effect::Extend(deadline) => {
                if let Some(grant) = self.world.grant(client, task.lock) {
                    self.world.client_mut(client).claim(task.lock).grant =
                        Some(grant.until(self.check.clients[client].clock.true_length(deadline)));
                }
            }
            Effect::Lose => {
                task.stopping = task.call == Call::KeepAlive;
                self.let_go(client, task.lock);
                self.events.push(Event::Lost);
            }
        }
    }

    fn grant(&mut self, client: usize, lock: Key, grant: Grant) {
        self.check.ever_granted.fetch_or(1 << client, Ordering::Relaxed);
        self.events.push(Event::Granted(lock));
        let now = self.world.now;
        let process = self.world.client_mut(client);
        process.starved_for = 0;
        let until = grant.until.map(|it| self.check.clients[client].clock.true_length(it));
        process.claim(lock).grant = Some(Grant { until, ..grant });
        let floor = process.claim(lock).token_floor.take();
        // Work begins with the grant, which spares every timeline a step.
        if let Some(Op::Work(at_most)) = self.check.clients[client].ops.get(process.begun) {
            process.begun += 1;
            process.due = now.saturating_add(*at_most);
        }
        if self.check.properties.contains(&Property::Fencing) {
            self.record_token(client, lock, grant.token, floor);
        }
        self.call(client, Call::KeepAlive, lock);
        self.events.pop_if(|event| matches!(event, Event::Slept(_)));
    }

    fn record_token(&mut self, client: usize, lock: Key, token: Option<u32>, floor: Option<u32>) {
        let tokens = self.world.tokens.entry(lock).or_default();
        let repeated = token.filter(|token| !tokens.insert(*token));
        if token <= floor || repeated.is_some() {
            let earlier = repeated.or(floor).unwrap_or_default();
            self.world.bad_token = Some(BadToken { client, token, earlier });
        }
    }

    fn deny(&mut self, client: usize, lock: Key) {
        self.events.push(Event::Denied);
        let process = self.world.client_mut(client);
        let rest = &self.check.clients[client].ops[process.begun..];
        let release = rest.iter().position(|op| *op == Op::Release(lock));
        process.begun += release.map_or(rest.len(), |release| release + 1);
        process.starved_for = 0;
    }

    fn let_go(&mut self, client: usize, lock: Key) -> Option<Grant> {
        let process = self.world.client_mut(client);
        for task in &mut process.tasks {
            task.stopping |= task.call == Call::KeepAlive && task.lock == lock;
        }
        process.tasks.retain(|task| !task.has_stopped());
        process.claim(lock).grant.take()
    }

    fn crash(&mut self, client: usize) {
        let process = self.world.client_mut(client);
        process.status = Status::Crashed;
        process.claims.clear();
        for task in mem::take(&mut process.tasks) {
            if let Wait::Request(request) = task.wait
                && request.is_write()
            {
                self.world.strays.push((Sender { client, lock: task.lock }, request));
            }
        }
    }

    fn arrive(&mut self, action: Action) {
        let Some((sender, request)) = self.world.arriving(action) else { return };
        let (request, now) = (request.clone(), self.world.now);
        let answer = self.world.store.apply(&request, sender, now);
        if let Request::Write { place, edit, ttl, .. } = &request
            && !matches!(answer, Answer::Refused | Answer::Failed)
        {
            if let Some(claim) = self.world.client_mut(sender.client).claims.get_mut(sender.lock)
                && self.check.properties.contains(&Property::FullLease)
            {
                claim.promised_until.remove(place);
                claim.promised_until.extend(ttl.map(|ttl| (*place, now.saturating_add(ttl))));
            }
            if *edit != Edit::Expire {
                self.notify(*place);
            }
        }
        self.events.push(Event::Answered(answer.clone()));
        match action {
            Action::Arrive { client, task } => {
                self.world.client_mut(client).tasks[task].answer(answer)
            }
            Action::LandStray { stray } => drop(self.world.strays.remove(stray)),
            _ => {}
        }
    }

    fn notify(&mut self, place: Place) {
        let value = self.world.store.entry(place).map(|entry| entry.value.clone());
        for client in 0..self.world.clients.len() {
            for task in 0..self.world.clients[client].tasks.len() {
                if self.world.clients[client].tasks[task].watching == Some(place.key) {
                    self.world.client_mut(client).tasks[task].change = Some(value.clone());
                }
            }
        }
    }

    fn strike(&mut self, allowance: usize, client: usize, target: usize) {
        self.world.faults_used |= 1 << allowance;
        let (world, task, node) = (&mut *self.world, target, target);
        match self.check.faults[allowance].fault {
            Fault::Crash => self.crash(client),
            Fault::Pause => world.client_mut(client).status = Status::Paused,
            Fault::SlowRequest | Fault::SlowReply => {
                world.client_mut(client).tasks[task].slow = true
            }
            Fault::LostRequest | Fault::LostReply => {
                world.client_mut(client).tasks[task].answer(Answer::Failed);
            }
            Fault::LateWrite => {
                let request = world.arriving(Action::Arrive { client, task });
                let stray = request.map(|(sender, request)| (sender, request.clone()));
                world.strays.extend(stray);
                world.client_mut(client).tasks[task].answer(Answer::Failed);
            }
            Fault::LostNotification => world.client_mut(client).tasks[task].change = None,
            Fault::Failover => world.store.fail_over(node),
            Fault::Restart => {
                world.store.wipe(node);
                let delay = self.check.restart_delay;
                world.store.nodes[node].restarts_at =
                    if delay > 0 { world.now.saturating_add(delay) } else { 0 };
            }
            Fault::Outage => world.store.nodes[node].is_cut_off = true,
            Fault::ClockJump => {
                let ahead = &mut world.store.nodes[node].clock_ahead;
                *ahead = ahead.saturating_add(self.check.jump());
                world.store.expire(world.now);
            }
            Fault::ReplicaLag => {}
        }
    }
}

impl<V> Task<V> {
    pub(super) fn answer(&mut self, answer: Answer<V>) {
        let is_summed_up = self.part.is_some() && matches!(answer, Answer::Stored { .. });
        self.wait = Wait::Reply(if is_summed_up { Answer::Applied } else { answer });
        self.slow = false;
    }

    fn has_stopped(&self) -> bool {
        self.stopping && !matches!(self.wait, Wait::Request(_) | Wait::Reply(_) | Wait::Answers)
    }
}
