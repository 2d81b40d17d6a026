"""A model-checked distributed lock.

locks = leasehold.Locker("redis://localhost")
with locks.lock("deploy", lease=30, timeout=60) as guard:
    deploy(guard.token)

The lease is the lock's TTL, in seconds. It is renewed in the background, so you can hold a lock for
hours, and a crash still frees it after about one lease. Nothing interrupts your code if the lock is
lost, so call `guard.check()` between steps.
"""

from ._asyncio import AsyncGuard, AsyncLock, AsyncLocker
from ._blocking import Guard, Lock, Locker
from ._errors import (
    AlreadyDone,
    Cancelled,
    Closed,
    Damaged,
    Deadlock,
    Error,
    InvalidInput,
    Lost,
    Misconfigured,
    NotHeld,
    QueueFull,
    TimedOut,
    Unavailable,
)
from ._types import Claim, DetachedLease, HistoryEntry, LockerOptions, LockOptions, Status

__all__ = [
    "AlreadyDone",
    "AsyncGuard",
    "AsyncLock",
    "AsyncLocker",
    "Cancelled",
    "Claim",
    "Closed",
    "Damaged",
    "Deadlock",
    "DetachedLease",
    "Error",
    "Guard",
    "HistoryEntry",
    "InvalidInput",
    "Lock",
    "LockOptions",
    "Locker",
    "LockerOptions",
    "Lost",
    "Misconfigured",
    "NotHeld",
    "QueueFull",
    "Status",
    "TimedOut",
    "Unavailable",
]
