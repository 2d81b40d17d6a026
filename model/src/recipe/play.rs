//! Plays the schedule of a run against a real store.
//!
//! Each request goes to the store when the schedule has it arrive, and the recipe goes on with the
//! store's own reply. The keys are read back whenever they may have changed. The first thing that
//! differs from the model ends the play, so harm is reported only if the store did all that leads
//! to it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::store::{Answer, Condition, Edit, Entry, Key, Place, Request, Version};
use super::story::{Story, describe, hear};
use super::world::Action;
use super::{Check, Fault, Seconds, Value};

const COUNTER: Key = "resource";

/// A real store, and real time. Bodies are JSON.
///
/// # Cancel safety
///
/// A play awaits each future to its end, one at a time, unless the play itself is dropped.
#[expect(async_fn_in_trait, reason = "a play stays on one thread")]
pub trait Stage {
    /// Why a request failed.
    type Error;

    /// Reads a key's body and version.
    async fn get(&mut self, key: &str) -> Result<Option<(String, String)>, Self::Error>;

    /// Makes a change. Returns `None` if it was refused, or else the version of what was set.
    async fn change(&mut self, change: &Change) -> Result<Option<String>, Self::Error>;

    /// Lets at least this much real time pass.
    async fn sleep(&mut self, length: Duration);
}

/// One write to a [`Stage`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    /// The recipe's name for the key, to which the stage adds its prefix.
    pub key: String,
    /// What to do to it.
    pub kind: ChangeKind,
    /// When to do it.
    pub only_if: OnlyIf,
    /// How long the key lives from now on, in real time.
    pub ttl: Option<Duration>,
}

/// What a [`Change`] does. A stage must know every kind.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ChangeKind {
    /// Stores this body.
    Set(String),
    /// Removes the key, or is refused if it is absent.
    Delete,
    /// Replaces the TTL alone, or is refused if the key is absent.
    Expire,
}

/// The condition of a [`Change`]. A stage must know every kind.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum OnlyIf {
    /// None.
    Always,
    /// The key is absent.
    Absent,
    /// The key has this version.
    Version(String),
    /// The key has this body.
    Body(String),
}

/// How a play ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "outcome", content = "detail", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Played {
    /// The store did all that the model said, and this harm came of it.
    Observed(String),
    /// The store did something else, as told here.
    Diverged(String),
    /// The requests together took longer than a tick. A longer tick may do.
    TooSlow,
    /// The race needs something that a stage cannot do, as told here.
    Unplayable(String),
}

enum Stop<E> {
    Ended(Played),
    Store(E),
}

struct Player<'a, V, S> {
    story: Story<'a, V>,
    stage: &'a mut S,
    /// The real length of one modelled second.
    second: Duration,
    /// The store's own name for each version that it has given.
    versions: BTreeMap<u32, String>,
    keys: BTreeSet<Key>,
}

impl<V: Value + Serialize + DeserializeOwned> Check<V> {
    /// Finds a violation, and plays it with ticks that really last `tick`.
    pub(crate) async fn play<S: Stage>(
        self,
        stage: &mut S,
        tick: Duration,
    ) -> Result<Played, S::Error> {
        if self.allows(Fault::Failover) || self.allows(Fault::ReplicaLag) {
            return Ok(Played::Unplayable("it needs a replica to be cut off and promoted".into()));
        }
        let strikes_servers =
            [Fault::Restart, Fault::Outage, Fault::ClockJump].into_iter().any(|it| self.allows(it));
        if strikes_servers || self.recipe.nodes() > 1 {
            return Ok(Played::Unplayable(
                "it needs servers that can be made to fail, one by one".into(),
            ));
        }
        let (check, outcome) = self.search(&mut |_| ());
        let Some(found) = outcome.violation else {
            return Ok(Played::Unplayable("the checker found no run to play".into()));
        };
        let mut player = Player {
            story: Story::new(&check),
            stage,
            second: tick / check.tick,
            versions: BTreeMap::new(),
            keys: BTreeSet::new(),
        };
        let began = Instant::now();
        for action in found.path.into_actions() {
            let result = player.step(&check, action).await;
            // The recipes' clocks show real time in whole ticks, for as long as this holds.
            let on_time = began.elapsed() < player.second * player.story.world.now + tick;
            match result {
                Err(Stop::Store(error)) => return Err(error),
                _ if !on_time => return Ok(Played::TooSlow),
                Err(Stop::Ended(played)) => return Ok(played),
                Ok(()) => {}
            }
        }
        Ok(match player.story.world.harm(&check) {
            Some((_, harm)) => Played::Observed(harm),
            None => Played::Diverged("the run ended without harm".into()),
        })
    }
}

