"""pottery's Redlock, on every server. `locked` gives the time left, or zero."""

import redis
from pottery import Redlock
from worker import LEASE, NAME, SERVERS, serve

masters = {redis.Redis.from_url(f"redis://{server}") for server in SERVERS}
lock = Redlock(key=NAME, masters=masters, auto_release_time=LEASE)
serve(lambda: lock.acquire(blocking=False), lock.locked, lock.release)
