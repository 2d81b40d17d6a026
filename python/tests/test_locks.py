import datetime
import threading

import pytest
from conftest import STORES, until

import leasehold


@pytest.mark.parametrize("url", STORES, ids=lambda url: url.split(":")[0])
def test_each_store_holds_a_lock_a_value_and_a_history(locks, name):
    with locks.lock(name, lease=datetime.timedelta(seconds=20), history=True, tag="t") as first:
        assert 0 < first.check() <= 20
        assert locks.lock(name).try_acquire() is None
        assert [(it.token, it.tag) for it in locks.status(name).holders] == [(first.token, "t")]
        first.put(b"\xff\x00")
    assert not first.is_valid()
    with locks.lock(name) as second:
        assert (second.token > first.token, second.get()) == (True, b"\xff\x00")
    assert [(it.outcome, it.exit_status) for it in locks.history(name)] == [("released", 0)]


def test_one_lock_object_serves_threads_as_a_decorator_and_a_context(locks, name):
    lock, inside, seen = locks.lock(name), [], []

    def count():
        inside.append(1)
        locks.status(name)
        seen.append(len(inside))
        inside.pop()

    def entered():
        with lock:
            count()

    threads = [threading.Thread(target=work) for work in [lock(count), entered] * 10]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    assert seen == [1] * 20


def test_readers_permits_and_upgrades(locks, name):
    one, other = (locks.lock(name, shared=True).acquire() for _ in range(2))
    with pytest.raises(TimeoutError):
        one.upgrade(0.2)
    other.release()
    token = one.token
    one.upgrade()
    assert one.token > token and one.is_valid()
    one.downgrade()
    assert locks.status(name).holders[0].mode == "shared"
    pool = locks.lock(name + "/pool", limit=2)
    assert [bool(pool.try_acquire()) for _ in range(3)] == [True, True, False]


def test_all_any_and_up_to(locks, name):
    names = [name + letter for letter in "abcd"]
    with locks.lock_all(names[:2]) as both:
        assert list(both.tokens) == names[:2]
        assert locks.lock_any(names[:3]).acquire().name == names[2]
        assert [guard.name for guard in locks.lock_any(names).acquire_up_to(3)] == names[3:]
    assert [status.locked for status in locks.statuses(name)] == [False, False, True, True]


def test_a_period_is_done_only_after_a_success(locks, name):
    job = locks.lock(name, once_per=datetime.timedelta(days=3650), tz="Asia/Tokyo")
    with pytest.raises(ZeroDivisionError), job:
        print(1 / 0)
    with job as guard:
        assert guard.period.endswith("+09:00")
    with pytest.raises(leasehold.AlreadyDone), job:
        pass
    assert [it.exit_status for it in locks.history(name)] == [0, 1]


def test_a_detached_lease(locks, name):
    lease = locks.lock(name, id="run-1").acquire_detached(60)
    assert locks.lock(name).try_acquire_detached(60) is None
    assert locks.renew(name, "run-1", 120).expires_at > lease.expires_at
    locks.put(name, "run-1", "é")
    assert locks.get(name) == locks.get(name, "run-1") == "é".encode()
    again = locks.lock(name).resume("run-1").detach(60)
    locks.release(name, again.id)
    with pytest.raises(leasehold.NotHeld):
        locks.renew(name, "run-1")


def test_an_election(locks, name):
    leaders = locks.observe(name)
    assert next(leaders) is None
    with locks.campaign(name, "node-7"):
        assert next(leaders).tag == "node-7"
    assert next(leaders) is None


def test_a_preempted_holder_is_told_and_then_loses(locks, name, caplog):
    with pytest.raises(leasehold.Lost), locks.lock(name, lease=2) as guard:
        assert not guard.wait_revoked(0.05)
        urgent = threading.Thread(target=locks.lock(name, priority=5, preempt=True).acquire)
        urgent.start()
        assert guard.wait_revoked() and guard.is_revoked()
        guard.sleep()
    urgent.join()
    until(lambda: "was revoked" in caplog.text)


@pytest.mark.parametrize(
    "options, complaint",
    [
        ({"leese": 3}, "leese"),
        ({"lease": -1}, "not a length of time"),
        ({"lease": "30s"}, "30s"),
        ({"lease": float("nan")}, "finite"),
        ({"lease": 0.001}, "lease"),
        ({"permits": 2}, "limit"),
        ({"tag": b"x"}, "bytes"),
    ],
)
def test_a_wrong_setting_is_named(locks, name, options, complaint):
    with pytest.raises(leasehold.InvalidInput, match=complaint):
        locks.lock(name, **options).acquire()


def test_other_mistakes(locks):
    async def coroutine():
        pass

    for mistake in [
        lambda: leasehold.Locker("ftp://host"),
        lambda: locks.lock_all("abc"),
        lambda: locks.lock("x")(coroutine),
        lambda: locks.lock("\udc80").acquire(),
    ]:
        with pytest.raises(leasehold.InvalidInput):
            mistake()
    locks.close()
    with pytest.raises(leasehold.Closed):
        locks.lock("x").acquire()
