//! What the catalogue says of each race.

use super::{Race, setups};

pub(super) static RACES: &[Race] = &[
    Race {
        name: "cleanup-removes-live-lock",
        summary: "cleanup deletes a lock that its holder is still renewing",
        cause: "Cleanup calls a lock stale when it was acquired more than one lease ago. \
            Renewals move the expiry but never the time of acquisition, so any work that \
            outlasts one lease looks dead.",
        remedy: "Judge by the field that renewals move. The delete must also be conditional, \
            or cleanup-deletes-successor remains.",
        leasehold: "Cleanup evicts a claim by the same rules as a waiter does, so a claim that \
            keeps beating stays. Only a record with no claims is deleted.",
        cases: setups::CLEANUP_REMOVES_LIVE_LOCK,
    },
    Race {
        name: "cleanup-deletes-successor",
        summary: "cleanup's delete lands on the next holder's record",
        cause: "Cleanup reads an expired record and then deletes the key, whatever it holds by \
            then. Between the two, another client can take the lock over.",
        remedy: "Delete only the version that was read.",
        leasehold: "Every delete names the version that was seen to be free. On a store that \
            ignores that condition, free records are left in place.",
        cases: setups::CLEANUP_DELETES_SUCCESSOR,
    },
    Race {
        name: "late-grant",
        summary: "a client is told yes after its lease has run out",
        cause: "The lease starts when the record is written, but the caller starts work when \
            the reply comes, and is given no deadline. A slow reply can use up the whole \
            lease.",
        remedy: "Count the lease on the client's monotonic clock from when the write was sent, \
            and stop relying on it at that deadline.",
        leasehold: "A lease runs from when its beat was sent, and a guard is handed out only \
            with at least half of it left.",
        cases: setups::LATE_GRANT,
    },
    Race {
        name: "shared-owner-id",
        summary: "two tasks with one owner id each take the other's lock for their own",
        cause: "The owner id belongs to the instance, and a record with one's own id counts as \
            success. redis-reservation 0.4.0 has a like weakness: unless JOB_ID is set, its id \
            is a name and a pid, which two containers can share, so one's heartbeat accepts \
            the other's lock.",
        remedy: "Give each acquisition a random id of its own.",
        leasehold: "Each claim has an id unique to that acquisition. The owner is only a \
            label. Tasks share a hold only on purpose: through one `Handle`, or the id of a \
            detached lease.",
        cases: setups::SHARED_OWNER_ID,
    },
    Race {
        name: "heartbeat-gives-up",
        summary: "one failed renewal ends renewing, and the work goes on",
        cause: "After one error the renewal loop ends. The work is not stopped, so it runs on \
            past the lease. s3-mutex logs a warning, and GcsLock calls a listener if one was \
            added.",
        remedy: "Go on renewing after an error. To survive a longer outage, the holder also \
            needs a local deadline.",
        leasehold: "Renewals are retried until the deadline. If none succeeds, the guard \
            reports the loss before anyone else can be granted the lock. Stopping the work is \
            up to the caller, or to the async `with` and to `run`.",
        cases: setups::HEARTBEAT_GIVES_UP,
    },
    Race {
        name: "release-loses-to-renewal",
        summary: "a release is refused because of the holder's own renewal",
        cause: "Release and renewal each read the record and write it back if unchanged. When \
            both read one version and the renewal writes first, the release is refused and not \
            tried again. The lock then stays taken for a whole new lease.",
        remedy: "Let a renewal that is under way finish before releasing, or retry the \
            release.",
        leasehold: "One machine sends a guard's renewals and its release, one at a time, \
            and a refused release is tried again.",
        cases: setups::RELEASE_LOSES_TO_RENEWAL,
    },
    Race {
        name: "lost-reply-orphan",
        summary: "the write lands, the caller is told no, and nobody releases",
        cause: "A write that gets no answer is treated as one that failed. The record names a \
            client that does not know it, and everyone waits for the lease to run out.",
        remedy: "After a write with no answer, remove whatever it may have written. That is \
            enough for a lost reply, but not for a write that is still on its way.",
        leasehold: "A write with no answer stays unknown until the version that it expected is \
            gone, and an abandoned claim is withdrawn. That needs the process to run and the \
            store to answer; otherwise the claim costs one lease.",
        cases: setups::LOST_REPLY_ORPHAN,
    },
    Race {
        name: "clock-skew-takeover",
        summary: "a client whose clock is ahead takes over a live lock",
        cause: "The holder writes an expiry by its own wall clock, and a contender compares it \
            with another. A lead of more than the rest of the lease, plus any tolerance, makes \
            a live lock look expired.",
        remedy: "Take over only after seeing one version stand for a whole lease on your own \
            monotonic clock.",
        leasehold: "Eviction goes by watching a beat for a whole lease, so wall clocks may say \
            anything. The exception is a claim that declares `max_skew`, as detached leases \
            do: Exclusion then needs the skew to be within it.",
        cases: setups::CLOCK_SKEW_TAKEOVER,
    },
    Race {
        name: "undetected-deadlock",
        summary: "two clients wait for each other, and the deadlock check sees nothing",
        cause: "The graph of who waits for whom lives in each instance's memory, so it never \
            holds the other process's edge. Both wait until their attempts run out, and \
            neither learns why.",
        remedy: "Take locks in one agreed order.",
        leasehold: "Locks that are asked for together are taken in sorted order, so they \
            cannot form a cycle. For locks taken one by one through a `Handle`, each waiter's \
            claim lists what it holds, so a cycle is found across processes: its waiter of the \
            lowest priority gets an error that names it. Locks taken one by one without a \
            `Handle` can still deadlock unseen; give those a timeout.",
        cases: setups::UNDETECTED_DEADLOCK,
    },
    Race {
        name: "release-deletes-successor",
        summary: "a late release removes the next holder's lock",
        cause: "Release deletes the key without asking whose it is. If it lands after the \
            lease has ended, it frees someone else's lock.",
        remedy: "Compare and delete in one step: a script on Redis, or a short `flock` around \
            both on files.",
        leasehold: "A release is a conditional write that removes one claim by its id. A late \
            one is refused.",
        cases: setups::RELEASE_DELETES_SUCCESSOR,
    },
    Race {
        name: "renewal-retimes-successor",
        summary: "a late renewal shortens the next holder's lease",
        cause: "The heartbeat checks the owner with GET and then sends EXPIRE. If the key \
            changes hands between the two, the new holder's lock gets the old holder's TTL, \
            and can vanish before the new holder's first heartbeat.",
        remedy: "Compare and renew in one script.",
        leasehold: "A beat is a conditional write, and changes only its own claim. The store \
            is given no TTL.",
        cases: setups::RENEWAL_RETIMES_SUCCESSOR,
    },
    Race {
        name: "lost-wakeup",
        summary: "a waiter sleeps on a lock that is free",
        cause: "The waiter depends on one signal. Lockedb registers for it only after being \
            refused, so a release in between goes unheard. In GcsLock it comes from a watcher \
            thread, which one failed read kills.",
        remedy: "Subscribe before trying, and keep polling through errors. Since notifications \
            can be lost, poll in any case.",
        leasehold: "Waiters poll, and retry after errors. A notification only brings the next \
            read forward.",
        cases: setups::LOST_WAKEUP,
    },
    Race {
        name: "two-stale-breakers",
        summary: "two clients break one stale lock, and the second breaks the first's",
        cause: "Reading a stale file, unlinking it and creating a new one are three steps. The \
            slower client unlinks the file that the faster has just created.",
        remedy: "Remove only the file that was read. A file system has no such call, so hold a \
            short `flock` around the three steps.",
        leasehold: "Evicting a dead claim and granting the lock are one conditional write, \
            which only one contender can win. `leasehold sema` removes a stale file under \
            `flock`, and only if the path still names it.",
        cases: setups::TWO_STALE_BREAKERS,
    },
    Race {
        name: "stale-at-birth",
        summary: "a lock is already stale when it is granted",
        cause: "The timestamp is taken when `acquire` is called, and written however long the \
            wait was. After a wait longer than the stale time, the next contender breaks the \
            new lock at once.",
        remedy: "Take the timestamp at each attempt.",
        leasehold: "A waiter beats while it waits, and a guard is handed out only with at \
            least half its lease left. `leasehold sema` takes the timestamp at the grant.",
        cases: setups::STALE_AT_BIRTH,
    },
    Race {
        name: "password-takeover",
        summary: "a client with the password enters, and the holder is never told",
        cause: "Presenting the password overwrites a live lock. That is the intended feature, \
            but nothing tells the holder, which works on.",
        remedy: "Never overwrite a live lock: ask the holder to leave, and wait until it has \
            or its lease ends. The mended model just waits.",
        leasehold: "A takeover revokes the lease: the holder is told and cannot renew, and the \
            newcomer enters once it has left or run out. Exclusion holds throughout; to \
            enter without waiting takes an explicit break, which gives it up.",
        cases: setups::PASSWORD_TAKEOVER,
    },
    Race {
        name: "check-then-set",
        summary: "two clients both read an empty key, and both set it",
        cause: "With a password, the lock is a GET followed by a SET without NX. Two clients \
            can both pass the check before either writes, whatever their passwords.",
        remedy: "Make the write conditional.",
        leasehold: "Every write is conditional on the version that was read, or on the key \
            being absent.",
        cases: setups::CHECK_THEN_SET,
    },
    Race {
        name: "paused-holder",
        summary: "a holder is paused past its lease, and then writes",
        cause: "A process can be stopped between checking its lock and acting on it. Every \
            lock with a lease has this race; no check by the client can close it.",
        remedy: "Give each grant a rising token, and have the resource refuse any token below \
            the highest that it has seen, on reads as well as writes.",
        leasehold: "leasehold does not prevent this by itself. The paused holder's guard is \
            invalid when it wakes, but a write that it has already decided on still goes out. \
            Each grant has a rising token; the update is safe only if the resource checks \
            it.",
        cases: setups::PAUSED_HOLDER,
    },
    Race {
        name: "failover-loses-lock",
        summary: "Redis fails over to a replica that never saw the lock",
        cause: "Redis acknowledges a write before its replicas have it. Every lock on \
            asynchronously replicated Redis has this race.",
        remedy: "No recipe on one Redis key mends it. Use a single server with `appendfsync \
            always` and no failover, or a store that is linearizable through failures.",
        leasehold: "With `max_lease` and `min_replicas` in the Redis URL, nobody is granted a \
            lock after a failover until every earlier lease is over. With a plain URL, two \
            clients can hold the lock, and a token can be issued twice.",
        cases: setups::FAILOVER_LOSES_LOCK,
    },
    Race {
        name: "token-restarts",
        summary: "fencing tokens start again after a release",
        cause: "The counter lives in the record that release deletes. The next holder counts \
            from nothing, so the resource cannot tell it from an earlier one.",
        remedy: "Keep the record on release, or keep the counter somewhere that is never \
            deleted.",
        leasehold: "Release keeps the record. Cleanup first raises a floor for the whole \
            namespace, and a new record grants only tokens above it.",
        cases: setups::TOKEN_RESTARTS,
    },
    Race {
        name: "watchdog-cut-off",
        summary: "the watchdog cannot reach Redis, and the holder is never told",
        cause: "The holder learns of a loss only from a renewal that is refused. While \
            renewals fail, it learns nothing, and the key runs out.",
        remedy: "Keep a deadline on the holder's own clock, move it with each renewal that \
            succeeds, and stop at it.",
        leasehold: "A guard has such a deadline, and reports the loss before anyone else can be \
            granted the lock.",
        cases: setups::WATCHDOG_CUT_OFF,
    },
    Race {
        name: "restart-forgets-lock",
        summary: "a server restarts without the lock's key",
        cause: "A server that comes back empty gives the lock again. Under Redlock one is \
            enough, if the holder had only a bare majority.",
        remedy: "Keep a server that has lost its keys down for the longest lease, or have it \
            sync every write to disk.",
        leasehold: "With `max_lease` in the Redis URL, clients notice a restart and wait that long \
            before any grant. With a plain URL, the race is there.",
        cases: setups::RESTART_FORGETS_LOCK,
    },
    Race {
        name: "server-clock-jumps",
        summary: "a server's clock jumps ahead, and ends a lease early",
        cause: "The server ends a lease by its wall clock, which an operator or a time daemon \
            can set. The holder's own clock says that it still has time.",
        remedy: "No recipe that lets a server time the lease mends it. Slew the servers' clocks \
            and never step them, and have the resource check a token.",
        leasehold: "No server times a lease. A waiter watches an unchanged record for a whole \
            lease, on its own monotonic clock.",
        cases: setups::SERVER_CLOCK_JUMPS,
    },
    Race {
        name: "slow-clock-overstays",
        summary: "a holder's clock runs slower than the margin allows for",
        cause: "The holder counts its lease on its own clock, and the servers on theirs. If it \
            runs slow by more than the margin, the keys end first.",
        remedy: "Make the margin at least the lease times the worst drift.",
        leasehold: "The same limit holds: clock rates must differ by no more than `max_drift`, \
            which is 1% unless you raise it.",
        cases: setups::SLOW_CLOCK_OVERSTAYS,
    },
    Race {
        name: "work-outlasts-lease",
        summary: "the work takes longer than a lease that nobody renews",
        cause: "The row expires at a fixed time, and nothing tells the holder. The lease is a \
            guess at how long the work can take.",
        remedy: "Stop at a deadline counted from when the statement was sent, and renew to go \
            on longer.",
        leasehold: "A guard renews its lease for as long as it lives, and reports a loss.",
        cases: setups::WORK_OUTLASTS_LEASE,
    },
    Race {
        name: "row-timed-by-client",
        summary: "a client with a fast clock finds a live row expired",
        cause: "Each client puts its own time in the statement, so the row's expiry is \
            compared across two clocks.",
        remedy: "Use the database's clock for both the expiry and the comparison.",
        leasehold: "Wall clocks are not compared, unless you declare a bound on their skew.",
        cases: setups::ROW_TIMED_BY_CLIENT,
    },
];
