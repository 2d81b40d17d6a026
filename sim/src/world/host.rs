//! One process, as the host and the store that its `Locker`s are given.

use std::sync::Arc;
use std::time::Duration;

use leasehold::host::{BoxFuture, Host, Identity, Now};
use leasehold::store::{
    Bytes, Deleted, Hints, Limits, Object, Page, Shortcuts, Store, StoreError, Version, Written,
    async_trait,
};
use rand::RngExt;

use super::World;
use super::registers::{Audience, Operation, Response};
use crate::Character;

/// The least that Argon2 accepts.
const PASSWORD_KIB: u32 = 8;

#[derive(Clone, Debug)]
pub(crate) struct Process {
    pub(crate) world: Arc<World>,
    pub(crate) machine: usize,
    pub(crate) life: u32,
}

impl Process {
    async fn ask(&self, key: &str, operation: Operation) -> Result<Response, StoreError> {
        let reply = self.world.state().send((self.machine, self.life), key, operation);
        match reply.await {
            Ok(reply) => reply,
            // The request or its reply was lost.
            Err(_) => std::future::pending().await,
        }
    }

    async fn change(&self, key: &str, operation: Operation) -> Result<Written, StoreError> {
        match self.ask(key, operation).await? {
            Response::Written(written) => Ok(written),
            _ => unreachable!("a write is answered with its outcome"),
        }
    }

    fn subscribe(&self, key: &str, listener: Option<u64>) -> Option<Hints> {
        let subscribe = || self.world.state().subscribe(self.machine, key, listener);
        let mut hints = self.world.profile.hints.then(subscribe)?;
        Some(Box::pin(futures_util::stream::poll_fn(move |cx| hints.poll_recv(cx))))
    }
}

impl Host for Process {
    fn now(&self) -> Now {
        let state = self.world.state();
        state.machines[self.machine].clock.read(state.now)
    }

    fn sleep(&self, time: Duration) -> BoxFuture<'static, ()> {
        self.world.sleep(Some(self.machine), time)
    }

    fn spawn(&self, task: BoxFuture<'static, ()>) {
        self.world.spawn(Some((self.machine, self.life)), task);
    }

    /// Half the time it says no, as for a caller on another runtime, so that both ways are run.
    fn is_current(&self) -> bool {
        let mut state = self.world.state();
        state.running == Some((self.machine, self.life))
            && state.machines[self.machine].rng.random()
    }

    fn compute(&self, job: Box<dyn FnOnce() + Send>) {
        let done = self.sleep(Duration::from_micros(self.random() % 50_000));
        self.spawn(Box::pin(async {
            done.await;
            job();
        }));
    }

    fn random(&self) -> u64 {
        self.world.state().machines[self.machine].rng.random()
    }

    fn identity(&self) -> Identity {
        let user = self.world.state().history.clients[self.machine].clone();
        Identity { user, host: "sim".to_owned(), pid: self.life + 1 }
    }

    fn password_cost(&self) -> u32 {
        PASSWORD_KIB
    }
}

#[async_trait]
impl Store for Process {
    async fn read(&self, key: &str) -> Result<Option<Object>, StoreError> {
        Ok(self.read_in_epoch(key).await?.ok())
    }

    async fn read_in_epoch(&self, key: &str) -> Result<Result<Object, Version>, StoreError> {
        match self.ask(key, Operation::Read).await? {
            Response::Read(object) => Ok(object),
            _ => unreachable!("a read is answered with an object"),
        }
    }

    async fn write(
        &self,
        key: &str,
        body: Bytes,
        expected: Option<&Version>,
    ) -> Result<Written, StoreError> {
        self.change(key, Operation::Write(body, expected.cloned(), Audience::Everyone)).await
    }

    fn shortcuts(&self) -> Shortcuts {
        let Character { addressed_hints, guarded_creates, max_lease, .. } = self.world.profile;
        let guarded_creates = guarded_creates || max_lease.is_some();
        Shortcuts { addressed_hints, guarded_creates, batches: addressed_hints }
    }

    async fn write_for(
        &self,
        key: &str,
        body: Bytes,
        expected: Option<&Version>,
        listeners: Option<&[u64]>,
    ) -> Result<Written, StoreError> {
        let audience = listeners.map_or(Audience::Nobody, |it| Audience::Listeners(it.to_vec()));
        self.change(key, Operation::Write(body, expected.cloned(), audience)).await
    }

    async fn create_guarded(
        &self,
        key: &str,
        body: Bytes,
        (guard, version): (&str, &Version),
    ) -> Result<Written, StoreError> {
        self.change(key, Operation::Create(body, guard.to_owned(), version.clone())).await
    }

    async fn delete(&self, key: &str, expected: &Version) -> Result<Deleted, StoreError> {
        match self.ask(key, Operation::Delete(expected.clone())).await? {
            Response::Deleted(deleted) => Ok(deleted),
            _ => unreachable!("a delete is answered with its outcome"),
        }
    }

    async fn list(&self, prefix: &str, cursor: Option<&str>) -> Result<Page, StoreError> {
        match self.ask(prefix, Operation::List(cursor.map(Into::into))).await? {
            Response::Listed(page) => Ok(page),
            _ => unreachable!("a listing is answered with a page"),
        }
    }

    fn locate(&self, key: &str) -> String {
        key.to_owned()
    }

    fn limits(&self) -> Limits {
        let mut limits = Limits::default();
        limits.write_interval = self.world.profile.write_interval;
        limits.max_body = self.world.profile.max_body;
        limits.max_lease = self.world.profile.max_lease;
        limits.min_replicas = self.world.profile.min_replicas;
        limits.poll = self.world.profile.poll;
        limits
    }

    fn watch(&self, key: &str) -> Option<Hints> {
        self.subscribe(key, None)
    }

    fn watch_as(&self, key: &str, listener: u64) -> Option<Hints> {
        self.subscribe(key, Some(listener))
    }
}
