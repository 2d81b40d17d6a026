use std::fmt;
use std::str::FromStr;
use std::time::Duration;

/// Longer than any run, and short enough to be added to a time.
const FOR_EVER: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

/// Something that goes wrong for one client, or for all.
///
/// Any time above a hundred years is cut to a hundred years, so you can use `Duration::MAX` to mean
/// for ever.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Fault {
    /// The process dies with all its tasks and `Locker`s, and starts again after this long. The
    /// requests that it had sent still arrive.
    Crash(Duration),
    /// No task runs for this long. Timers that fall due meanwhile fire at the end.
    Pause(Duration),
    /// As a pause, but timers stand still while the clocks run on, as on a sleeping laptop.
    Suspend(Duration),
    /// From now on the monotonic clock runs fast by this many parts per million.
    Drift(u32),
    /// The wall clock steps forward.
    ClockForward(Duration),
    /// The wall clock steps back.
    ClockBack(Duration),
    /// A network partition: requests, replies and notifications vanish for this long.
    Partition(Duration),
    /// Every request fails at once for this long.
    Outage(Duration),
    /// Every write is told to slow down for this long, while reads work.
    Throttle(Duration),
    /// This happens to the next request. If you inject several, each applies to one request, in
    /// order.
    NextRequest(Mishap),
    /// This happens to the next write or delete.
    NextWrite(Mishap),
    /// The store restarts, and loses the writes that it took in this much time before. It affects
    /// every client.
    Rollback(Duration),
    /// A replica that lags by this much becomes the primary, and the old primary keeps running. It
    /// affects every client.
    Failover(Duration),
    /// The replicas return to the old primary, and leave the new one on its own. It affects every
    /// client.
    Failback,
    /// For this long, requests reach the old primary, if there is one.
    Misroute(Duration),
    /// Every request is rejected for this long, as with wrong credentials.
    Denial(Duration),
    /// Every write is refused for this long as if its key had changed, although it has not.
    FalseConflicts(Duration),
}

/// What goes wrong with one request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Mishap {
    /// It never arrives.
    Lost,
    /// It arrives this much later.
    Delayed(Duration),
    /// The client gets an error at once, but the request still arrives, this much later.
    Late(Duration),
    /// It takes effect, and its reply never arrives.
    ReplyLost,
    /// It takes effect, and its reply arrives this much later.
    ReplyDelayed(Duration),
}

/// A kind of fault, without its details, for choosing among faults and counting them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum FaultKind {
    /// [`Fault::Crash`].
    Crash,
    /// [`Fault::Pause`].
    Pause,
    /// [`Fault::Suspend`].
    Suspend,
    /// [`Fault::Drift`].
    Drift,
    /// [`Fault::ClockForward`] and [`Fault::ClockBack`].
    Skew,
    /// [`Fault::Partition`].
    Partition,
    /// [`Fault::Outage`], and [`Fault::Denial`], which is never picked for this kind.
    Outage,
    /// [`Fault::Throttle`], and [`Fault::FalseConflicts`], which is never picked for this kind.
    Throttle,
    /// [`Mishap::Lost`].
    LostRequest,
    /// [`Mishap::Delayed`].
    DelayedRequest,
    /// [`Mishap::Late`].
    LateRequest,
    /// [`Mishap::ReplyLost`].
    LostReply,
    /// [`Mishap::ReplyDelayed`].
    DelayedReply,
    /// A call's future is dropped at an await. Only the built-in workload has this.
    Cancel,
    /// A record is damaged. Only the built-in workload has this.
    Damage,
    /// [`Fault::Rollback`].
    Rollback,
    /// [`Fault::Failover`], [`Fault::Failback`] and [`Fault::Misroute`].
    Failover,
}

impl Fault {
    /// Its kind.
    pub fn kind(self) -> FaultKind {
        match self {
            Self::Crash(_) => FaultKind::Crash,
            Self::Pause(_) => FaultKind::Pause,
            Self::Suspend(_) => FaultKind::Suspend,
            Self::Drift(_) => FaultKind::Drift,
            Self::ClockForward(_) | Self::ClockBack(_) => FaultKind::Skew,
            Self::Partition(_) => FaultKind::Partition,
            Self::Outage(_) | Self::Denial(_) => FaultKind::Outage,
            Self::Throttle(_) | Self::FalseConflicts(_) => FaultKind::Throttle,
            Self::NextRequest(mishap) | Self::NextWrite(mishap) => mishap.kind(),
            Self::Rollback(_) => FaultKind::Rollback,
            Self::Failover(_) | Self::Failback | Self::Misroute(_) => FaultKind::Failover,
        }
    }

