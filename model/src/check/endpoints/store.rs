//! The store of whole clients: a register for each lock, which starts with a free record.

use leasehold_protocol::{Object, Operation, Record, Response, StoreRequest, Version};

use super::setup::{LOCKS, name};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Store([(Object, u32); LOCKS.len()]);

impl Store {
    pub(super) fn new() -> Self {
        let free = Record { checked: true, ..Record::default() };
        Self(LOCKS.map(|lock| {
            (Object { body: free.encode(&name(lock), 0).into(), version: version(0) }, 0)
        }))
    }

    pub(super) fn records(&self) -> [Record; LOCKS.len()] {
        self.0
            .each_ref()
            .map(|(object, _)| Record::decode(&object.body).expect("clients write sound records").1)
    }

    pub(super) fn serve(&mut self, request: &StoreRequest) -> Response {
        // Requests take no time here, so nobody loses for long enough to knock.
        if !request.key.starts_with("lock-") {
            return Response::Read(None);
        }
        let lock = request
            .lock
            .as_ref()
            .and_then(|name| LOCKS.iter().position(|lock| *lock == name.as_str()));
        let (object, writes) = &mut self.0[lock.expect("checked records need no floor")];
        match &request.operation {
            Operation::Read => Response::Read(Some(object.clone())),
            Operation::Write(body, Some(expected)) if *expected == object.version => {
                *writes += 1;
                *object = Object { body: body.clone(), version: version(*writes) };
                Response::Applied(Some(object.version.clone()))
            }
            _ => Response::RefusedWith(Some(object.clone())),
        }
    }
}

fn version(writes: u32) -> Version {
    Version(writes.to_string().into())
}
