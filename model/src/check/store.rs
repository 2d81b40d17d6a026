//! The world's store: one linearizable register and the floor.

use super::bounds::MAX_CLAIMS;
use super::state::{Answer, Call, Sight, State, Version, Wire};
use super::witness::Witness;
use super::world::World;

impl World {
    /// Gives a client's request its effect, and puts the answer on its way.
    pub(super) fn serve(&self, state: &mut State, seat: usize) -> Option<()> {
        let Wire::Sent(call) = state.seats[seat].wire else { return None };
        let expects = state.seats[seat].version;
        let present = self.present_version(state);
        let sight = Sight {
            record: self.cast.ledgers.facts(state.ledger).record,
            changed: expects != present,
        };
        state.seats[seat].wire = match call {
            Call::Read => Wire::Answered(Answer::Read(sight), Some(present)),
            Call::ReadFloor => Wire::Answered(Answer::Floor(state.floor), None),
            Call::RaiseFloor { from, to } if from == state.floor => {
                state.floor = to;
                Wire::Answered(Answer::Applied, None)
            }
            Call::RaiseFloor { .. } => Wire::Answered(Answer::Refused(None), None),
            Call::Write(_) | Call::Delete if self.accepts(state, call, expects) => {
                self.apply(state, call, seat as u8)?;
                Wire::Answered(Answer::Applied, Some(self.present_version(state)))
            }
            Call::Write(_) | Call::Delete => {
                self.seen.note_if(true, Witness::Contention);
                let shown = self.cast.bounds.refusals_show_record;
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
            state.excused |= self.cast.ledgers.facts(state.ledger).unreleased;
        }
        self.seen.note_if(true, Witness::LateWrite);
        self.seen.note_if(late.outlived_a_cleanup, Witness::LateCreate);
        Some(())
    }

    fn accepts(&self, state: &State, call: Call, expects: Version) -> bool {
        let present = self.present_version(state);
        match call {
            Call::Delete => expects == Version::Current,
            _ => expects == present,
        }
    }

    fn apply(&self, state: &mut State, call: Call, writer: u8) -> Option<()> {
        if let Call::Write(record) = call {
            let write = self.cast.write(state.ledger, record, writer)?;
            (state.ledger, state.violated) = (write.ledger, write.violated);
            self.seen.note_all(write.witnesses);
        } else {
            state.ledger = self.cast.add_ledger(self.cast.ledgers.value(state.ledger).delete());
            state.late.iter_mut().flatten().for_each(|late| late.outlived_a_cleanup = true);
            self.seen.note_if(true, Witness::Deletion);
        }
        state.excused &= self.cast.ledgers.facts(state.ledger).unreleased;
        state.outdate();
        self.note_rivals(state);
        Some(())
    }

    fn present_version(&self, state: &State) -> Version {
        if self.cast.ledgers.facts(state.ledger).record.is_some() {
            Version::Current
        } else {
            Version::Absent
        }
    }

    /// Notes, for each try under way, whether anyone else has a claim now.
    pub(super) fn note_rivals(&self, state: &mut State) {
        for &seat in &self.triers {
            let client = self.cast.client(state.seats[seat].client);
            let trying =
                client.phases.iter().position(|phase| *phase == super::client::Phase::Seeking);
            let claims = self.cast.ledgers.facts(state.ledger).unreleased;
            let had_rival = &mut state.seats[seat].had_rival;
            *had_rival = trying.is_some_and(|claim| {
                *had_rival || claims & !(1 << (seat * MAX_CLAIMS + claim)) != 0
            });
        }
    }
}
