import ctypes
import signal
import time

from conftest import until


def test_renewal_goes_on_while_the_interpreter_lock_is_held(locks, name):
    with locks.lock(name, lease=1) as guard:
        ctypes.PyDLL(None).sleep(3)
        assert guard.is_valid()


def test_renewal_goes_on_during_a_loop_of_calls_that_need_no_request(locks, name):
    released = locks.lock(name).acquire()
    released.release()
    with locks.lock(name, lease=1) as guard:
        end = time.monotonic() + 3
        while time.monotonic() < end:
            released.release()
        assert guard.is_valid()


def test_a_signal_handler_can_release_during_a_wait(locks, name):
    guard = locks.lock(name).acquire()
    before = signal.signal(signal.SIGALRM, lambda *_: guard.release())
    signal.alarm(1)
    assert locks.lock(name, timeout=10).acquire().token > guard.token
    signal.signal(signal.SIGALRM, before)


def test_ctrl_c_ends_a_wait_and_withdraws_the_claim(locks, name, script):
    with locks.lock(name):
        waiter = script(
            "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
            "try: locks.lock(name).acquire()\n"
            "except KeyboardInterrupt: print('interrupted', flush=True); time.sleep(60)"
        )
        until(lambda: locks.status(name).waiters)
        waiter.send_signal(signal.SIGINT)
        assert waiter.stdout.readline() == "interrupted\n"
        until(lambda: not locks.status(name).waiters)


def test_a_lock_outlives_its_references_and_is_released_at_exit(locks, name, script):
    process = script(
        "locks.lock(name, lease=600).acquire(); del locks; import gc; gc.collect()\n"
        "print(flush=True); time.sleep(2)"
    )
    process.stdout.readline()
    assert locks.lock(name).try_acquire() is None
    assert (process.communicate()[1], process.returncode) == ("", 0)
    assert not locks.status(name).locked


def test_a_child_uses_its_parents_locker_but_not_its_locks(script):
    process = script("""
with locks.lock(name) as guard:
    for _ in range(20):
        if os.fork() == 0:
            assert not guard.is_valid() and locks.lock(name).try_acquire() is None
            locks.lock(name + "/child", lease=600, timeout=10).acquire()
            raise SystemExit
    assert [os.wait()[1] for _ in range(20)] == [0] * 20
    assert [it.token for it in locks.status(name).holders] == [guard.token]
""")
    complaint = process.communicate(timeout=60)[1]
    assert process.returncode == 0, complaint
