"""leasehold's Python package, on Redis."""

from __future__ import annotations

from worker import LEASE, NAME, SERVERS, serve

import leasehold

lock = leasehold.Locker(f"redis://{SERVERS[0]}").lock(NAME, lease=LEASE)
guards: list[leasehold.Guard] = []


def acquire() -> bool:
    guard = lock.try_acquire()
    guards[:] = [guard] if guard else []
    return bool(guard)


serve(acquire, lambda: guards[0].is_valid(), lambda: guards[0].release(), lambda: guards[0].token)
