//! Tells a run as a timeline.

use std::collections::HashMap;
use std::time::Duration;

use super::script::Op;
use super::step::Event;
use super::store::{Answer, Condition, Edit, Key, Request, Sender};
use super::tape::Wait;
use super::world::{Action, World};
use super::{Call, Check, Fault, Seconds, Value};
use crate::timeline::{LaneKind, Step, Timeline};

pub(super) struct Story<'a, V> {
    check: &'a Check<V>,
    pub(super) world: World<V>,
    timeline: Timeline,
    store_lane: usize,
    /// The step that sent each task's request or reply.
    in_flight: HashMap<(usize, Call, Key, Option<usize>), usize>,
    /// When the latest step began, if all that it says is that time passes.
    quiet_since: Option<Seconds>,
}

impl<'a, V: Value> Story<'a, V> {
    pub(super) fn new(check: &'a Check<V>) -> Self {
        let mut timeline = Timeline::new(&check.title);
        for client in &check.clients {
            let lane = timeline.lane(client.name, LaneKind::Client);
            for text in client.clock_faults() {
                timeline.push(Step::new(Duration::ZERO, lane, text).fault());
            }
        }
        let (store_lane, nodes) = (timeline.lanes.len(), check.recipe.nodes());
        for node in 0..nodes {
            timeline.lane(
                if nodes == 1 { "store".into() } else { format!("node {node}") },
                LaneKind::Store,
            );
        }
        if check.clients.iter().flat_map(|it| &it.ops).any(|op| matches!(op, Op::Update(_))) {
            timeline.lane("resource", LaneKind::Resource);
        }
        let (world, in_flight) = (World::new(check), HashMap::new());
        Self { check, world, timeline, store_lane, in_flight, quiet_since: None }
    }

    /// Takes an action, and tells it.
    pub(super) fn step(&mut self, action: Action) {
        let before = self.world.clone();
        let events = self.world.step(self.check, action);
        let quiet_since = self.quiet_since.take();
        match action {
            Action::Begin { client } => self.client_step(client, None, &events),
            Action::Wake { client, task } => {
                let tasks = &before.clients[client].tasks;
                let (task, parts) =
                    (&tasks[task], tasks.iter().filter(|it| it.is_part_of(&tasks[task])));
                let heard: Vec<_> =
                    if task.wait == Wait::Answers { parts.collect() } else { vec![task] };
                let sent: Vec<_> = heard
                    .iter()
                    .filter_map(|it| self.in_flight.remove(&(client, it.call, it.lock, it.part)))
                    .collect();
                let words: Vec<_> = heard.iter().map(|it| woken(it.call, &it.wait)).collect();
                self.client_step(client, Some(words.join(", ")), &events);
                sent.into_iter().for_each(|sent| self.timeline.arrive(sent));
            }
            Action::Arrive { .. } | Action::LandStray { .. } => {
                self.store_step(&before, action, &events)
            }
            Action::Strike { allowance, client, target } => {
                self.fault_step(&before, self.check.faults[allowance].fault, client, target);
            }
            Action::Thaw { client } => self.push(self.at(client, "runs again")),
            Action::Replicate { node } => {
                self.push(self.at(self.store_lane + node, "the replica catches up"))
            }
            Action::Reconnect { node } => {
                self.push(self.at(self.store_lane + node, "can be reached again"))
            }
            Action::Tick => self.time_step(&before, quiet_since),
        }
        self.draw_leases(&before);
    }

    pub(super) fn finish(mut self) -> Timeline {
        if let Some((property, detail)) = self.world.harm(self.check) {
            self.timeline.conclude(property, detail);
        }
        self.timeline
    }

    fn now(&self) -> Duration {
        Duration::from_secs(self.world.now.into())
    }

    fn at(&self, lane: usize, text: impl Into<String>) -> Step {
        Step::new(self.now(), lane, text)
    }

    fn push(&mut self, step: Step) {
        self.timeline.push(step);
    }

    fn lane_for(&self, request: &Request<V>) -> usize {
        self.store_lane + request.place().map_or(self.world.store.nodes.len(), |place| place.node)
    }

