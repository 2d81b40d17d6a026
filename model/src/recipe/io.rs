//! All that a recipe can see or do.

use std::cell::RefCell;
use std::fmt;
use std::future::pending;
use std::panic::AssertUnwindSafe;
use std::pin::Pin;
use std::sync::Arc;

use super::script::Clock;
use super::store::{Answer, Condition, Edit, Entry, Key, Place, Request, Statement, Version};
use super::tape::{Effect, Input, Tape, Wait};
use super::{Call, Failed, Seconds, Value};

const NOT_REPEATABLE: &str = "a recipe must do the same again when given the same replies";

/// All that a recipe can use as one client: the store, the client's clocks, and a way to tell the
/// holder about its lock.
///
/// # Cancel safety
///
/// Await each future to its end. There is no `select` or `join` between them, but
/// [`all`](Self::all) sends writes in parallel.
pub struct Io<V> {
    pub(super) client: &'static str,
    pub(super) lock: Key,
    pub(super) held: Vec<Key>,
    pub(super) now: Seconds,
    pub(super) call: Call,
    pub(super) clock: Clock,
    pub(super) nodes: usize,
    pub(super) last_written: Option<Entry<V>>,
    pub(super) tape: RefCell<Tape<V>>,
}

impl<V: Value> Io<V> {
    /// The name of this client, which no other has.
    pub fn client(&self) -> &'static str {
        self.client
    }

    /// The name of the lock that this call is about.
    pub fn lock(&self) -> &'static str {
        self.lock
    }

    /// The other locks that this client held when the call began.
    pub fn held(&self) -> &[&'static str] {
        &self.held
    }

    /// Reads a key.
    ///
    /// # Cancel safety
    ///
    /// It must be awaited to its end.
    pub async fn get(&self, key: &'static str) -> Result<Option<Entry<V>>, Failed> {
        self.get_on(0, key).await
    }

    /// Reads a key on one of the recipe's [`nodes`](super::Recipe::nodes), counted from zero.
    ///
    /// # Cancel safety
    ///
    /// It must be awaited to its end.
    pub async fn get_on(&self, node: usize, key: &'static str) -> Result<Option<Entry<V>>, Failed> {
        self.read(self.place(node, key), false).await
    }

    /// Reads a key from the replica, which is behind only if a [`Fault`](super::Fault) says so.
    ///
    /// # Cancel safety
    ///
    /// It must be awaited to its end.
    pub async fn get_from_replica(&self, key: &'static str) -> Result<Option<Entry<V>>, Failed> {
        self.read(self.place(0, key), true).await
    }

    /// Writes a key, replacing its value and any TTL.
    pub fn set(&self, key: &'static str, value: V) -> Write<'_, V> {
        self.write(key, Edit::Set(value))
    }

    /// Has the store run `rule` in one step, as it would a SQL statement or a Redis script.
    ///
    /// The rule is given the key's value and the time by the store's own clock. It returns the new
    /// value, or `None` to refuse the write.
    pub fn update(
        &self,
        key: &'static str,
        rule: impl Fn(Option<&V>, Seconds) -> Option<V> + Send + Sync + 'static,
    ) -> Write<'_, V> {
        let origin = self.tape.borrow_mut().origin((self.call, self.lock, &self.held));
        self.write(
            key,
            Edit::Update(Statement { origin, rule: Arc::new(AssertUnwindSafe(Box::new(rule))) }),
        )
    }

    /// Sends these writes at once. They arrive in any order, and each can fail by itself.
    /// None counts as [`last_written`](Self::last_written).
    ///
    /// # Cancel safety
    ///
    /// It must be awaited to its end.
    pub async fn all<'a>(
        &'a self,
        writes: impl IntoIterator<Item = Write<'a, V>>,
    ) -> Vec<Result<bool, Failed>> {
        let requests = writes.into_iter().map(Write::into_request).collect();
        self.tape.borrow_mut().together = requests;
        match self.wait(Wait::Answers).await {
            Input::Answers(answers) => answers,
            _ => panic!("{NOT_REPEATABLE}"),
        }
    }

    /// Deletes a key, if it is there.
    pub fn delete(&self, key: &'static str) -> Write<'_, V> {
        self.write(key, Edit::Delete)
    }

    /// Replaces the TTL of a key, if it is there. Its version stays.
    pub fn expire(&self, key: &'static str, ttl: Seconds) -> Write<'_, V> {
        self.write(key, Edit::Expire).ttl(ttl)
    }

    /// This client's latest acknowledged [`set`](Self::set) of the lock's own key, by any call.
    pub fn last_written(&self) -> Option<Entry<V>> {
        match self.sample(|| Input::LastWritten(self.last_written.clone())) {
            Input::LastWritten(entry) => entry,
            _ => panic!("{NOT_REPEATABLE}"),
        }
    }

    /// From now on, notes each set or delete of `key` for [`changed`](Self::changed).
    pub fn watch(&self, key: &'static str) {
        self.effect(Effect::Watch(key));
    }

    /// Waits for a change to the watched key, and returns the latest value. A key that expires does
    /// not count as a change.
    ///
    /// # Cancel safety
    ///
    /// It must be awaited to its end.
    pub async fn changed(&self) -> Option<V> {
        match self.wait(Wait::Change).await {
            Input::Changed(value) => value,
            _ => panic!("{NOT_REPEATABLE}"),
        }
    }

    /// This client's monotonic clock, which goes on during a pause, at [`Client::clock_rate`](super::Client::clock_rate).
    pub fn monotonic(&self) -> Seconds {
        match self.sample(|| Input::Time(self.clock.reading(self.now))) {
            Input::Time(now) => now,
            _ => panic!("{NOT_REPEATABLE}"),
        }
    }

    /// This client's wall clock, which is wrong by [`Client::clock_ahead`](super::Client::clock_ahead).
    pub fn wall_clock(&self) -> Seconds {
        self.monotonic().saturating_add(self.clock.ahead)
    }

    /// Sleeps until the first tick that is at least `length` away, by this client's clock.
    ///
    /// # Cancel safety
    ///
    /// It must be awaited to its end.
    pub async fn sleep(&self, length: Seconds) {
        self.wait(Wait::Sleep { until: self.now.saturating_add(self.clock.true_length(length)) })
            .await;
    }

    /// In `release`, waits for a renewal that is under way.
    ///
    /// # Cancel safety
    ///
    /// It must be awaited to its end.
    pub async fn keep_alive_ended(&self) {
        self.wait(Wait::KeepAliveEnd).await;
    }

    /// Moves the deadline of [`Grant::until`](super::Grant::until), unless it has passed.
    pub fn extend(&self, deadline: Seconds) {
        self.effect(Effect::Extend(deadline));
    }

    /// Tells the holder that it has lost the lock.
    pub fn lose(&self) {
        self.effect(Effect::Lose);
    }

    /// Adds a few words to this step of the timeline, such as "finds it stale".
    pub fn note(&self, text: &'static str) {
        self.effect(Effect::Note(text));
    }

    pub(super) async fn add_one(&self, token: Option<u32>) -> Result<(), Failed> {
        if let Answer::Count(count) = self.request(Request::Counter { token, count: None }).await? {
            self.request(Request::Counter { token, count: Some(count + 1) }).await?;
        }
        Ok(())
    }

    fn place(&self, node: usize, key: Key) -> Place {
        assert!(node < self.nodes, "there is no node {node}: `Recipe::nodes` is {}", self.nodes);
        Place { node, key }
    }

    async fn read(&self, place: Place, from_replica: bool) -> Result<Option<Entry<V>>, Failed> {
        match self.request(Request::Get { place, from_replica }).await? {
            Answer::Found(entry) => Ok(entry),
            _ => panic!("{NOT_REPEATABLE}"),
        }
    }

    fn write(&self, key: Key, edit: Edit<V>) -> Write<'_, V> {
        Write { io: self, place: self.place(0, key), edit, only_if: Condition::Always, ttl: None }
    }

    async fn request(&self, request: Request<V>) -> Result<Answer<V>, Failed> {
        match self.wait(Wait::Request(request)).await {
            Input::Answer(Answer::Failed) => Err(Failed),
            Input::Answer(answer) => Ok(answer),
            _ => panic!("{NOT_REPEATABLE}"),
        }
    }

    async fn wait(&self, wait: Wait<V>) -> Input<V> {
        if let Some(input) = self.tape.borrow_mut().next() {
            return input;
        }
        let earlier = self.tape.borrow_mut().wait.replace(wait);
        assert!(earlier.is_none(), "a recipe must await one thing at a time");
        pending().await
    }

    fn sample(&self, fresh: impl FnOnce() -> Input<V>) -> Input<V> {
        self.tape.borrow_mut().sample(fresh)
    }

    fn effect(&self, effect: Effect) {
        self.tape.borrow_mut().effect(effect);
    }
}