impl<V: Value + Serialize + DeserializeOwned, S: Stage> Player<'_, V, S> {
    async fn step(&mut self, check: &Check<V>, action: Action) -> Result<(), Stop<S::Error>> {
        let before = self.story.world.clone();
        self.story.step(action);
        if action == Action::Tick {
            self.stage.sleep(self.second * check.tick).await;
            return self.read_back().await;
        }
        let Some((sender, request)) = before.arriving(action) else { return Ok(()) };
        let modelled = before.store.clone().apply(request, sender, before.now);
        let real = self.perform(request, &modelled).await?;
        if real != modelled {
            let (who, what) = (check.clients[sender.client].name, describe(request));
            let (real, modelled) = (hear(&real), hear(&modelled));
            return diverged(format!("after {what}, {who} {real}; in the model, it {modelled}"));
        }
        if let Action::Arrive { client, task } = action {
            self.story.world.client_mut(client).tasks[task].answer(real);
        }
        if request.is_write() { self.read_back().await } else { Ok(()) }
    }

    async fn perform(
        &mut self,
        request: &Request<V>,
        modelled: &Answer<V>,
    ) -> Result<Answer<V>, Stop<S::Error>> {
        match request {
            Request::Get { place: Place { key, .. }, .. } => {
                Ok(Answer::Found(self.get(key).await?))
            }
            Request::Write { place: Place { key, .. }, edit, only_if, ttl } => {
                self.keys.insert(key);
                let change = self.change(key, edit, only_if, *ttl)?;
                let written = self.stage.change(&change).await.map_err(Stop::Store)?;
                Ok(match (written, modelled) {
                    (None, _) => Answer::Refused,
                    (Some(version), Answer::Stored { entry, .. }) => {
                        self.versions.insert(entry.version.0, version);
                        modelled.clone()
                    }
                    (Some(_), _) => Answer::Applied,
                })
            }
            // The store keeps the count, and the player stands in for the resource's token check.
            Request::Counter { .. } if *modelled == Answer::Refused => Ok(Answer::Refused),
            Request::Counter { count: None, .. } => Ok(Answer::Count(self.count().await?)),
            Request::Counter { count: Some(count), .. } => {
                let kind = ChangeKind::Set(count.to_string());
                let change =
                    Change { key: COUNTER.into(), kind, only_if: OnlyIf::Always, ttl: None };
                self.stage.change(&change).await.map_err(Stop::Store)?;
                self.story.world.store.counter.count = self.count().await?;
                Ok(Answer::Applied)
            }
        }
    }

    fn change(
        &self,
        key: Key,
        edit: &Edit<V>,
        only_if: &Condition<V>,
        ttl: Option<Seconds>,
    ) -> Result<Change, Stop<S::Error>> {
        let body =
            |value| serde_json::to_string(value).expect("the catalogue's values are plain data");
        let kind = match edit {
            Edit::Set(value) => ChangeKind::Set(body(value)),
            Edit::Update(_) => {
                return Err(Stop::Ended(Played::Unplayable(
                    "it needs a store that runs SQL statements".into(),
                )));
            }
            Edit::Delete => ChangeKind::Delete,
            Edit::Expire => ChangeKind::Expire,
        };
        let only_if = match only_if {
            Condition::Always => OnlyIf::Always,
            Condition::Absent => OnlyIf::Absent,
            Condition::Version(version) => OnlyIf::Version(self.versions[&version.0].clone()),
            Condition::Value(value) => OnlyIf::Body(body(value)),
        };
        Ok(Change { key: key.into(), kind, only_if, ttl: ttl.map(|ttl| self.second * ttl) })
    }

    async fn read<T: DeserializeOwned>(
        &mut self,
        key: Key,
    ) -> Result<Option<(T, String)>, Stop<S::Error>> {
        let Some((body, version)) = self.stage.get(key).await.map_err(Stop::Store)? else {
            return Ok(None);
        };
        match serde_json::from_str(&body) {
            Ok(value) => Ok(Some((value, version))),
            Err(_) => diverged(format!("{key} holds something that no client wrote")),
        }
    }

    async fn count(&mut self) -> Result<u32, Stop<S::Error>> {
        Ok(self.read(COUNTER).await?.map_or(0, |(count, _)| count))
    }

    async fn get(&mut self, key: Key) -> Result<Option<Entry<V>>, Stop<S::Error>> {
        let Some((value, version)) = self.read(key).await? else { return Ok(None) };
        let modelled =
            self.story.world.store.entry(Place { node: 0, key }).map(|entry| entry.version.0);
        // Where a version is a hash of the body, several of the model's go by one name.
        let mut known = modelled.into_iter().chain(self.versions.keys().copied());
        match known.find(|number| self.versions.get(number) == Some(&version)) {
            Some(number) => Ok(Some(Entry { value, version: Version(number) })),
            None => diverged(format!("{key} has a version that no client wrote")),
        }
    }

    async fn read_back(&mut self) -> Result<(), Stop<S::Error>> {
        for key in self.keys.clone() {
            let real = self.get(key).await?;
            let modelled = self.story.world.store.entry(Place { node: 0, key }).cloned();
            if real != modelled {
                let (real, modelled) = (hear(&Answer::Found(real)), hear(&Answer::Found(modelled)));
                return diverged(format!("a read of {key} {real}; in the model, it {modelled}"));
            }
        }
        Ok(())
    }
}

fn diverged<T, E>(how: String) -> Result<T, Stop<E>> {
    Err(Stop::Ended(Played::Diverged(how)))
}