    fn client_step(&mut self, client: usize, opening: Option<String>, events: &[Event<V>]) {
        let phrases = events.iter().filter_map(|event| self.phrase(client, event));
        let text = opening.into_iter().chain(phrases).collect::<Vec<_>>().join("; ");
        let mut step = self.at(client, text);
        if let Some(Event::Sent(call, lock, request)) = events.last() {
            step = step.to(self.lane_for(request));
            self.in_flight.insert((client, *call, lock, None), self.timeline.steps.len());
        }
        self.push(if matches!(events, [Event::Began(Op::Crash)]) { step.fault() } else { step });
        if let Some(Event::SentTogether(call, lock, requests)) = events.last() {
            for (part, request) in requests.iter().enumerate() {
                self.in_flight.insert((client, *call, lock, Some(part)), self.timeline.steps.len());
                self.push(self.at(client, describe(request)).to(self.lane_for(request)));
            }
        }
    }

    fn phrase(&self, client: usize, event: &Event<V>) -> Option<String> {
        let named = |verb: &str, lock: Key| match lock {
            "lock" => verb.to_owned(),
            lock => format!("{verb} {lock}"),
        };
        Some(match event {
            Event::Began(Op::Acquire(lock)) => named("acquires", lock),
            Event::Began(Op::Release(lock)) => named("releases", lock),
            Event::Began(Op::CleanUp(lock)) => named("cleans up", lock),
            Event::Began(Op::Update(_)) => "begins an update".into(),
            Event::Began(Op::Work(_)) => "works".into(),
            Event::Began(Op::Crash) => "crashes".into(),
            Event::Sent(_, _, request) => describe(request),
            Event::SentTogether(_, _, requests) => {
                format!("sends {} requests at once", requests.len())
            }
            Event::Noted(text) => (*text).into(),
            Event::Slept(Wait::Sleep { until }) => format!("sleeps {}s", until - self.world.now),
            Event::Slept(Wait::Change) => "waits for a notification".into(),
            Event::Slept(Wait::KeepAliveEnd) => "waits for its renewals to end".into(),
            Event::Slept(_) => "waits for ever".into(),
            Event::Granted(lock) if self.world.grant(client, lock).is_none() => {
                "is granted a lease that has run out".into()
            }
            Event::Granted("lock") => "HOLDS the lock".into(),
            Event::Granted(lock) => format!("HOLDS {lock}"),
            Event::Denied => "is told no".into(),
            Event::Lost => "is told that the lock is lost".into(),
            Event::Answered(_) => return None,
        })
    }

    fn store_step(&mut self, before: &World<V>, action: Action, events: &[Event<V>]) {
        let (Some((Sender { client, .. }, request)), [Event::Answered(answer)]) =
            (before.arriving(action), events)
        else {
            return;
        };
        let who = self.check.clients[client].name;
        let text = match answer {
            Answer::Found(_) | Answer::Count(_) => format!("serves {who}'s {}", verb(request)),
            Answer::Refused => format!("refuses {who}'s {}", verb(request)),
            Answer::Failed => format!("does not answer {who}'s {}", verb(request)),
            _ => format!("applies {who}'s {}", verb(request)),
        };
        let mut step = self.at(self.lane_for(request), text);
        if let Some(place) = request.place().filter(|_| before.store.keys != self.world.store.keys)
        {
            step = step.holding(contents(&self.world, place.node));
        } else if before.store.counter.updates != self.world.store.counter.updates {
            step = step.holding(format!("count {}", self.world.store.counter.count));
        }
        let Action::Arrive { task, .. } = action else { return self.push(step) };
        let task = &before.clients[client].tasks[task];
        let index = self.timeline.push(step.to(client));
        if let Some(sent) = self.in_flight.insert((client, task.call, task.lock, task.part), index)
        {
            self.timeline.arrive(sent);
        }
    }

    fn fault_step(&mut self, before: &World<V>, fault: Fault, client: usize, target: usize) {
        let node = |text: &str| {
            self.at(self.store_lane + target, text).holding(contents(&self.world, target))
        };
        let step = match fault {
            Fault::Crash => self.at(client, "crashes"),
            Fault::Pause => self.at(client, "is paused"),
            Fault::SlowRequest => self.at(client, "its request is delayed"),
            Fault::SlowReply => self.at(client, "its reply is delayed"),
            Fault::LostRequest => self.at(client, "its request is lost"),
            Fault::LostReply => self.at(client, "its reply is lost"),
            Fault::LateWrite => self.at(client, "its write times out, still on its way"),
            Fault::LostNotification => self.at(client, "its notification is lost"),
            Fault::Failover | Fault::ReplicaLag => node("fails over to a replica that is behind"),
            Fault::Restart => node("restarts, and forgets its keys"),
            Fault::Outage => node("cannot be reached"),
            Fault::ClockJump => node(&format!("its clock jumps {}s ahead", self.check.jump())),
        };
        if matches!(fault, Fault::LostRequest | Fault::LostReply | Fault::LateWrite) {
            let task = &before.clients[client].tasks[target];
            let sent = self.in_flight.remove(&(client, task.call, task.lock, task.part));
            sent.filter(|_| fault != Fault::LateWrite)
                .into_iter()
                .for_each(|it| self.timeline.lose(it));
        }
        self.push(step.fault());
    }

