//! What one search covers: who takes part, what may go wrong, and how often.

use std::sync::Arc;
use std::time::Duration;

use leasehold_protocol::{AdminOp, ClaimId, Drift, Intent, MAX_RECORD_BYTES, Mode, Terms};

use super::witness::Witness;

/// The most clients in a world.
pub(super) const MAX_CLIENTS: usize = 4;
/// The most claims that one client makes.
pub(super) const MAX_CLAIMS: usize = 2;
pub(super) const LEASE: Duration = Duration::from_secs(30);

#[derive(Clone, Debug)]
pub(super) struct Bounds {
    pub(super) roles: Vec<Role>,
    /// The lease by which ticks are measured.
    pub(super) lease: Duration,
    /// How many ticks a guard lasts.
    pub(super) ticks_per_lease: u32,
    /// Wall clocks stand still, and ticks are unlimited, unless this limits them.
    pub(super) wall_ticks: Option<u8>,
    /// How much faster some monotonic clocks really run.
    pub(super) drift: Drift,
    /// How far ahead some wall clocks really are.
    pub(super) skew: Duration,
    /// Heartbeats beyond each claim's first, among the clients that are still at work.
    pub(super) renewals: u64,
    /// Each fault allows one more heartbeat, for the resend that it may cause.
    pub(super) resends_are_extra: bool,
    /// How many faults strike in one run, all kinds together.
    pub(super) faults: u8,
    pub(super) kinds: Vec<Fault>,
    /// The key starts absent, and not as a checked, free record.
    pub(super) starts_absent: bool,
    /// A read's sending, effect and reply are separate steps, as a write's always are.
    pub(super) slow_reads: bool,
    /// A refused write comes back with the record, as on Redis.
    pub(super) refusals_show_record: bool,
    pub(super) write_interval: Duration,
    /// The store holds no record with more claims than this.
    pub(super) most_claims: Option<usize>,
    /// The round trip that every claim declares.
    pub(super) round_trip: Duration,
    /// Run a fair, fault-free schedule from every state, and demand a grant.
    pub(super) checks_progress: bool,
}

/// What can go wrong, within the budget. Pauses need no budget: any client may always do nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fault {
    Crash,
    Cancel,
    TimeOut,
    LostRequest,
    LostReply,
    LateWrite,
    Throttle,
    WallStep,
    OtherCleanup,
    Restart,
    Failover,
    Failback,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Contender(Contender),
    /// Runs an admin operation once. A sweep goes on to raise the floor and delete.
    Operator(AdminOp),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Contender {
    pub(super) terms: Arc<Terms>,
    pub(super) intent: Intent,
    pub(super) claims: usize,
    /// Its claims may overlap in time, as those of two tasks do.
    pub(super) concurrent: bool,
    /// It may shorten its lease to that of the world.
    pub(super) shortens: bool,
    /// It ends by detaching, and not by releasing.
    pub(super) detaches: bool,
    /// It knows every holder's password.
    pub(super) knows_passwords: bool,
    /// It may begin with a create, perhaps one that is conditional on a floor that it read before.
    pub(super) guesses: bool,
    /// It may hear one knock, at any moment.
    pub(super) reserves: bool,
}

impl Bounds {
    /// No faults, no renewals, perfect clocks.
    pub(super) fn of(roles: impl IntoIterator<Item = impl Into<Role>>) -> Self {
        let roles: Vec<Role> = roles.into_iter().map(Into::into).collect();
        Self {
            slow_reads: roles.len() <= 2,
            refusals_show_record: roles.len() > 2,
            roles,
            lease: LEASE,
            ticks_per_lease: 1,
            wall_ticks: None,
            drift: Drift::default(),
            skew: Duration::ZERO,
            renewals: 0,
            resends_are_extra: true,
            faults: 0,
            kinds: Vec::new(),
            starts_absent: false,
            write_interval: Duration::ZERO,
            most_claims: None,
            round_trip: Duration::ZERO,
            checks_progress: false,
        }
    }

    pub(super) fn with_faults(self, faults: u8, kinds: &[Fault]) -> Self {
        Self { faults, kinds: kinds.to_vec(), ..self }
    }

    pub(super) fn contenders(&self) -> impl Iterator<Item = &Contender> {
        self.roles.iter().filter_map(Role::contender)
    }

    /// Whether some claim's Exclusion rests on wall clocks.
    pub(super) fn trusts_wall(&self) -> bool {
        self.contenders().any(|it| it.terms.max_skew.is_some() || it.detaches)
    }

    /// Whether the store's write rate, or a slow link, leaves some waiters outside the record.
    pub(super) fn limits_room(&self) -> bool {
        !self.write_interval.is_zero() || !self.round_trip.is_zero()
    }

    /// The size that has room for a record's other fields, and for that many claims with no label.
    pub(super) fn max_bytes(&self) -> usize {
        self.most_claims.map_or(MAX_RECORD_BYTES, |claims| (16 << 10) + claims * 520)
    }

    /// A break gives up Exclusion, by design.
    pub(super) fn checks_exclusion(&self) -> bool {
        !self.roles.iter().any(|role| matches!(role, Role::Operator(AdminOp::Break(_))))
    }
}

