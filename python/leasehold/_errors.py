"""One exception for each kind of failure."""


class Error(Exception):
    """The base of every exception that leasehold raises."""


class InvalidInput(Error, ValueError):
    """A URL, a name or a setting cannot work."""


class TimedOut(Error, TimeoutError):
    """Somebody else still had the lock when the time was up."""


class Unavailable(Error):
    """The store does not answer, refuses writes, or is too slow for the lease."""


class QueueFull(Error):
    """The lock's queue has no room for another waiter. Try later."""


class Deadlock(Error):
    """Another guard began to upgrade first. Release this one, and start again."""


class Cancelled(Error):
    """An operator has cancelled this wait."""


class AlreadyDone(Error):
    """The job has been run in this period."""


class Lost(Error):
    """The lock is no longer held. Stop the work."""


class NotHeld(Error):
    """There is no detached lease with that id."""


class Misconfigured(Error):
    """Fix the store or your access to it, such as the credentials or a permission."""


class Damaged(Error):
    """The lock's record in the store cannot be understood.

    Upgrade leasehold, in case a newer release wrote it, or run `leasehold repair`.
    """


class Closed(Error):
    """The locker has been closed."""


KINDS = {kind.__name__: kind for kind in Error.__subclasses__()}
