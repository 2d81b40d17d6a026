"""Calls to the native client, and its life across forks and exits."""

from __future__ import annotations

import asyncio
import atexit
import contextlib
import functools
import itertools
import json
import logging
import os
import threading
import weakref
from collections.abc import Callable, Mapping
from datetime import timedelta
from typing import Any

from . import _native
from ._errors import KINDS, Closed, Error, InvalidInput

log = logging.getLogger("leasehold")
_sessions: weakref.WeakSet[Session] = weakref.WeakSet()


def _seconds(value: object) -> float:
    if not isinstance(value, timedelta):
        raise InvalidInput(f"a value of type {type(value).__name__} cannot be used here")
    return value.total_seconds()


_encoder = json.JSONEncoder(default=_seconds, check_circular=False, allow_nan=False)


def _encode(value: object) -> str:
    try:
        return _encoder.encode(value)
    except InvalidInput:
        raise
    except ValueError:
        raise InvalidInput("a number must be finite; for no limit, give None") from None


def unwrap(text: str) -> Any:
    reply = json.loads(text)
    if "ok" in reply:
        return reply["ok"]
    raise KINDS.get(reply["error"]["kind"], Error)(reply["error"]["message"])


def _deliver(inbox: _native.Inbox, pending: dict[int, Callable[[str], object]]) -> None:
    for number, reply in iter(inbox.next, None):
        if number == 0:
            trouble = unwrap(reply)
            log.warning(trouble["message"], extra={"lock": trouble["name"]})
        elif settle := pending.pop(number, None):
            with contextlib.suppress(RuntimeError):  # its loop has closed
                settle(reply)


class Session:
    """One process's client. Its locks are released if it is collected."""

    def __init__(self, url: str, options: Mapping[str, object]) -> None:
        settings = _encode(options)
        try:
            self.native, inbox = _native.open(url, settings)
        except ValueError as refusal:
            failure = json.loads(str(refusal))["error"]
            raise KINDS.get(failure["kind"], Error)(failure["message"]) from None
        self.pid = os.getpid()
        self._numbers = itertools.count()
        self._pending: dict[int, Callable[[str], object]] = {}
        arguments = (inbox, self._pending)
        threading.Thread(target=_deliver, args=arguments, name="leasehold", daemon=True).start()
        _sessions.add(self)

    def call(self, name: str, /, **fields: object) -> Any:
        return unwrap(self.native.call(_encode({name: fields})))

    async def call_async(self, name: str, /, **fields: object) -> Any:
        if self.pid != os.getpid():
            return self.call(name, **fields)  # fails at once
        loop = asyncio.get_running_loop()
        reply: asyncio.Future[str] = loop.create_future()

        def settle(text: str) -> None:
            if not reply.done():
                reply.set_result(text)

        call, number = _encode({name: fields}), next(self._numbers) % 0xFFFF_FFFF + 1
        self._pending[number] = lambda text: loop.call_soon_threadsafe(settle, text)
        self.native.start(number, call)
        try:
            return unwrap(await reply)
        except (asyncio.CancelledError, GeneratorExit):
            self.native.cancel(number)
            raise


class Connection:
    """Gives each process a session of its own, so that a locker outlives a fork."""

    def __init__(self, url: str, options: Mapping[str, object]) -> None:
        self._open = functools.partial(Session, url, options)
        self._by_pid = {os.getpid(): self._open()}
        self.is_closed = False

    @property
    def session(self) -> Session:
        pid = os.getpid()
        if pid not in self._by_pid:
            if self.is_closed:
                raise Closed("the locker was closed before the fork")
            self._by_pid.setdefault(pid, self._open())
        return self._by_pid[pid]


@atexit.register
def _release_all() -> None:
    for session in list(_sessions):
        if session.pid == os.getpid():
            session.call("close")