impl<V> fmt::Debug for Io<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Io").field("client", &self.client).field("lock", &self.lock).finish()
    }
}

/// One atomic write. Await it to send it, and to learn whether it was applied.
///
/// It has at most one condition: a later one replaces an earlier.
#[derive(Debug)]
#[must_use = "a write is sent only when it is awaited"]
pub struct Write<'a, V> {
    io: &'a Io<V>,
    place: Place,
    edit: Edit<V>,
    only_if: Condition<V>,
    ttl: Option<Seconds>,
}

impl<V> Write<'_, V> {
    /// Only if the key is absent.
    pub fn if_absent(self) -> Self {
        Self { only_if: Condition::Absent, ..self }
    }

    /// Only if the key still has this version.
    pub fn if_version(self, version: Version) -> Self {
        Self { only_if: Condition::Version(version), ..self }
    }

    /// Only if the key holds this value, as a script on Redis would check.
    pub fn if_value(self, value: V) -> Self {
        Self { only_if: Condition::Value(value), ..self }
    }

    /// Only if the key is still as this read found it. With `None`, only if it is still absent.
    pub fn if_unchanged(self, read: Option<&Entry<V>>) -> Self {
        match read {
            Some(entry) => self.if_version(entry.version),
            None => self.if_absent(),
        }
    }

    /// Has the store remove the key this long after it applies the write.
    pub fn ttl(self, ttl: Seconds) -> Self {
        Self { ttl: Some(ttl), ..self }
    }
}

impl<V: Value> Write<'_, V> {
    /// Sends it to one of the recipe's [`nodes`](super::Recipe::nodes), counted from zero.
    pub fn on(self, node: usize) -> Self {
        Self { place: self.io.place(node, self.place.key), ..self }
    }

    /// Sends it, and returns the value that it stored, if any.
    ///
    /// # Cancel safety
    ///
    /// It must be awaited to its end.
    pub async fn returning(self) -> Result<Option<V>, Failed> {
        Ok(match self.io.request(self.into_request()).await? {
            Answer::Stored { entry, .. } => Some(entry.value),
            _ => None,
        })
    }

    fn into_request(self) -> Request<V> {
        let Self { place, edit, only_if, ttl, .. } = self;
        Request::Write { place, edit, only_if, ttl }
    }
}

impl<'a, V: Value> IntoFuture for Write<'a, V> {
    type Output = Result<bool, Failed>;
    type IntoFuture = Pin<Box<dyn Future<Output = Self::Output> + 'a>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move { Ok(self.io.request(self.into_request()).await? != Answer::Refused) })
    }
}