impl Fault {
    /// What its striking shows. A delayed write is a witness only once it lands.
    pub(super) fn witness(self) -> Option<Witness> {
        match self {
            Self::Crash => Some(Witness::Crash),
            Self::Cancel | Self::TimeOut => Some(Witness::Cancel),
            Self::LostRequest => Some(Witness::LostRequest),
            Self::LostReply => Some(Witness::LostReply),
            Self::LateWrite => None,
            Self::Throttle => Some(Witness::Throttled),
            Self::WallStep => Some(Witness::WallStep),
            Self::OtherCleanup => Some(Witness::FloorRaised),
            Self::Restart => Some(Witness::Restart),
            Self::Failover => Some(Witness::Failover),
            Self::Failback => Some(Witness::Failback),
        }
    }

    pub(super) fn text(self) -> &'static str {
        match self {
            Self::Crash => "crash",
            Self::Cancel => "cancel",
            Self::TimeOut => "timeout",
            Self::LostRequest => "lost request",
            Self::LostReply => "lost reply",
            Self::LateWrite => "late write",
            Self::Throttle => "throttled write",
            Self::WallStep => "wall-clock step",
            Self::OtherCleanup => "another name's cleanup",
            Self::Restart => "restart that loses writes",
            Self::Failover => "failover",
            Self::Failback => "return to the old primary",
        }
    }
}

impl Role {
    pub(super) fn contender(&self) -> Option<&Contender> {
        match self {
            Self::Contender(contender) => Some(contender),
            Self::Operator(_) => None,
        }
    }

    /// Whether it acts on the first client's detached lease, and so must wait to be given its id.
    pub(super) fn is_heir(&self) -> bool {
        match self {
            Self::Contender(contender) => contender.intent == Intent::Resume,
            Self::Operator(operation) => {
                matches!(operation, AdminOp::Renew { .. } | AdminOp::Release(_))
            }
        }
    }

    pub(super) fn describe(&self) -> String {
        let contender = match self {
            Self::Contender(contender) => contender,
            Self::Operator(AdminOp::Renew { .. }) => return "renews A's detached lease".into(),
            Self::Operator(AdminOp::Release(_)) => return "releases A's detached lease".into(),
            Self::Operator(AdminOp::Revoke(_)) => return "forces a release".into(),
            Self::Operator(AdminOp::Break(_)) => return "breaks the lock".into(),
            Self::Operator(AdminOp::AwaitFree) => return "waits until it is free".into(),
            Self::Operator(AdminOp::Sweep) => return "cleans up".into(),
            Self::Operator(AdminOp::Read) => return "looks".into(),
            Self::Operator(AdminOp::Repair | AdminOp::RepairFloor) => return "repairs".into(),
        };
        let terms = &contender.terms;
        let verb = match contender.intent {
            Intent::Wait => "acquires",
            Intent::Try | Intent::Once => "tries",
            Intent::Resume => "resumes A's detached lease",
        };
        let mode = match terms.mode {
            Mode::Exclusive => String::new(),
            Mode::Shared => "shared".into(),
            Mode::Permits { count, limit } => format!("{count} of {limit} permits"),
        };
        let traits = [
            (contender.claims > 1, if contender.concurrent { "in two tasks" } else { "twice" }),
            (terms.mode != Mode::Exclusive, &mode),
            (terms.priority != 0, &format!("at priority {}", terms.priority)),
            (terms.preempt, "by preemption"),
            (contender.knows_passwords, "with the password"),
            (contender.guesses, "perhaps without a first read"),
            (contender.reserves, "and may reserve a write"),
            (contender.shortens, "and shortens its lease"),
            (contender.detaches, "and detaches"),
            (!terms.hold_at_least.is_zero(), "with a minimum hold"),
            (terms.hold_at_most.is_some(), "with a maximum hold"),
        ];
        let traits = traits.into_iter().filter_map(|(has, text)| has.then_some(text));
        [verb].into_iter().chain(traits).collect::<Vec<_>>().join(" ")
    }
}

impl Contender {
    /// Waits for the lock once, on these terms.
    pub(super) fn on(terms: Terms) -> Self {
        Self {
            terms: Arc::new(terms),
            intent: Intent::Wait,
            claims: 1,
            concurrent: false,
            shortens: false,
            detaches: false,
            knows_passwords: false,
            guesses: false,
            reserves: false,
        }
    }
}

impl From<Contender> for Role {
    fn from(contender: Contender) -> Self {
        Self::Contender(contender)
    }
}

pub(super) fn client_name(node: usize) -> char {
    char::from(b'A' + node as u8)
}

/// `A` for a client's first claim, and `A2` for its second.
pub(super) fn claim_id(node: usize, claim: usize) -> ClaimId {
    ClaimId::new(&format!("{}{}", client_name(node), ["", "2"][claim]))
}

/// The node of the client that made a claim.
pub(super) fn node_of(id: &ClaimId) -> usize {
    usize::from(id.as_str().as_bytes()[0] - b'A')
}

/// A claim's bit, in a set of claims.
pub(super) fn claim_bit(id: &ClaimId) -> u8 {
    1 << (node_of(id) * MAX_CLAIMS + id.as_str().len() - 1)
}