    /// Ticks in which nothing happens are told as one step.
    fn time_step(&mut self, before: &World<V>, quiet_since: Option<Seconds>) {
        if quiet_since.is_some() {
            self.timeline.steps.pop();
        }
        let since = quiet_since.unwrap_or(before.now);
        self.push(Step::everyone(self.now(), format!("{}s pass", self.world.now - since)));
        self.quiet_since = Some(since);
        for node in 0..self.world.store.nodes.len() {
            let left = contents(&self.world, node);
            if left != contents(before, node) {
                self.push(self.at(self.store_lane + node, "a TTL runs out").holding(left));
                self.quiet_since = None;
            }
        }
    }

    fn draw_leases(&mut self, before: &World<V>) {
        for client in 0..before.clients.len() {
            for lock in before.held(client).filter(|lock| self.world.grant(client, lock).is_none())
            {
                self.timeline.end_lease(client, lock);
                self.quiet_since = None;
            }
            for lock in self.world.held(client).filter(|lock| before.grant(client, lock).is_none())
            {
                let token = self.world.grant(client, lock).and_then(|grant| grant.token);
                let label = token.map(|token| format!("token {token}")).unwrap_or_default();
                self.timeline.begin_lease(client, label).lock = lock.into();
            }
        }
    }
}

fn contents<V: Value>(world: &World<V>, node: usize) -> String {
    let keys =
        world.store.keys.iter().filter(|(place, _)| place.node == node).map(|(place, slot)| {
            let ttl = slot.expires.map(|at| format!(", TTL ends at {at}s")).unwrap_or_default();
            format!("{}: {}{ttl}", place.key, slot.entry.value)
        });
    let keys: Vec<_> = keys.collect();
    if keys.is_empty() { "nothing".into() } else { keys.join(" | ") }
}

fn woken<V: Value>(call: Call, wait: &Wait<V>) -> String {
    match wait {
        Wait::Reply(answer) => hear(answer),
        Wait::Change => "is notified".into(),
        _ if call == Call::KeepAlive => "its timer fires".into(),
        _ => "wakes".into(),
    }
}

pub(super) fn hear<V: Value>(answer: &Answer<V>) -> String {
    match answer {
        Answer::Found(Some(entry)) => format!("sees “{}”", entry.value),
        Answer::Found(None) => "sees nothing".into(),
        Answer::Count(count) => format!("sees {count}"),
        Answer::Stored { .. } | Answer::Applied => "hears OK".into(),
        Answer::Refused => "is refused".into(),
        Answer::Failed => "gets an error".into(),
    }
}

fn verb<V>(request: &Request<V>) -> &'static str {
    match request {
        Request::Get { .. } => "GET",
        Request::Write { edit: Edit::Set(_), .. } => "SET",
        Request::Write { edit: Edit::Update(_), .. } => "UPDATE",
        Request::Write { edit: Edit::Delete, .. } => "DELETE",
        Request::Write { edit: Edit::Expire, .. } => "EXPIRE",
        Request::Counter { count: None, .. } => "READ",
        Request::Counter { count: Some(_), .. } => "WRITE",
    }
}

pub(super) fn describe<V: Value>(request: &Request<V>) -> String {
    let mut words = vec![verb(request).to_owned()];
    match request {
        Request::Get { place, from_replica } => {
            words.push(place.key.into());
            words.extend(from_replica.then(|| "from the replica".into()));
        }
        Request::Write { place, only_if, ttl, .. } => {
            words.push(place.key.into());
            words.extend(ttl.map(|ttl| format!("for {ttl}s")));
            words.extend(match only_if {
                Condition::Always => None,
                Condition::Absent => Some("if absent".into()),
                Condition::Version(_) => Some("if unchanged".into()),
                Condition::Value(value) => Some(format!("if “{value}”")),
            });
        }
        Request::Counter { token, count } => {
            words.extend(count.map(|count| count.to_string()));
            words.extend(token.map(|token| format!("with token {token}")));
        }
    }
    words.join(" ")
}
