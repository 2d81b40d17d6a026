"""python-redis-lock, renewing by itself. The check compares the owner's id with its own."""

import redis
import redis_lock
from worker import LEASE, NAME, SERVERS, serve

server = redis.Redis.from_url(f"redis://{SERVERS[0]}")
lock = redis_lock.Lock(server, NAME, expire=int(LEASE), auto_renewal=True)
serve(lambda: lock.acquire(blocking=False), lambda: lock.get_owner_id() == lock.id, lock.release)
