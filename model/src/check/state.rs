//! A state of the world, and the actions that lead from it.

use std::hash::{Hash, Hasher};

use leasehold_protocol::Token;

use super::bounds::{Fault, MAX_CLIENTS};
use super::clock::Clocks;
use super::intern::Id;
use super::moves::Move;
use super::property::Property;

/// The most writes that can be on their way with nobody waiting for them; so also the most faults.
pub(super) const MAX_FAULTS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct State {
    pub(super) nodes: [Node; MAX_CLIENTS],
    pub(super) ledger: Id,
    pub(super) floor: Token,
    /// Sorted, so that the order in which they were delayed makes no new state.
    pub(super) late: [Option<Late>; MAX_FAULTS],
    /// `None` until the first action has chosen them.
    pub(super) clocks: Option<Clocks>,
    pub(super) faults_used: u8,
    /// The claims that a late create brought back after a cleanup, which No orphan allows.
    pub(super) excused: u8,
    /// Found broken by the step that led here.
    pub(super) violated: Option<Property>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Node {
    pub(super) client: Id,
    pub(super) wire: Wire,
    /// The version of the last view delivered, which a write of this client's expects.
    pub(super) version: Version,
    /// Somebody else has had a claim since this client's try began.
    pub(super) had_rival: bool,
}

/// A version matters only as far as it is the store's present one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Version {
    #[default]
    Absent,
    Current,
    Stale,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Wire {
    #[default]
    Idle,
    Sent(Call),
    /// With the version that the answer shows, if it shows one.
    Answered(Answer, Option<Version>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Call {
    Read,
    ReadFloor,
    Write(Id),
    /// On condition that the floor is still this, too.
    Create(Id, Token),
    Delete,
    /// The floor only rises, so its token serves as its version.
    RaiseFloor {
        from: Token,
        to: Token,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Answer {
    Read(Sight),
    Floor(Token),
    Applied,
    Refused(Option<Sight>),
    NotApplied,
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Sight {
    pub(super) record: Option<Id>,
    pub(super) changed: bool,
}

/// A write or delete whose sender has stopped waiting for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Late {
    pub(super) sender: u8,
    pub(super) call: Call,
    pub(super) expects: Version,
    pub(super) outlived_a_cleanup: bool,
}

/// Actions about one client carry its node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Action {
    SetClocks { fast: u8, ahead: u8 },
    Tick,
    Client(u8, Move),
    Serve(u8),
    Deliver(u8),
    LoseRequest(u8),
    LoseReply(u8),
    Delay(u8),
    Throttle(u8),
    Land(u8),
    StepAllWalls,
    StepWall(u8, i8),
    OtherCleanup,
}

impl Action {
    /// What it takes from the budget.
    pub(super) fn fault(self) -> Option<Fault> {
        match self {
            Self::Client(_, Move::Crash) => Some(Fault::Crash),
            Self::Client(_, Move::Cancel(_)) => Some(Fault::Cancel),
            Self::Client(_, Move::TimeOut(_)) => Some(Fault::TimeOut),
            Self::LoseRequest(_) => Some(Fault::LostRequest),
            Self::LoseReply(_) => Some(Fault::LostReply),
            Self::Delay(_) => Some(Fault::LateWrite),
            Self::Throttle(_) => Some(Fault::Throttle),
            Self::StepAllWalls | Self::StepWall(..) => Some(Fault::WallStep),
            Self::OtherCleanup => Some(Fault::OtherCleanup),
            _ => None,
        }
    }
}

/// Hashing is the search's largest cost. A derived hash would spend a word on every small field and on
/// every absence, so these are packed, and the flags say what follows.
impl Hash for State {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        let Self { nodes, ledger, floor, late, clocks, faults_used, excused, violated } = self;
        let pack =
            |id: Id, bytes: [u8; 4]| u64::from(id) << 32 | u64::from(u32::from_le_bytes(bytes));
        for Node { client, wire, version, had_rival } in nodes {
            let is_busy = !matches!(wire, Wire::Idle);
            pack(*client, [*version as u8, (*had_rival).into(), is_busy.into(), 0]).hash(hasher);
            is_busy.then(|| wire.hash(hasher));
        }
        let Clocks { fast, ahead, ticks, steps } = clocks.unwrap_or_default();
        let steps = u32::from_le_bytes(steps.map(i8::cast_unsigned));
        pack(steps, [fast, ahead, ticks, clocks.is_some().into()]).hash(hasher);
        let violated = violated.map_or(u8::MAX, |property| property as u8);
        let delayed = late.iter().flatten().count() as u8;
        pack(*ledger, [*faults_used, *excused, violated, delayed]).hash(hasher);
        late.iter().flatten().for_each(|late| late.hash(hasher));
        floor.hash(hasher);
    }
}

impl Node {
    /// After somebody has written or deleted the record.
    pub(super) fn outdated(mut self) -> Self {
        let outdate = |version: &mut Version| {
            if *version == Version::Current {
                *version = Version::Stale;
            }
        };
        outdate(&mut self.version);
        if let Wire::Answered(_, Some(version)) = &mut self.wire {
            outdate(version);
        }
        self
    }
}

impl State {
    /// The record has been written or deleted, so every version of it that anyone has is stale.
    pub(super) fn outdate(&mut self) {
        self.nodes = self.nodes.map(Node::outdated);
        for late in &mut self.late {
            late.take_if(|late| late.expects == Version::Current);
        }
        self.late.sort_unstable();
    }

    /// Keeps a write on its way, unless it can never land.
    pub(super) fn delay(&mut self, node: usize) {
        let Node { wire, version: expects, .. } = self.nodes[node];
        if let Wire::Sent(call @ (Call::Write(_) | Call::Create(..) | Call::Delete)) = wire
            && expects != Version::Stale
        {
            self.late[0] =
                Some(Late { sender: node as u8, call, expects, outlived_a_cleanup: false });
            self.late.sort_unstable();
        }
    }
}
