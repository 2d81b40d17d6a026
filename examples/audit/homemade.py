"""The tutorial's lock. Its argument says how it releases: blind, checked or atomic."""

import sys
import uuid

import redis
from worker import LEASE, NAME, SERVERS, serve

server = redis.Redis.from_url(f"redis://{SERVERS[0]}", decode_responses=True)
me = uuid.uuid4().hex
COMPARE_AND_DELETE = "if redis.call('get', KEYS[1]) == ARGV[1] then redis.call('del', KEYS[1]) end"


def acquire() -> object:
    return server.set(NAME, me, nx=True, px=int(LEASE * 1000))


def check() -> bool:
    return server.get(NAME) == me


def release() -> None:
    if sys.argv[1] == "atomic":
        server.eval(COMPARE_AND_DELETE, 1, NAME, me)
    elif sys.argv[1] == "blind" or check():
        server.delete(NAME)


serve(acquire, check, release)
