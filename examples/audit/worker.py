"""The part that every Python worker shares: it answers `leasehold audit` for one lock."""

from __future__ import annotations

import os
import sys
from typing import Callable

NAME = os.environ["LOCK_NAME"]
LEASE = float(os.environ["LOCK_LEASE"])
SERVERS = os.environ["LOCK_SERVERS"].split(",")


def serve(
    acquire: Callable[[], object],
    check: Callable[[], object],
    release: Callable[[], object],
    token: Callable[[], object] = str,
) -> None:
    """`acquire` and `check` return a truth value."""
    print("ready", flush=True)
    for line in sys.stdin:
        try:
            if line.strip() == "acquire":
                answer = f"acquired {token()}" if acquire() else "busy"
            elif line.strip() == "check":
                answer = "held" if check() else "lost"
            else:
                release()
                answer = "released"
        except Exception as error:
            answer = f"error {error!r}"
        print(answer, flush=True)
