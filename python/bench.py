"""Uncontended cycles a second, beside redis-py's Lock. It prints rows of a Markdown table."""

import asyncio
import statistics
import sys
import time
from collections.abc import Callable

import redis
import redis.asyncio

import leasehold

CYCLES, ROUNDS = 3000, 9
URL = sys.argv[1]


def compare(title: str, ours: Callable[[], object], theirs: Callable[[], object]) -> None:
    def rate(run: Callable[[], object]) -> float:
        began = time.perf_counter()
        run()
        return CYCLES / (time.perf_counter() - began)

    rounds = [(rate(ours), rate(theirs)) for _ in range(ROUNDS + 1)][1:]
    ratios = sorted(one / other for one, other in rounds)
    rates = " | ".join(f"{statistics.median(side):,.0f}" for side in zip(*rounds))
    spread = f"{ratios[0]:.2f} to {ratios[-1]:.2f}"
    print(f"| {title} | {rates} | **{statistics.median(ratios):.2f}** | {spread} |")


def cycle(lock: "leasehold.Lock | redis.lock.Lock") -> None:
    for _ in range(CYCLES):
        with lock:
            pass


async def cycle_async(lock: "leasehold.AsyncLock | redis.asyncio.lock.Lock") -> None:
    for _ in range(CYCLES):
        async with lock:
            pass


ours, theirs = leasehold.Locker(URL).lock("a"), redis.Redis.from_url(URL).lock("b", timeout=30)
compare(f"Python, beside redis-py {redis.__version__}", lambda: cycle(ours), lambda: cycle(theirs))

run = asyncio.new_event_loop().run_until_complete
ours_async = leasehold.AsyncLocker(URL).lock("c")
theirs_async = redis.asyncio.Redis.from_url(URL).lock("d", timeout=30)
compare(
    "asyncio, beside the same",
    lambda: run(cycle_async(ours_async)),
    lambda: run(cycle_async(theirs_async)),
)
