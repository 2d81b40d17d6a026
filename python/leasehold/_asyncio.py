"""Locks for asyncio. Each class is the twin of a blocking one."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import inspect
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable
from types import TracebackType
from typing import TYPE_CHECKING, Any, TypeVar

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


class AsyncGuard(BaseGuard):
    """A held lock.

    Its lease (TTL) is renewed in the background, as by a watchdog, until the lock is released, the
    locker is closed or the process ends.
    """

    async def release(self, exit_status: int | None = None) -> None:
        """Releases the lock, and raises `Lost` if it had been lost. A second call does nothing.

        If the lock keeps a history, `exit_status` goes into it. With `once` or `once_per`, a status
        of zero records that the period has succeeded.
        """
        await self._session.call_async("release", hold=self._let_go(), exit_status=exit_status)

    async def abandon(self) -> None:
        """Gives the lock up, and tells the next holder that the work was cut short."""
        await self._session.call_async("abandon", hold=self._let_go())

    async def detach(self, lease: Seconds) -> DetachedLease:
        """Leaves the lock taken for `lease`, with no process to renew it."""
        return build(
            DetachedLease,
            await self._session.call_async("detach", hold=self._let_go(), lease=lease),
        )

    async def upgrade(self, timeout: Seconds | None = None) -> None:
        """Turns a read lock into a write lock, with a new token. No writer gets in between."""
        self._take_in(await self._session.call_async("upgrade", hold=self._hold, timeout=timeout))

    async def downgrade(self) -> None:
        """Turns a write lock into a read lock."""
        self._take_in(await self._session.call_async("downgrade", hold=self._hold))

    async def get(self, name: str | None = None) -> bytes | None:
        """Reads the value, such as a checkpoint, that is stored with the lock.

        After `lock_all`, `name` says which lock's value to read.
        """
        return from_hex(await self._session.call_async("get", holder=self._holder(name)))

    async def put(self, value: bytes | str, name: str | None = None) -> None:
        """Stores a value of up to 32 KiB with the lock, for this holder and later ones.

        Raises `Lost` once a later holder has read or written the value.
        """
        await self._session.call_async("put", holder=self._holder(name), hex=to_hex(value))

    async def sleep(self, length: Seconds | None = None) -> None:
        """Waits for `length`, or for ever, and raises `Lost` as soon as the lock is lost."""
        await self._session.call_async("wait_lost", hold=self._hold, timeout=length)

    async def wait_revoked(self, timeout: Seconds | None = None) -> bool:
        """Waits until this holder is asked to leave, or loses the lock.

        Returns false if the timeout came first.
        """
        return bool(
            await self._session.call_async("wait_revoked", hold=self._hold, timeout=timeout)
        )

    async def __aenter__(self) -> AsyncGuard:
        return self

    async def __aexit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        if error is None:
            return await self.release(0)
        with contextlib.suppress(Error):  # the work's own error says more
            await (self.release(1) if isinstance(error, Exception) else self.abandon())


class AsyncLock(BaseLock[AsyncGuard]):
    """A lock and its settings, to use as a context manager or a decorator, any number of times.

    It is not reentrant: code that takes it again while holding it waits for itself.
    """

    async def acquire(self) -> AsyncGuard:
        """Waits for the lock. Cancelling the task ends the wait, and leaves the queue."""
        session = self._connection.session
        return AsyncGuard(session, await session.call_async("acquire", wait=True, **self._request))

    async def try_acquire(self) -> AsyncGuard | None:
        """Takes the lock if it is free, and otherwise returns `None`.

        It answers at once, unless the holder looks dead. It then watches that holder to make sure,
        which takes up to the holder's lease.
        """
        session = self._connection.session
        grant = await session.call_async("acquire", wait=False, **self._request)
        return None if grant is None else AsyncGuard(session, grant)

    async def acquire_up_to(self, most: int) -> list[AsyncGuard]:
        """After `lock_any`, waits for one lock, and takes all that are free then, up to `most`."""
        session = self._connection.session
        grants = await session.call_async("acquire_up_to", most=most, **self._request)
        return [AsyncGuard(session, grant) for grant in grants]

    async def acquire_detached(self, lease: Seconds) -> DetachedLease:
        """Waits for the lock, and leaves it taken for `lease`, even after this process ends."""
        return build(
            DetachedLease,
            await self._connection.session.call_async(
                "acquire_detached", wait=True, lease=lease, **self._request
            ),
        )

    async def try_acquire_detached(self, lease: Seconds) -> DetachedLease | None:
        """Like `acquire_detached`, but returns `None` if the lock is taken."""
        return maybe(
            DetachedLease,
            await self._connection.session.call_async(
                "acquire_detached", wait=False, lease=lease, **self._request
            ),
        )

    async def resume(self, id: str) -> AsyncGuard:
        """Turns the detached lease with this id back into a guard, which this process renews."""
        session = self._connection.session
        return AsyncGuard(session, await session.call_async("resume", id=id, **self._request))

    async def __aenter__(self) -> AsyncGuard:
        guard = await self.acquire()
        self._entered.append((asyncio.current_task(), guard))
        return guard

    async def __aexit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        await self._leave(asyncio.current_task()).__aexit__(kind, error, trace)

    def __call__(
        self, work: Callable[Arguments, Coroutine[Any, Any, Result]]
    ) -> Callable[Arguments, Coroutine[Any, Any, Result]]:
        """Holds the lock during each call of `work`."""
        if not inspect.iscoroutinefunction(work):
            raise InvalidInput("an AsyncLock decorates an `async def`; for others, use a Locker")

        @functools.wraps(work)
        async def locked(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
            async with await self.acquire():
                return await work(*args, **kwargs)

        return locked


class AsyncLocker:
    """The client that takes locks in the store at `url`, such as `redis://localhost`.

    One is enough for a process, and for those that it forks. Making one checks the URL, and sends
    no request.
    """

    def __init__(self, url: str, **options: Unpack[LockerOptions]) -> None:
        self._connection = Connection(url, options)

    def lock(self, name: str, **options: Unpack[LockOptions]) -> AsyncLock:
        """Names a lock. Nothing is taken until it is entered or acquired."""
        return AsyncLock(self._connection, {"one": name}, options)

    def lock_all(self, names: Iterable[str], **options: Unpack[LockOptions]) -> AsyncLock:
        """All of several locks under one guard, taken in an order that cannot deadlock."""
        return AsyncLock(self._connection, {"all": listed(names)}, options)

    def lock_any(self, names: Iterable[str], **options: Unpack[LockOptions]) -> AsyncLock:
        """Whichever of several locks is free first. The guard's `name` says which."""
        return AsyncLock(self._connection, {"any": listed(names)}, options)

    def campaign(self, name: str, value: str, **options: Unpack[LockOptions]) -> AsyncLock:
        """A lock whose holder is the leader of an election. Acquire it to become the leader.

        Others see `value`, such as your address, as the leader's `tag`.
        """
        return AsyncLock(self._connection, {"campaign": [name, value]}, options)

    async def leader(self, name: str) -> Claim | None:
        """Who leads an election. It is a hint for routing, and may name a dead leader."""
        return maybe(Claim, await self._connection.session.call_async("leader", name=name))

    async def observe(self, name: str) -> AsyncIterator[Claim | None]:
        """Yields the leader of an election, now and at each change."""
        leader = await self.leader(name)
        while True:
            yield leader
            after = leader and leader.token
            leader = maybe(
                Claim,
                await self._connection.session.call_async("next_leader", name=name, after=after),
            )

    async def status(self, name: str) -> Status:
        """Who holds a lock, and who waits."""
        return build(Status, await self._connection.session.call_async("status", name=name))

    async def history(self, name: str) -> list[HistoryEntry]:
        """The last 20 times that a lock was held, newest first.

        A hold is recorded only if it was taken with `history`, or to run once in a period.
        """
        holds = await self._connection.session.call_async("history", name=name)
        return [build(HistoryEntry, hold) for hold in holds]

    async def statuses(self, prefix: str = "") -> list[Status]:
        """The status of each lock whose name begins with `prefix`. Unreadable ones are logged."""
        listing = await self._connection.session.call_async("list", prefix=prefix)
        for complaint in listing["unreadable"]:
            log.warning(complaint)
        return [build(Status, status) for status in listing["locks"]]

    async def get(self, name: str, id: str | None = None) -> bytes | None:
        """Reads the value that is stored with a lock.

        With `id`, it reads on behalf of that detached lease. Without, it only looks, and needs no
        lock.
        """
        if id is None:
            return from_hex(await self._connection.session.call_async("peek", name=name))
        return from_hex(
            await self._connection.session.call_async("get", holder={"detached": [name, id]})
        )

    async def put(self, name: str, id: str, value: bytes | str) -> None:
        """Stores a value with a lock, on behalf of the detached lease `id`."""
        await self._connection.session.call_async(
            "put", holder={"detached": [name, id]}, hex=to_hex(value)
        )

    async def renew(self, name: str, id: str, lease: Seconds | None = None) -> DetachedLease:
        """Renews a detached lease, by default for as long as before."""
        return build(
            DetachedLease,
            await self._connection.session.call_async(
                "renew_detached", name=name, id=id, lease=lease
            ),
        )

    async def release(self, name: str, id: str) -> None:
        """Releases a detached lease, or cancels the call that waits for it."""
        await self._connection.session.call_async("release_detached", name=name, id=id)

    async def force_release(
        self, name: str, id: str | None = None, reason: str | None = None
    ) -> list[Claim]:
        """Asks a lock's holders to leave, or only the one with this `id`.

        They can no longer renew, but keep the lock until they release it or their leases run out.
        If `id` is a waiter's, its wait is cancelled.
        """
        claims = await self._connection.session.call_async(
            "force_release", name=name, id=id, reason=reason
        )
        return [build(Claim, claim) for claim in claims]

    async def close(self) -> None:
        """Releases every lock, and ends every wait."""
        if not self._connection.is_closed:
            session = self._connection.session
            self._connection.is_closed = True
            forget_guards(session)
            await session.call_async("close")

    async def __aenter__(self) -> AsyncLocker:
        return self

    async def __aexit__(self, *failure: object) -> None:
        await self.close()
