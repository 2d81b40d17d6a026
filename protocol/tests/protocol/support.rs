//! A register of bytes, and a client that drives a real `Core` against it.

use std::sync::Arc;
use std::time::Duration;

use leasehold_protocol::{
    Backoff, ClaimId, Core, Intent, Name, Pace, Pacer, Record, Reply, Request, Snapshot, Terms,
    Token, WallTime, Writer,
};
use proptest::test_runner::{Config, RngSeed};
use serde_json::Value;

pub(crate) const LEASE: Duration = secs(30);

pub(crate) const fn secs(count: u64) -> Duration {
    Duration::from_secs(count)
}

pub(crate) fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// The wall clock this long after the golden records' first stamp.
pub(crate) fn wall(time: Duration) -> WallTime {
    WallTime::since_epoch(secs(1_767_225_600)).plus(time)
}

pub(crate) fn id(text: &str) -> ClaimId {
    ClaimId::new(text)
}

pub(crate) fn json(body: &[u8]) -> Value {
    serde_json::from_slice(body).unwrap()
}

#[derive(Default)]
pub(crate) struct Register {
    pub(crate) body: Option<Vec<u8>>,
    version: u64,
}

impl Register {
    pub(crate) fn holding(json: &Value) -> Self {
        Self { body: Some(json.to_string().into_bytes()), version: 1 }
    }

    pub(crate) fn record(&self) -> Option<Record> {
        self.body.as_ref().map(|body| Record::decode(body).expect("only sound records").1)
    }

    /// The one kind of damage that a client's own writes can lead to.
    fn is_out_of_tokens(&self) -> bool {
        let error = self.body.as_ref().and_then(|body| Record::decode(body).err());
        error.is_some_and(|error| error.to_string().contains("tokens have run out"))
    }

    pub(crate) fn set(&mut self, record: &Record) {
        self.version += 1;
        self.body = Some(record.encode(&Name::new("lock").unwrap(), self.version));
    }
}

pub(crate) struct Client {
    pub(crate) core: Core,
    pub(crate) pacer: Pacer,
    pub(crate) now: Duration,
    version: u64,
}

impl Client {
    pub(crate) fn new(writer: u64, write_interval: Duration) -> Self {
        Self::of(
            Core::new(Writer::from_random(writer), write_interval, wall(secs(0))),
            write_interval,
        )
    }

    pub(crate) fn of(core: Core, write_interval: Duration) -> Self {
        let pacer = Pacer::new(write_interval, secs(5), Backoff::up_to(secs(1)));
        Self { core, pacer, now: Duration::ZERO, version: 0 }
    }

    pub(crate) fn enter(&mut self, claim: &str, intent: Intent) {
        self.core.enter(id(claim), Arc::new(Terms::exclusive(LEASE)), intent);
    }

    pub(crate) fn pass(&mut self, time: Duration) {
        self.now += time;
        self.core.advance(time, wall(self.now));
    }

    pub(crate) fn pace(&mut self) -> Pace {
        self.pacer.next(&mut self.core, self.now)
    }

    pub(crate) fn receive(&mut self, reply: Reply) {
        self.pacer.receive(&mut self.core, reply, self.now, 0);
    }

    /// Has `store` answer every request that is due now, and returns them.
    pub(crate) fn settle(&mut self, store: &mut Register) -> Vec<Request> {
        let mut sent = Vec::new();
        while let Pace::Send(request, _) = self.pace() {
            let reply = self.serve(store, &request);
            self.receive(reply);
            sent.push(request);
            assert!(sent.len() < 20, "requests never end: {sent:#?}");
        }
        sent
    }

    fn serve(&mut self, store: &mut Register, request: &Request) -> Reply {
        let changed = self.version != store.version;
        let reply = match request {
            Request::Read if store.is_out_of_tokens() => return Reply::NotApplied,
            Request::ReadFloor => return Reply::Floor(Token::default()),
            Request::Write(_) | Request::Delete if changed => return Reply::Refused(None),
            Request::Read => {
                Reply::Read(Snapshot { record: store.record().map(Arc::new), changed, epoch: None })
            }
            Request::Write(record) => {
                store.set(record);
                Reply::Applied
            }
            Request::RaiseFloor(_) => return Reply::FloorRaised(None),
            Request::Delete | Request::RepairFloor => unreachable!("no test changes the floor"),
        };
        self.version = store.version;
        reply
    }
}
