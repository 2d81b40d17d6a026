"""Locks for threads."""

from __future__ import annotations

import contextlib
import functools
import inspect
import threading
from collections.abc import Callable, Iterable, Iterator
from types import TracebackType
from typing import TYPE_CHECKING, TypeVar

from ._base import BaseGuard, BaseLock, forget_guards, listed
from ._errors import Error, InvalidInput
from ._session import Connection, log
from ._types import (
    Claim,
    DetachedLease,
    HistoryEntry,
    LockerOptions,
    LockOptions,
    Seconds,
    Status,
    build,
    from_hex,
    maybe,
    to_hex,
)

if TYPE_CHECKING:
    from typing_extensions import ParamSpec, Unpack

    Arguments = ParamSpec("Arguments")

Result = TypeVar("Result")


class Guard(BaseGuard):
    """A held lock.

    Its lease (TTL) is renewed in the background, as by a watchdog, until the lock is released, the
    locker is closed or the process ends.
    """

    def release(self, exit_status: int | None = None) -> None:
        """Releases the lock, and raises `Lost` if it had been lost. A second call does nothing.

        If the lock keeps a history, `exit_status` goes into it. With `once` or `once_per`, a status
        of zero records that the period has succeeded.
        """
        self._session.call("release", hold=self._let_go(), exit_status=exit_status)

    def abandon(self) -> None:
        """Gives the lock up, and tells the next holder that the work was cut short."""
        self._session.call("abandon", hold=self._let_go())

    def detach(self, lease: Seconds) -> DetachedLease:
        """Leaves the lock taken for `lease`, with no process to renew it."""
        return build(DetachedLease, self._session.call("detach", hold=self._let_go(), lease=lease))

    def upgrade(self, timeout: Seconds | None = None) -> None:
        """Turns a read lock into a write lock, with a new token. No writer gets in between."""
        self._take_in(self._session.call("upgrade", hold=self._hold, timeout=timeout))

    def downgrade(self) -> None:
        """Turns a write lock into a read lock."""
        self._take_in(self._session.call("downgrade", hold=self._hold))

    def get(self, name: str | None = None) -> bytes | None:
        """Reads the value, such as a checkpoint, that is stored with the lock.

        After `lock_all`, `name` says which lock's value to read.
        """
        return from_hex(self._session.call("get", holder=self._holder(name)))

    def put(self, value: bytes | str, name: str | None = None) -> None:
        """Stores a value of up to 32 KiB with the lock, for this holder and later ones.

        Raises `Lost` once a later holder has read or written the value.
        """
        self._session.call("put", holder=self._holder(name), hex=to_hex(value))

    def sleep(self, length: Seconds | None = None) -> None:
        """Waits for `length`, or for ever, and raises `Lost` as soon as the lock is lost."""
        self._session.call("wait_lost", hold=self._hold, timeout=length)

    def wait_revoked(self, timeout: Seconds | None = None) -> bool:
        """Waits until this holder is asked to leave, or loses the lock.

        Returns false if the timeout came first.
        """
        return bool(self._session.call("wait_revoked", hold=self._hold, timeout=timeout))

    def __enter__(self) -> Guard:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        if error is None:
            return self.release(0)
        with contextlib.suppress(Error):  # the work's own error says more
            self.release(1) if isinstance(error, Exception) else self.abandon()


