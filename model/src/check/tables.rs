//! The clients and records that a search has met, and the steps between them, each run once.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use leasehold_protocol::{Record, Reply, Request, Snapshot, WallTime};

use super::bounds::{Bounds, claim_bit};
use super::client::{Client, Phase, Sent, Stepped, Valid};
use super::intern::{Id, Memo, Table};
use super::ledger::Ledger;
use super::moves::Move;
use super::property::Property;
use super::state::{Answer, Call, Sight};
use super::witness::Witnesses;

pub(super) struct Tables {
    pub(super) bounds: Bounds,
    /// A client, with its wall clock's reading.
    pub(super) clients: Table<(Client, WallTime), ClientFacts>,
    pub(super) records: Table<Record, ()>,
    pub(super) ledgers: Table<Ledger, LedgerFacts>,
    answers: Memo<(Id, Answer), Step>,
    advances: Memo<(Id, Duration, WallTime), Step>,
    writes: Memo<(Id, Id, u8), Option<Write>>,
}

pub(super) struct ClientFacts {
    pub(super) valid: Vec<Valid>,
    pub(super) renewals: u64,
    /// The claims that it has been told are out of the record.
    pub(super) gone: u8,
    pub(super) finished: bool,
    moves: OnceLock<Vec<(Move, Step)>>,
}

pub(super) struct LedgerFacts {
    pub(super) record: Option<Id>,
    pub(super) unreleased: u8,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Step {
    pub(super) client: Id,
    pub(super) call: Option<Call>,
    pub(super) violated: Option<Property>,
    pub(super) witnesses: Witnesses,
}

#[derive(Clone, Copy)]
pub(super) struct Write {
    pub(super) ledger: Id,
    pub(super) violated: Option<Property>,
    pub(super) witnesses: Witnesses,
}

impl Tables {
    pub(super) fn new(bounds: Bounds) -> Self {
        let (clients, records, ledgers) = (Table::new(), Table::new(), Table::new());
        Self {
            bounds,
            clients,
            records,
            ledgers,
            answers: Memo::new(),
            advances: Memo::new(),
            writes: Memo::new(),
        }
    }

    pub(super) fn client(&self, id: Id) -> &Client {
        &self.clients.value(id).0
    }

    pub(super) fn add_client(&self, client: Client, wall: WallTime) -> Id {
        let wall = if client.core.is_some() { wall } else { WallTime::default() };
        self.clients.intern(Arc::new((client, wall)), |(client, _)| {
            let own = !self.bounds.roles[client.node].is_heir();
            let gone =
                client.phases.iter().enumerate().filter(|(_, phase)| own && **phase == Phase::Gone);
            ClientFacts {
                valid: client.valid(&self.bounds),
                renewals: client.renewals(&self.bounds),
                gone: gone
                    .fold(0, |set, (claim, _)| set | claim_bit(&client.id(claim, &self.bounds))),
                finished: client.core.is_none(),
                moves: OnceLock::new(),
            }
        })
    }

    pub(super) fn add_ledger(&self, ledger: Ledger) -> Id {
        self.ledgers.intern(Arc::new(ledger), |ledger| LedgerFacts {
            record: ledger.record.clone().map(|record| self.records.intern(record, |_| ())),
            unreleased: ledger.unreleased(),
        })
    }

    /// The moves open to a client, each with where it leads.
    pub(super) fn moves(&self, id: Id) -> &[(Move, Step)] {
        self.clients.facts(id).moves.get_or_init(|| {
            let (client, wall) = &**self.clients.value(id);
            let mut open: Vec<(Move, Step)> = Vec::new();
            for chosen in Client::moves().filter(|chosen| self.allows(*chosen)) {
                let step = client
                    .make(chosen, &self.bounds, *wall)
                    .map(|stepped| self.step(stepped, *wall));
                open.extend(
                    step.filter(|step| open.iter().all(|(_, other)| other != step))
                        .map(|step| (chosen, step)),
                );
            }
            open
        })
    }

    fn allows(&self, chosen: Move) -> bool {
        super::state::Action::Client(0, chosen)
            .fault()
            .is_none_or(|fault| self.bounds.kinds.contains(&fault))
    }

    pub(super) fn receive(&self, id: Id, answer: Answer) -> Step {
        self.answers.get((id, answer), || {
            let (client, wall) = &**self.clients.value(id);
            self.step(client.receive(self.reply(answer), &self.bounds, *wall), *wall)
        })
    }

    pub(super) fn advance(&self, id: Id, elapsed: Duration, wall: WallTime) -> Step {
        self.advances.get((id, elapsed, wall), || {
            self.step(self.client(id).advance(elapsed, &self.bounds, wall), wall)
        })
    }

    /// `None` if the run would only mirror another.
    pub(super) fn write(&self, ledger: Id, record: Id, writer: u8) -> Option<Write> {
        self.writes.get((ledger, record, writer), || {
            let (ledger, record) = (self.ledgers.value(ledger), self.records.value(record));
            if ledger.breaks_symmetry(record, &self.bounds) {
                return None;
            }
            let written = ledger.write(record, writer.into(), &self.bounds);
            Some(Write {
                ledger: self.add_ledger(written.ledger),
                violated: written.violated,
                witnesses: written.witnesses,
            })
        })
    }

    fn reply(&self, answer: Answer) -> Reply {
        let snapshot = |Sight { record, changed }| Snapshot {
            record: record.map(|id| Arc::clone(self.records.value(id))),
            changed,
            epoch: None,
        };
        match answer {
            Answer::Read(sight) => Reply::Read(snapshot(sight)),
            Answer::Floor(token) => Reply::Floor(token),
            Answer::Applied => Reply::Applied,
            Answer::Refused(sight) => Reply::Refused(sight.map(snapshot)),
            Answer::NotApplied => Reply::NotApplied,
            Answer::Unknown => Reply::Unknown,
        }
    }

    fn step(&self, stepped: Stepped, wall: WallTime) -> Step {
        let call = stepped.sent.map(|sent| match sent {
            Sent::Request(Request::Read) => Call::Read,
            Sent::Request(Request::ReadFloor) => Call::ReadFloor,
            Sent::Request(Request::Write(record)) => {
                Call::Write(self.records.intern(record, |_| ()))
            }
            Sent::Request(Request::Delete) => Call::Delete,
            Sent::Request(Request::RaiseFloor(_) | Request::RepairFloor) => {
                unreachable!("these clients run a raise themselves, step by step")
            }
            Sent::Create(record, floor) => Call::Create(self.records.intern(record, |_| ()), floor),
            Sent::RaiseFloor { from, to } => Call::RaiseFloor { from, to },
        });
        let Stepped { client, violated, witnesses, .. } = stepped;
        Step { client: self.add_client(client, wall), call, violated, witnesses }
    }
}
