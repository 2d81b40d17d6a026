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
    """How long a dead holder blocks the lock. It is renewed in the background. Default: 30 s."""
    timeout: Seconds | None
    """How long to wait for the lock. Default: for ever."""
    attempts: int | None
    renew_every: Seconds | None
    margin: Seconds | None
    poll: Seconds | None
    max_skew: Seconds | None
    max_drift: float | None
    priority: int | None
    """Waiters enter by priority, highest first, and then by arrival."""
    owner: str | None
    tag: str | None
    ephemeral: bool
    """Delete the lock's record after use, for names that are used once."""
    history: bool


class LockerOptions(Settings, total=False):
    """The keyword arguments of a locker."""

    connect_timeout: Seconds | None
    request_timeout: Seconds | None


class LockOptions(Settings, total=False):
    """The keyword arguments of one lock."""

    shared: bool
    """Take it as a reader, beside other readers."""
    limit: int | None
    """Make it a semaphore with this many permits in all."""
    permits: int | None
    """How many of those to take. Default: 1."""
    preempt: bool
    password: str | None
    hold_at_least: Seconds | None
    hold_at_most: Seconds | None
    once_per: Seconds | None
    """Raise `AlreadyDone` if a run has succeeded in this period of the calendar."""
    starting: Seconds | None
    """How long after midnight periods begin."""
    tz: str | None
    once: str | None
    """As `once_per`, for a period that you name."""
    no_retry: bool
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
    revoked: bool
    detached: bool


@dataclass(frozen=True)
class Status:
    """Who holds a lock, and who waits, at one moment."""

    name: str
    locked: bool
    unclean: bool
    holders: list[Claim]
    waiters: list[Claim]


@dataclass(frozen=True)
class DetachedLease:
    """A lock that stays taken with no process to renew it. Whoever has its id controls it."""

    name: str
    id: str
    token: int
    after_unclean: bool
    expires_at: datetime


@dataclass(frozen=True)
class HistoryEntry:
    """One recorded hold. `by` and `reason` tell of a forced end."""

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
