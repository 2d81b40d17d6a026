"""What the blocking classes and their asyncio twins have in common."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, Generic, TypeVar

from ._errors import InvalidInput, Lost
from ._session import Connection, Session, log, unwrap

AnyGuard = TypeVar("AnyGuard", bound="BaseGuard")

# A lock stays held when its last reference is dropped, and even that of its locker.
_held: set[BaseGuard] = set()


class BaseGuard:
    name: str
    """The lock. After `lock_any`, the one that was taken."""
    id: str
    token: int
    """The fencing token: a number that is higher than that of every earlier holder.

    Send it with each write to the resource that the lock protects, and have the resource refuse a
    token below the highest that it has seen.
    """
    tokens: dict[str, int]
    """The token of each lock, after `lock_all`."""
    after_unclean: bool
    """Whether the previous holder's work may be half done, as after a crash."""
    period: str | None

    def __init__(self, session: Session, grant: dict[str, Any]) -> None:
        self._session = session
        self._take_in(grant)
        _held.add(self)
        log.debug("lock %r is granted with token %d", self.name, self.token)

    def _take_in(self, grant: dict[str, Any]) -> None:
        self._hold: int = grant["hold"]
        self.name, self.id, self.token = grant["name"], grant["id"], grant["token"]
        self.tokens = dict(grant["tokens"])
        self.after_unclean, self.period = grant["after_unclean"], grant["period"]

    def _let_go(self) -> int:
        _held.discard(self)
        log.debug("lock %r is let go", self.name)
        return self._hold

    def _holder(self, name: str | None) -> object:
        return {"guard": [self._hold, self.name if name is None else name]}

    def check(self) -> float:
        """Raises `Lost` if the lock is no longer held. Call it between steps of your work.

        Otherwise it returns the seconds for which the lock is safe without another renewal. It
        makes no request to the store.
        """
        return float(unwrap(self._session.native.check(self._hold))["remaining"])

    def is_valid(self) -> bool:
        """Whether the lock is still held. This makes no request to the store."""
        try:
            self.check()
        except Lost:
            return False
        return True

    def is_revoked(self) -> bool:
        """Whether the holder has been asked to leave, or has lost the lock already."""
        try:
            return bool(unwrap(self._session.native.check(self._hold))["revoked"])
        except Lost:
            return True

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r} token={self.token}>"


class BaseLock(Generic[AnyGuard]):
    def __init__(self, connection: Connection, target: object, options: Mapping[str, object]):
        self._connection = connection
        self._request = {"target": target, "options": options}
        self._entered: list[tuple[object, AnyGuard]] = []

    def _leave(self, caller: object) -> AnyGuard:
        """The guard that this thread or task entered last. Frameworks may exit from another."""
        entered = self._entered.copy()
        entry = next((it for it in reversed(entered) if it[0] == caller), entered[-1])
        self._entered.remove(entry)
        return entry[1]


def forget_guards(session: Session) -> None:
    _held.difference_update([guard for guard in _held.copy() if guard._session is session])


def listed(names: Iterable[str]) -> list[str]:
    if isinstance(names, str):
        raise InvalidInput(f"expected several names, such as [{names!r}], and not one string")
    return list(names)