class Lock(BaseLock[Guard]):
    """A lock and its settings, to use as a context manager or a decorator, any number of times.

    It is not reentrant: code that takes it again while holding it waits for itself.
    """

    def acquire(self) -> Guard:
        """Waits for the lock. Ctrl-C ends the wait, and leaves the queue."""
        session = self._connection.session
        return Guard(session, session.call("acquire", wait=True, **self._request))

    def try_acquire(self) -> Guard | None:
        """Takes the lock if it is free, and otherwise returns `None`.

        It answers at once, unless the holder looks dead. It then watches that holder to make sure,
        which takes up to the holder's lease.
        """
        session = self._connection.session
        grant = session.call("acquire", wait=False, **self._request)
        return None if grant is None else Guard(session, grant)

    def acquire_up_to(self, most: int) -> list[Guard]:
        """After `lock_any`, waits for one lock, and takes all that are free then, up to `most`."""
        session = self._connection.session
        grants = session.call("acquire_up_to", most=most, **self._request)
        return [Guard(session, grant) for grant in grants]

    def acquire_detached(self, lease: Seconds) -> DetachedLease:
        """Waits for the lock, and leaves it taken for `lease`, even after this process ends."""
        return build(
            DetachedLease,
            self._connection.session.call(
                "acquire_detached", wait=True, lease=lease, **self._request
            ),
        )

    def try_acquire_detached(self, lease: Seconds) -> DetachedLease | None:
        """Like `acquire_detached`, but returns `None` if the lock is taken."""
        return maybe(
            DetachedLease,
            self._connection.session.call(
                "acquire_detached", wait=False, lease=lease, **self._request
            ),
        )

    def resume(self, id: str) -> Guard:
        """Turns the detached lease with this id back into a guard, which this process renews."""
        session = self._connection.session
        return Guard(session, session.call("resume", id=id, **self._request))

    def __enter__(self) -> Guard:
        guard = self.acquire()
        self._entered.append((threading.get_ident(), guard))
        return guard

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        self._leave(threading.get_ident()).__exit__(kind, error, trace)

    def __call__(self, work: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        """Holds the lock during each call of `work`."""
        if (
            inspect.iscoroutinefunction(work)
            or inspect.isgeneratorfunction(work)
            or inspect.isasyncgenfunction(work)
        ):
            raise InvalidInput("its body would run after the release; use `with` or an AsyncLocker")

        @functools.wraps(work)
        def locked(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
            with self.acquire():
                return work(*args, **kwargs)

        return locked


class Locker:
    """The client that takes locks in the store at `url`, such as `redis://localhost`.

    One is enough for a process, and for those that it forks. Making one checks the URL, and sends
    no request.
    """

    def __init__(self, url: str, **options: Unpack[LockerOptions]) -> None:
        self._connection = Connection(url, options)

    def lock(self, name: str, **options: Unpack[LockOptions]) -> Lock:
        """Names a lock. Nothing is taken until it is entered or acquired."""
        return Lock(self._connection, {"one": name}, options)

    def lock_all(self, names: Iterable[str], **options: Unpack[LockOptions]) -> Lock:
        """All of several locks under one guard, taken in an order that cannot deadlock."""
        return Lock(self._connection, {"all": listed(names)}, options)

    def lock_any(self, names: Iterable[str], **options: Unpack[LockOptions]) -> Lock:
        """Whichever of several locks is free first. The guard's `name` says which."""
        return Lock(self._connection, {"any": listed(names)}, options)

    def campaign(self, name: str, value: str, **options: Unpack[LockOptions]) -> Lock:
        """A lock whose holder is the leader of an election. Acquire it to become the leader.

        Others see `value`, such as your address, as the leader's `tag`.
        """
        return Lock(self._connection, {"campaign": [name, value]}, options)

    def leader(self, name: str) -> Claim | None:
        """Who leads an election. It is a hint for routing, and may name a dead leader."""
        return maybe(Claim, self._connection.session.call("leader", name=name))

    def observe(self, name: str) -> Iterator[Claim | None]:
        """Yields the leader of an election, now and at each change."""
        leader = self.leader(name)
        while True:
            yield leader
            after = leader and leader.token
            leader = maybe(
                Claim, self._connection.session.call("next_leader", name=name, after=after)
            )

    def status(self, name: str) -> Status:
        """Who holds a lock, and who waits."""
        return build(Status, self._connection.session.call("status", name=name))

    def history(self, name: str) -> list[HistoryEntry]:
        """The last 20 times that a lock was held, newest first.

        A hold is recorded only if it was taken with `history`, or to run once in a period.
        """
        holds = self._connection.session.call("history", name=name)
        return [build(HistoryEntry, hold) for hold in holds]

    def statuses(self, prefix: str = "") -> list[Status]:
        """The status of each lock whose name begins with `prefix`. Unreadable ones are logged."""
        listing = self._connection.session.call("list", prefix=prefix)
        for complaint in listing["unreadable"]:
            log.warning(complaint)
        return [build(Status, status) for status in listing["locks"]]

    def get(self, name: str, id: str | None = None) -> bytes | None:
        """Reads the value that is stored with a lock.

        With `id`, it reads on behalf of that detached lease. Without, it only looks, and needs no
        lock.
        """
        if id is None:
            return from_hex(self._connection.session.call("peek", name=name))
        return from_hex(self._connection.session.call("get", holder={"detached": [name, id]}))

    def put(self, name: str, id: str, value: bytes | str) -> None:
        """Stores a value with a lock, on behalf of the detached lease `id`."""
        self._connection.session.call("put", holder={"detached": [name, id]}, hex=to_hex(value))

    def renew(self, name: str, id: str, lease: Seconds | None = None) -> DetachedLease:
        """Renews a detached lease, by default for as long as before."""
        return build(
            DetachedLease,
            self._connection.session.call("renew_detached", name=name, id=id, lease=lease),
        )

    def release(self, name: str, id: str) -> None:
        """Releases a detached lease, or cancels the call that waits for it."""
        self._connection.session.call("release_detached", name=name, id=id)

    def force_release(
        self, name: str, id: str | None = None, reason: str | None = None
    ) -> list[Claim]:
        """Asks a lock's holders to leave, or only the one with this `id`.

        They can no longer renew, but keep the lock until they release it or their leases run out.
        If `id` is a waiter's, its wait is cancelled.
        """
        claims = self._connection.session.call("force_release", name=name, id=id, reason=reason)
        return [build(Claim, claim) for claim in claims]

    def close(self) -> None:
        """Releases every lock, and ends every wait."""
        if not self._connection.is_closed:
            session = self._connection.session
            self._connection.is_closed = True
            forget_guards(session)
            session.call("close")

    def __enter__(self) -> Locker:
        return self

    def __exit__(self, *failure: object) -> None:
        self.close()
