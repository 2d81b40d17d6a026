//! Which trials there are.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A call's later requests are mostly the same again, such as polls and renewals.
const MOST_REQUESTS: usize = 5;

/// What can be done to a lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Fault {
    /// A worker dies.
    Kill,
    /// A worker freezes until another has the lock.
    Pause,
    /// A request arrives only then.
    DelayedRequest,
    /// A reply does.
    DelayedReply,
    /// A connection closes before a request arrives.
    LostRequest,
    /// It closes before the reply does.
    LostReply,
    /// Nothing passes between a worker and its servers until another has the lock.
    Partition,
    /// A worker's wall clock is an hour out.
    Skew,
    /// The server restarts.
    Restart,
}

/// What a worker is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Phase {
    /// It answers `acquire`.
    Acquire,
    /// It answers `check`.
    Check,
    /// It holds the lock, and may renew it.
    Hold,
    /// It answers `release`.
    Release,
}

/// One short run of three workers, A, B and C, on a lock of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", tag = "trial", deny_unknown_fields)]
pub enum Trial {
    /// B asks while A holds, and nothing goes wrong.
    Calm,
    /// A is struck. B takes the lock, A goes on, and C tries.
    Strike {
        /// With what.
        fault: Fault,
        /// When.
        during: Phase,
        /// At which of that phase's requests, from 1, or else at once.
        request: Option<usize>,
    },
    /// A dies holding. B and C both find its lock run out, and are held up.
    Takeover {
        /// At which of their requests, from 1.
        requests: [usize; 2],
    },
    /// B asks while A holds.
    Skew {
        /// A's clock is behind. Otherwise B's is ahead.
        holder_is_behind: bool,
    },
    /// The server restarts while A holds, and B asks.
    Restart,
}

/// How many requests each phase has, and an `acquire` over a dead holder.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Counts {
    pub(super) phases: [usize; Phase::ALL.len()],
    pub(super) takeover: usize,
}

impl Fault {
    /// Every one.
    pub const ALL: [Self; 9] = [
        Self::Kill,
        Self::Pause,
        Self::DelayedRequest,
        Self::DelayedReply,
        Self::LostRequest,
        Self::LostReply,
        Self::Partition,
        Self::Skew,
        Self::Restart,
    ];

    /// As it is typed and printed.
    pub fn name(self) -> &'static str {
        match self {
            Self::Kill => "kill",
            Self::Pause => "pause",
            Self::DelayedRequest => "delayed-request",
            Self::DelayedReply => "delayed-reply",
            Self::LostRequest => "lost-request",
            Self::LostReply => "lost-reply",
            Self::Partition => "partition",
            Self::Skew => "skew",
            Self::Restart => "restart",
        }
    }

    /// What it does to a worker.
    pub(super) fn phrase(self) -> &'static str {
        match self {
            Self::Kill => "is killed",
            Self::Pause => "is paused",
            Self::DelayedRequest => "has a request delayed",
            Self::DelayedReply => "has a reply delayed",
            Self::LostRequest => "loses a request",
            Self::LostReply => "loses a reply",
            Self::Partition => "is cut off",
            Self::Skew => "has a wrong clock",
            Self::Restart => "has its server restarted",
        }
    }
}

impl Phase {
    pub(super) const ALL: [Self; 4] = [Self::Acquire, Self::Check, Self::Hold, Self::Release];
}

impl Trial {
    /// It shows whether a holder can tell that its lease is over.
    pub const PLAIN_PAUSE: Self =
        Self::Strike { fault: Fault::Pause, during: Phase::Hold, request: None };

    pub(super) fn all(faults: &[Fault], counts: Counts) -> Vec<Self> {
        let requests = |count: usize| 1..=count.min(MOST_REQUESTS);
        let mut trials = Vec::new();
        for &fault in faults {
            let strike = |during, request| Self::Strike { fault, during, request };
            match fault {
                Fault::Skew => trials
                    .extend([true, false].map(|holder_is_behind| Self::Skew { holder_is_behind })),
                Fault::Restart => trials.push(Self::Restart),
                _ => {
                    for (during, count) in Phase::ALL.into_iter().zip(counts.phases) {
                        trials.extend(requests(count).map(|request| strike(during, Some(request))));
                    }
                }
            }
            if matches!(fault, Fault::Kill | Fault::Pause | Fault::Partition) {
                trials.push(strike(Phase::Hold, None));
            }
            for first in requests(counts.takeover).filter(|_| fault == Fault::DelayedRequest) {
                trials.extend(
                    requests(counts.takeover)
                        .map(|second| Self::Takeover { requests: [first, second] }),
                );
            }
        }
        trials
    }

    /// The nearest trial for a lock that has since been mended, and so may make fewer requests.
    pub(super) fn within(self, counts: Counts) -> Self {
        match self {
            Self::Strike { fault, during, request } => {
                let last = counts.phases[during as usize].max(1);
                Self::Strike { fault, during, request: request.map(|request| request.min(last)) }
            }
            _ => self,
        }
    }

    pub(super) fn fault(self) -> Option<Fault> {
        match self {
            Self::Calm => None,
            Self::Strike { fault, .. } => Some(fault),
            Self::Takeover { .. } => Some(Fault::DelayedRequest),
            Self::Skew { .. } => Some(Fault::Skew),
            Self::Restart => Some(Fault::Restart),
        }
    }
}

impl fmt::Display for Trial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Calm => f.write_str("nothing goes wrong"),
            Self::Strike { fault, during, request } => {
                let when = match during {
                    Phase::Acquire => "in `acquire`",
                    Phase::Check => "in `check`",
                    Phase::Hold => "while it holds the lock",
                    Phase::Release => "in `release`",
                };
                write!(f, "A {} {when}", fault.phrase())?;
                request.map_or(Ok(()), |request| write!(f, ", at request {request}"))
            }
            Self::Takeover { requests: [first, second] } => write!(
                f,
                "A dies holding the lock, and B's request {first} and C's request {second} in `acquire` are delayed"
            ),
            Self::Skew { holder_is_behind: true } => {
                f.write_str("A holds with a clock that is an hour behind")
            }
            Self::Skew { holder_is_behind: false } => {
                f.write_str("A holds, and B's clock is an hour ahead")
            }
            Self::Restart => f.write_str("the server restarts while A holds the lock"),
        }
    }
}