    pub(crate) fn capped(mut self) -> Self {
        let time = match &mut self {
            Self::ClockForward(step) | Self::ClockBack(step) => Some(step),
            Self::Rollback(lost) | Self::Failover(lost) => Some(lost),
            Self::NextRequest(mishap) | Self::NextWrite(mishap) => mishap.delay_mut(),
            lasting => lasting.length_mut(),
        };
        if let Some(time) = time {
            *time = FOR_EVER.min(*time);
        }
        self
    }

    /// For how long it keeps a client from its work. A mishap counts only when it strikes.
    pub(crate) fn length(mut self) -> Option<Duration> {
        self.length_mut().copied()
    }

    pub(crate) fn length_mut(&mut self) -> Option<&mut Duration> {
        match self {
            Self::Crash(time)
            | Self::Pause(time)
            | Self::Suspend(time)
            | Self::Partition(time)
            | Self::Outage(time)
            | Self::Misroute(time)
            | Self::Denial(time)
            | Self::FalseConflicts(time)
            | Self::Throttle(time) => Some(time),
            _ => None,
        }
    }
}

impl Mishap {
    pub(crate) fn delay(mut self) -> Option<Duration> {
        self.delay_mut().copied()
    }

    fn delay_mut(&mut self) -> Option<&mut Duration> {
        match self {
            Self::Delayed(time) | Self::Late(time) | Self::ReplyDelayed(time) => Some(time),
            Self::Lost | Self::ReplyLost => None,
        }
    }

    pub(crate) fn kind(self) -> FaultKind {
        match self {
            Self::Lost => FaultKind::LostRequest,
            Self::Delayed(_) => FaultKind::DelayedRequest,
            Self::Late(_) => FaultKind::LateRequest,
            Self::ReplyLost => FaultKind::LostReply,
            Self::ReplyDelayed(_) => FaultKind::DelayedReply,
        }
    }
}

impl FaultKind {
    /// Every kind.
    pub const ALL: &[Self] = &[
        Self::Crash,
        Self::Pause,
        Self::Suspend,
        Self::Drift,
        Self::Skew,
        Self::Partition,
        Self::Outage,
        Self::Throttle,
        Self::LostRequest,
        Self::DelayedRequest,
        Self::LateRequest,
        Self::LostReply,
        Self::DelayedReply,
        Self::Cancel,
        Self::Damage,
        Self::Rollback,
        Self::Failover,
    ];

    /// Whether it makes the store lose writes that it has acknowledged.
    pub(crate) fn forgets(self) -> bool {
        matches!(self, Self::Rollback | Self::Failover)
    }

    /// What the command line calls it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Crash => "crash",
            Self::Pause => "pause",
            Self::Suspend => "suspend",
            Self::Drift => "drift",
            Self::Skew => "skew",
            Self::Partition => "partition",
            Self::Outage => "outage",
            Self::Throttle => "throttle",
            Self::LostRequest => "lost-request",
            Self::DelayedRequest => "delayed-request",
            Self::LateRequest => "late-request",
            Self::LostReply => "lost-reply",
            Self::DelayedReply => "delayed-reply",
            Self::Cancel => "cancel",
            Self::Damage => "damage",
            Self::Rollback => "rollback",
            Self::Failover => "failover",
        }
    }
}

impl fmt::Display for FaultKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// A text that is the name of no [`FaultKind`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected one of {}", Vec::from_iter(FaultKind::ALL.iter().map(|it| it.name())).join(", "))]
#[non_exhaustive]
pub struct UnknownFault;

impl FromStr for FaultKind {
    type Err = UnknownFault;

    fn from_str(text: &str) -> Result<Self, UnknownFault> {
        let mut kinds = Self::ALL.iter().copied();
        kinds.find(|kind| kind.name().eq_ignore_ascii_case(text.trim())).ok_or(UnknownFault)
    }
}
