"""`scripts/test-packages` runs these on the installed wheel, with STORES naming real servers."""

import os
import subprocess
import sys
import time
import uuid

import pytest

import leasehold

STORES = os.environ["STORES"].split()


@pytest.fixture
def url():
    return STORES[0]


@pytest.fixture
def name():
    return uuid.uuid4().hex


@pytest.fixture
def locks(url):
    with leasehold.Locker(url) as locks:
        yield locks


@pytest.fixture
def script(url, name):
    """Starts a program that has `locks` and `name`."""
    started = []

    def start(code):
        head = f"import leasehold, os, time; locks = leasehold.Locker({url!r}); name = {name!r}\n"
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        started.append(subprocess.Popen([sys.executable, "-c", head + code], **pipes))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)
