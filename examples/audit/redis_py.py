"""redis-py's Lock, with a timeout. `owned` asks the server."""

import redis
from worker import LEASE, NAME, SERVERS, serve

lock = redis.Redis.from_url(f"redis://{SERVERS[0]}").lock(NAME, timeout=LEASE, blocking=False)
serve(lock.acquire, lock.owned, lock.release)
