"""Settings and results."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from typing import Any, Literal, TypedDict, TypeVar, Union

Seconds = Union[float, timedelta]
Result = TypeVar("Result")


class Settings(TypedDict, total=False):
    """What can be set for one lock, or for all of a locker's. `None` leaves the default."""

    lease: Seconds | None
    """The lock's TTL: how long a holder that dies blocks the lock. Default: 30 s.

    It is renewed in the background, so it does not limit how long you can hold the lock.
    """
    timeout: Seconds | None
    """How long to wait for the lock. Default: for ever."""
    attempts: int | None
    """Give up after the time that this many reads of the lock would take."""
    renew_every: Seconds | None
    """How often the lease is renewed, as by a watchdog. Default: a third of the lease."""
    margin: Seconds | None
    """The guard reports "lost" this long before the lease ends, so that work has time to stop."""
    poll: Seconds | None
    """How often a waiter reads the lock. The default depends on the store."""
    max_skew: Seconds | None
    """Promise that the hosts' clocks agree to within this.

    Others can then remove a dead holder without first watching it for a whole lease. If the clocks
    differ by more, two holders can overlap.
    """
    max_drift: float | None
    """How much faster one host's clock may run than another's. Default: 0.01, which is 1%."""
    priority: int | None
    """The lock is fair: waiters get it by priority, highest first, and then by arrival."""
    owner: str | None
    """Who is taking the lock, as a label for people. Default: the user's name."""
    tag: str | None
    """Free text that the lock's status shows."""
    ephemeral: bool
    """Delete the lock's record from the store after use, for names that are locked only once."""
    history: bool
    """Record each hold in the lock's history, which costs four more requests."""


class LockerOptions(Settings, total=False):
    """The keyword arguments of a locker."""

    connect_timeout: Seconds | None
    """How long to wait for a store that does not answer. Default: 10 s.

    Once the store has answered, a wait for a lock goes on through any outage.
    """
    request_timeout: Seconds | None
    """The longest that one request may take before it is tried again. Default: 5 s."""


class LockOptions(Settings, total=False):
    """The keyword arguments of one lock."""

    shared: bool
    """Take it as the reader of a read-write lock, together with other readers."""
    limit: int | None
    """Make it a semaphore with this many permits in all."""
    permits: int | None
    """How many of the semaphore's permits to take. Default: 1."""
    preempt: bool
    """Ask holders with a lower priority to leave. They can then no longer renew."""
    password: str | None
    """Take over from a holder that gave the same password: ask it to leave, and go next."""
    hold_at_least: Seconds | None
    """Keep the lock taken for this long after getting it, even if it is released sooner."""
    hold_at_most: Seconds | None
    """Lose the lock this long after getting it, so that a hung holder cannot keep it for ever."""
    once_per: Seconds | None
    """Run a job once in each period of this length, such as a day. Periods follow the calendar.

    If a run has already succeeded in this period, taking the lock raises `AlreadyDone`.
    """
    starting: Seconds | None
    """How long after midnight periods begin."""
    tz: str | None
    """The time zone whose calendar periods follow, such as `Europe/Berlin`. Default: UTC."""
    once: str | None
    """As `once_per`, for a period that you name."""
    no_retry: bool
    """Do not run the job again in a period in which it has already failed or died."""
    id: str | None
    """The id to give a detached lease."""


@dataclass(frozen=True)
class Claim:
    """A holder or a waiter. Only a holder has a token."""

    id: str
    owner: str
    host: str
    pid: int
    tag: str | None
    mode: Literal["exclusive", "shared", "permits"]
    priority: int
    token: int | None
    since: datetime
    expires_at: datetime
    overdue: bool
    """Its lease has run out by this host's clock, which suggests that it is dead."""
    revoked: bool
    """It has been asked to leave, and cannot renew."""
    detached: bool


@dataclass(frozen=True)
class Status:
    """Who holds a lock, and who waits, at one moment."""

    name: str
    locked: bool
    unclean: bool
    """The last holder went without releasing, and nobody has had the lock since."""
    holders: list[Claim]
    waiters: list[Claim]


@dataclass(frozen=True)
class DetachedLease:
    """A lock that stays taken for a fixed time, with no process to renew it.

    Whoever has its id can renew, release or resume it.
    """

    name: str
    id: str
    token: int
    after_unclean: bool
    expires_at: datetime


@dataclass(frozen=True)
class HistoryEntry:
    """One time that a lock was held. After a forced end, `by` and `reason` say who and why."""

    id: str
    owner: str
    host: str
    tag: str | None
    token: int
    since: datetime
    until: datetime | None
    outcome: Literal["released", "revoked", "expired", "broken"] | None
    exit_status: int | None
    period: str | None
    by: str | None
    reason: str | None


def build(kind: type[Result], fields: dict[str, Any]) -> Result:
    for key, value in fields.items():
        if key in ("since", "until", "expires_at") and value is not None:
            fields[key] = datetime.fromtimestamp(value, timezone.utc)
        elif key in ("holders", "waiters"):
            fields[key] = [build(Claim, claim) for claim in value]
    return kind(**fields)


def maybe(kind: type[Result], fields: dict[str, Any] | None) -> Result | None:
    return None if fields is None else build(kind, fields)


def from_hex(text: str | None) -> bytes | None:
    return None if text is None else bytes.fromhex(text)


def to_hex(value: bytes | str) -> str:
    return memoryview(value.encode() if isinstance(value, str) else value).hex()
