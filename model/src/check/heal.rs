//! Progress, stated as an invariant: from this state, once faults stop, the real `Pacer` gets every
//! live claim granted or withdrawn within one lease and a poll, however many clients have died.
//!
//! Requests and replies that are on their way need no time and no fault to arrive. The state in which
//! they have is one that the search visits too, so it answers for those before it.

use std::sync::Arc;
use std::time::Duration;

use leasehold_protocol::{
    Backoff, ClaimId, Core, Event, Intent, Pace, Pacer, Record, ReleaseReason, Reply, Request,
    Snapshot, Terms, Token, WallTime, Writer,
};

use super::client::Phase;
use super::state::{State, Version, Wire};
use super::world::World;

const POLL: Duration = Duration::from_secs(4);
/// Far more than any healthy run takes, so that a loop that takes no time ends too.
const MAX_REQUESTS: usize = 1_000;

/// A world with no faults, where requests take no time and holders release at once. Nobody renews
/// a detached lease, and an operator that has not finished is as good as dead.
struct Healed {
    record: Option<Arc<Record>>,
    /// Counts writes, and is the record's version while there is one.
    writes: u64,
    floor: Token,
    runners: Vec<Runner>,
    now: Duration,
    wall: WallTime,
}

struct Runner {
    core: Core,
    pacer: Pacer,
    version: Option<u64>,
    was_granted: bool,
}

pub(super) fn makes_progress(world: &World, state: &State) -> bool {
    if state.nodes.iter().any(|node| node.wire != Wire::Idle) {
        return true;
    }
    let (bounds, clocks) = (&world.tables.bounds, state.clocks.unwrap_or_default());
    let mut healed = Healed {
        record: world.tables.ledgers.value(state.ledger).record.clone(),
        writes: 1,
        floor: state.floor,
        runners: Vec::new(),
        now: Duration::ZERO,
        wall: clocks.wall(0, bounds, &world.ticks),
    };
    for node in world.nodes() {
        healed.revive(world, state, node);
    }
    let limit = bounds.lease + POLL;
    if !healed.finishes_within(limit) {
        return false;
    }
    // Whatever the dead have left behind must not stop a later try either (rule 6).
    if healed.record.as_ref().is_none_or(|record| record.claims.is_empty()) {
        return true;
    }
    healed.runners.clear();
    healed.pass(limit);
    let mut core = Core::new(Writer::from_random(u64::MAX), bounds.write_interval, healed.wall);
    core.set_max_bytes(bounds.max_bytes());
    core.enter(
        ClaimId::new("newcomer"),
        Arc::new(Terms { backoff: Backoff::up_to(POLL), ..Terms::exclusive(bounds.lease) }),
        Intent::Try,
    );
    healed.runners.push(Runner::new(core, None));
    healed.finishes_within(limit) && healed.runners[0].was_granted
}

impl Runner {
    fn new(core: Core, version: Option<u64>) -> Self {
        Self {
            core,
            pacer: Pacer::new(Duration::ZERO, POLL, Backoff::up_to(POLL)),
            version,
            was_granted: false,
        }
    }

    fn release_grants(&mut self) {
        for event in self.core.events() {
            match event {
                Event::Granted { id, .. } => {
                    self.core.leave(&id, ReleaseReason::Release);
                    self.was_granted = true;
                }
                Event::Detached(id, _) => self.core.hand_over(&id),
                _ => {}
            }
        }
    }
}

impl Healed {
    /// Takes over a live client.
    fn revive(&mut self, world: &World, state: &State, node: usize) {
        let (node, tables) = (state.nodes[node], &world.tables);
        let client = tables.client(node.client);
        let Some(core) =
            client.core.clone().filter(|_| tables.bounds.roles[client.node].contender().is_some())
        else {
            return;
        };
        let version = match node.version {
            Version::Absent => None,
            Version::Current => Some(1),
            Version::Stale => Some(0),
        };
        let mut runner = Runner::new(core, version);
        for (claim, phase) in client.phases.iter().enumerate() {
            let id = client.id(claim, &tables.bounds);
            match phase {
                Phase::Holding => runner.core.leave(&id, ReleaseReason::Release),
                Phase::Offered => runner.core.hand_over(&id),
                _ => {}
            }
        }
        runner.release_grants();
        self.runners.push(runner);
    }

    fn finishes_within(&mut self, limit: Duration) -> bool {
        let deadline = self.now + limit;
        let mut runners = std::mem::take(&mut self.runners);
        for _ in 0..MAX_REQUESTS {
            let (mut sent, mut wait) = (false, Duration::MAX);
            for runner in &mut runners {
                match runner.pacer.next(&mut runner.core, self.now) {
                    Pace::Send(request, _) => {
                        let reply = self.serve(request, &mut runner.version);
                        sent |= true;
                        runner.pacer.receive(&mut runner.core, reply, self.now, 0);
                        runner.release_grants();
                    }
                    Pace::Wait(time) => wait = wait.min(time),
                    Pace::Idle => {}
                }
            }
            if runners.iter().all(|runner| runner.core.is_idle()) {
                self.runners = runners;
                return true;
            } else if !sent && wait > deadline - self.now {
                return false;
            } else if !sent {
                self.pass(wait);
                runners.iter_mut().for_each(|runner| runner.core.advance(wait, self.wall));
            }
        }
        false
    }

    fn pass(&mut self, time: Duration) {
        (self.now, self.wall) = (self.now + time, self.wall.plus(time));
    }

    fn serve(&mut self, request: Request, version: &mut Option<u64>) -> Reply {
        let present = self.record.as_ref().map(|_| self.writes);
        match request {
            Request::Read => Reply::Read(Snapshot {
                record: self.record.clone(),
                changed: std::mem::replace(version, present) != present,
                epoch: None,
            }),
            Request::ReadFloor => Reply::Floor(self.floor),
            Request::Write(record) if *version == present => {
                self.writes += 1;
                (self.record, *version) = (Some(record), Some(self.writes));
                Reply::Applied
            }
            _ => Reply::Refused(None),
        }
    }
}
