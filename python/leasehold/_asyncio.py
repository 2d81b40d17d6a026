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
    """A held lock. It is renewed until it is released, the locker is closed or the process ends."""

    async def release(self, exit_status: int | None = None) -> None:
        """Gives the lock up, and raises `Lost` if it was lost first. A second call does nothing.

        An `exit_status` goes into the history, and zero marks its period as done.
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
        """Makes a shared guard exclusive, with a new token and no writer in between."""
        self._take_in(await self._session.call_async("upgrade", hold=self._hold, timeout=timeout))

    async def downgrade(self) -> None:
        """Makes an exclusive guard shared."""
        self._take_in(await self._session.call_async("downgrade", hold=self._hold))

    async def get(self, name: str | None = None) -> bytes | None:
        """Reads the lock's value. After `lock_all`, `name` says whose."""
        return from_hex(await self._session.call_async("get", holder=self._holder(name)))

    async def put(self, value: bytes | str, name: str | None = None) -> None:
        """Sets the lock's value, of up to 32 KiB. Raises `Lost` once a later holder has used it."""
        await self._session.call_async("put", holder=self._holder(name), hex=to_hex(value))

    async def sleep(self, length: Seconds | None = None) -> None:
        """Waits for `length`, or for ever, and raises `Lost` as soon as the lock is lost."""
        await self._session.call_async("wait_lost", hold=self._hold, timeout=length)

    async def wait_revoked(self, timeout: Seconds | None = None) -> bool:
        """Waits until `is_revoked()`, and returns false if the time was up first."""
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
    """A lock and its settings: a context manager and a decorator, for any number of uses."""

    async def acquire(self) -> AsyncGuard:
        """Waits for the lock. Cancelling the task withdraws the claim."""
        session = self._connection.session
        return AsyncGuard(session, await session.call_async("acquire", wait=True, **self._request))

    async def try_acquire(self) -> AsyncGuard | None:
        """Takes the lock if it is free. A holder that looks dead is watched for up to its lease."""
        session = self._connection.session
        grant = await session.call_async("acquire", wait=False, **self._request)
        return None if grant is None else AsyncGuard(session, grant)

    async def acquire_up_to(self, most: int) -> list[AsyncGuard]:
        """After `lock_any`, waits for one lock, and takes as many as are free by then."""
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
        """As `acquire_detached`, if the lock is free."""
        return maybe(
            DetachedLease,
            await self._connection.session.call_async(
                "acquire_detached", wait=False, lease=lease, **self._request
            ),
        )

    async def resume(self, id: str) -> AsyncGuard:
        """Makes a guard of a detached lease."""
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
    """Takes locks in the store at `url`. One serves a process, and those that it forks.

    Making one checks the URL and sends no request.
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
        """The leadership of an election. Others see `value` as the leader's `tag`."""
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
        """The last 20 recorded holds, newest first."""
        holds = await self._connection.session.call_async("history", name=name)
        return [build(HistoryEntry, hold) for hold in holds]

    async def statuses(self, prefix: str = "") -> list[Status]:
        """The status of each lock whose name begins with `prefix`. Unreadable ones are logged."""
        listing = await self._connection.session.call_async("list", prefix=prefix)
        for complaint in listing["unreadable"]:
            log.warning(complaint)
        return [build(Status, status) for status in listing["locks"]]

    async def get(self, name: str, id: str | None = None) -> bytes | None:
        """Reads a lock's value: as the detached lease `id`, or else without the lock."""
        if id is None:
            return from_hex(await self._connection.session.call_async("peek", name=name))
        return from_hex(
            await self._connection.session.call_async("get", holder={"detached": [name, id]})
        )

    async def put(self, name: str, id: str, value: bytes | str) -> None:
        """Sets a lock's value, as the detached lease `id`."""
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
        """Asks the holders, or the claim `id`, to leave. They keep the lock until they do."""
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
