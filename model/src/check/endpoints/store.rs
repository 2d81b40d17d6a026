//! The store of whole clients: a register for each lock, which starts with a free record, and the floor.
//!
//! It can lose writes by a restart, and split in two by a failover.

use leasehold_protocol::{
    Epoch, FLOOR_KEY, FaultKind, Floor, Object, Operation, Record, Recovery, Response, StoreFault,
    StoreRequest, Value, Version,
};

use super::setup::{LOCKS, name};

const FLOOR: usize = LOCKS.len();
/// Only the first lock has a value or a history, and it never has both.
const SIDE: usize = FLOOR + 1;

/// Each body, and how many writes had come before it.
type Registers = [Option<(Object, u32)>; SIDE + 1];

/// What the primary holds, decoded.
pub(super) struct Contents {
    /// Holders of an earlier epoch count for nothing.
    pub(super) records: [Record; LOCKS.len()],
    /// The first byte of the first lock's value.
    pub(super) value: u8,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Store {
    primary: Node,
    /// It runs on after a failover, with no replicas.
    old_primary: Option<Node>,
    /// What the primary held before its last write, for as long as that can still be lost.
    before: Option<Registers>,
    recovery: Option<Recovery>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Node {
    epoch: u64,
    registers: Registers,
}

/// How much a restart or a failover loses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Lost {
    LastWrite,
    EveryWrite,
    EveryKey,
}

/// What befalls the store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Upset {
    Restart(Lost),
    Failover(Lost),
    Failback,
}

impl Store {
    pub(super) fn new(recovery: Option<Recovery>, can_forget: bool) -> Self {
        let registers = first_registers(recovery);
        let before = can_forget.then(|| registers.clone());
        Self { primary: Node { epoch: 1, registers }, old_primary: None, before, recovery }
    }

    pub(super) fn contents(&self) -> Contents {
        let side = self.primary.registers[SIDE].as_ref().map(|(object, _)| &*object.body);
        let value = Value::decode(&name(LOCKS[0]), side).ok().and_then(|value| value.bytes);
        let records = std::array::from_fn(|lock| {
            let decode = |(object, _): &(Object, _)| Record::decode(&object.body);
            let stored = self.primary.registers[lock].as_ref().map(decode).transpose();
            let mut record =
                stored.expect("clients write sound records").unzip().1.unwrap_or_default();
            if record.epoch.is_some_and(|epoch| epoch.id != self.primary.epoch) {
                record.claims.retain(|claim| !claim.holds());
            }
            record
        });
        Contents { records, value: value.map_or(0, |bytes| bytes[0]) }
    }

    pub(super) fn has_split(&self) -> bool {
        self.old_primary.is_some()
    }

    /// `is_last` says that nothing more will be lost.
    pub(super) fn suffer(&mut self, upset: Upset, is_last: bool) {
        let epochs = [Some(&self.primary), self.old_primary.as_ref()].into_iter().flatten();
        let epoch = epochs.map(|node| node.epoch + 1).max().unwrap_or_default();
        let registers = match upset {
            Upset::Restart(lost) | Upset::Failover(lost) => match lost {
                Lost::LastWrite => self.before.take(),
                Lost::EveryWrite => Some(first_registers(self.recovery)),
                Lost::EveryKey => None,
            },
            Upset::Failback => self.old_primary.take().map(|node| node.registers),
        };
        let mut node = Node { epoch, registers: registers.unwrap_or_default() };
        for (object, writes) in node.registers.iter_mut().flatten() {
            object.version = version(epoch, *writes);
        }
        self.before = (!is_last).then(|| node.registers.clone());
        let former = std::mem::replace(&mut self.primary, node);
        if !matches!(upset, Upset::Restart(_)) {
            self.old_primary = Some(former);
        }
    }

    /// Returns the response, and whether that was to a write that the old primary has applied.
    pub(super) fn serve(&mut self, request: &StoreRequest, is_stranded: bool) -> (Response, bool) {
        let has_epochs = self.recovery.is_some();
        if let Some(old) = self.old_primary.as_mut().filter(|_| is_stranded) {
            let response = old.serve(request, has_epochs);
            let is_applied = matches!(response, Response::Applied(_));
            if is_applied && self.recovery.is_some_and(|it| it.min_replicas > 0) {
                let fault = StoreFault { kind: FaultKind::Unknown, message: "no replica".into() };
                return (Response::Failed(fault), true);
            }
            return (response, is_applied);
        }
        let before = self.before.is_some().then(|| self.primary.registers.clone());
        let response = self.primary.serve(request, has_epochs);
        if matches!(response, Response::Applied(_)) {
            self.before = before;
        }
        (response, false)
    }
}

impl Node {
    fn serve(&mut self, request: &StoreRequest, has_epochs: bool) -> Response {
        let lock = request.lock.as_ref().filter(|_| request.key.starts_with("lock-"));
        let place = lock.and_then(|name| LOCKS.iter().position(|lock| *lock == name.as_str()));
        let side =
            matches!(request.key.split_once('-'), Some(("value" | "history", _))).then_some(SIDE);
        let Some(place) = place.or(side).or((*request.key == *FLOOR_KEY).then_some(FLOOR)) else {
            // Requests take no time here, so nobody loses for long enough to knock.
            return Response::Read(None);
        };
        let version_of = |place: usize| match &self.registers[place] {
            Some((object, _)) => Some(object.version.clone()),
            None => has_epochs.then(|| Version::in_epoch(self.epoch, "absent")),
        };
        let (held, writes) = self.registers[place].clone().unzip();
        let body = match (&request.operation, version_of(place)) {
            (Operation::Probe, _) => {
                return Response::Probed { conditions: true, safe_deletes: true };
            }
            (Operation::Read, Some(absent)) if held.is_none() => return Response::Absent(absent),
            (Operation::Read, _) => return Response::Read(held),
            (Operation::Write(body, expected), present) if *expected == present => body,
            (Operation::Write(body, None), _) if held.is_none() => body,
            (Operation::Create(body, floor), _)
                if held.is_none() && version_of(FLOOR).as_ref() == Some(floor) =>
            {
                body
            }
            _ => return Response::RefusedWith(held),
        };
        let writes = writes.map_or(0, |writes| writes + 1);
        let version = version(self.epoch, writes);
        self.registers[place] =
            Some((Object { body: body.clone(), version: version.clone() }, writes));
        Response::Applied(Some(version))
    }
}

fn first_registers(recovery: Option<Recovery>) -> Registers {
    let (epoch, mut floor) = (recovery.map(|recovery| Epoch { id: 1, recovery }), Floor::new(true));
    floor.epoch = epoch;
    let free = Record { checked: true, epoch, ..Record::default() };
    std::array::from_fn(|place| {
        let body =
            LOCKS.get(place).map_or_else(|| floor.encode(0), |lock| free.encode(&name(lock), 0));
        (place != SIDE).then(|| (Object { body: body.into(), version: version(1, 0) }, 0))
    })
}

fn version(epoch: u64, writes: u32) -> Version {
    Version::in_epoch(epoch, &writes.to_string())
}
