//! The world's store: one linearizable register and the floor.

use super::bounds::MAX_CLAIMS;
use super::state::{Answer, Call, Sight, State, Version, Wire};
use super::witness::Witness;
use super::world::World;

impl World {
    /// Gives a client's request its effect, and puts the answer on its way.
    pub(super) fn serve(&self, state: &mut State, node: usize) -> Option<()> {
        let Wire::Sent(call) = state.nodes[node].wire else { return None };
        let expects = state.nodes[node].version;
        let present = self.present_version(state);
        let sight = Sight {
            record: self.tables.ledgers.facts(state.ledger).record,
            changed: expects != present,
        };
        state.nodes[node].wire = match call {
            Call::Read => Wire::Answered(Answer::Read(sight), Some(present)),
            Call::ReadFloor => Wire::Answered(Answer::Floor(state.floor), None),
            Call::RaiseFloor { from, to } if from == state.floor => {
                state.floor = to;
                Wire::Answered(Answer::Applied, None)
            }
            Call::RaiseFloor { .. } => Wire::Answered(Answer::Refused(None), None),
            Call::Write(_) | Call::Create(..) | Call::Delete
                if self.accepts(state, call, expects) =>
            {
                self.apply(state, call, node as u8)?;
                Wire::Answered(Answer::Applied, Some(self.present_version(state)))
            }
            Call::Write(_) | Call::Create(..) | Call::Delete => {
                let is_stale = matches!(call, Call::Create(_, floor) if floor != state.floor);
                self.seen.note_if(is_stale, Witness::StaleFloor);
                self.seen.note_if(true, Witness::Contention);
                let shown = self.tables.bounds.refusals_show_record;
                Wire::Answered(Answer::Refused(shown.then_some(sight)), shown.then_some(present))
            }
        };
        Some(())
    }

    pub(super) fn land(&self, state: &mut State, index: usize) -> Option<()> {
        let late =
            state.late[index].take().filter(|late| self.accepts(state, late.call, late.expects))?;
        self.apply(state, late.call, late.sender)?;
        if late.outlived_a_cleanup {
            state.excused |= self.tables.ledgers.facts(state.ledger).unreleased;
        }
        self.seen.note_if(true, Witness::LateWrite);
        self.seen.note_if(late.outlived_a_cleanup, Witness::LateCreate);
        Some(())
    }

    fn accepts(&self, state: &State, call: Call, expects: Version) -> bool {
        let present = self.present_version(state);
        match call {
            Call::Delete => expects == Version::Current,
            Call::Create(_, floor) => expects == present && floor == state.floor,
            _ => expects == present,
        }
    }

    fn apply(&self, state: &mut State, call: Call, writer: u8) -> Option<()> {
        if let Call::Write(record) | Call::Create(record, _) = call {
            self.seen.note_if(matches!(call, Call::Create(..)), Witness::GuardedCreate);
            let write = self.tables.write(state.ledger, record, writer)?;
            (state.ledger, state.violated) = (write.ledger, write.violated);
            self.seen.note_all(write.witnesses);
        } else {
            state.ledger = self.tables.add_ledger(self.tables.ledgers.value(state.ledger).delete());
            state.late.iter_mut().flatten().for_each(|late| late.outlived_a_cleanup = true);
            self.seen.note_if(true, Witness::Deletion);
        }
        state.excused &= self.tables.ledgers.facts(state.ledger).unreleased;
        state.outdate();
        self.note_rivals(state);
        Some(())
    }

    fn present_version(&self, state: &State) -> Version {
        if self.tables.ledgers.facts(state.ledger).record.is_some() {
            Version::Current
        } else {
            Version::Absent
        }
    }

    /// Notes, for each try under way, whether anyone else has a claim now.
    pub(super) fn note_rivals(&self, state: &mut State) {
        for &node in &self.triers {
            let client = self.tables.client(state.nodes[node].client);
            let trying =
                client.phases.iter().position(|phase| *phase == super::client::Phase::Waiting);
            let claims = self.tables.ledgers.facts(state.ledger).unreleased;
            let had_rival = &mut state.nodes[node].had_rival;
            *had_rival = trying.is_some_and(|claim| {
                *had_rival || claims & !(1 << (node * MAX_CLAIMS + claim)) != 0
            });
        }
    }
}
