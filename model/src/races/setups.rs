//! The configuration in which each race is found.
//!
//! A setup says who runs, when they may start and which fault may strike. The order of events is
//! the checker's. Each is narrow enough that no other race comes first, so that its own mend is
//! enough to pass it.

use super::libraries::{
    Counter, GcsLock, Lockedb, Mend, Mends, Record, RedisReservation, S3Mutex, Sema,
};
use super::{Algorithm, Case, Design, Library};
use crate::recipe::{Check, Client, Fault, Property, Recipe, Seconds};

const S3_MUTEX: Library = Library { name: "s3-mutex", version: Some("1.1.0") };
const REDIS_RESERVATION: Library = Library { name: "redis-reservation", version: Some("0.4.0") };
const GCS_LOCK: Library = Library { name: "GcsLock", version: Some("2.0.2") };
const SEMA: Library = Library { name: "sema", version: Some("0.1.0") };
const LOCKEDB: Library = Library { name: "Lockedb", version: Some("c8a36fb") };
const TEXTBOOK: Library = Library { name: "textbook", version: None };
const WATCHDOG: Library = Library { name: "watchdog", version: None };
const REDLOCK: Library = Library { name: "Redlock", version: None };
const LEASE_ROW: Library = Library { name: "lease-row", version: None };

/// The algorithm with a lease of 30s.
fn published(algorithm: Algorithm, mends: Mends) -> Design {
    let mut design = Design::published(algorithm, 30);
    if mends.contains(&Mend::LocalDeadline) {
        design.margin = Some(0);
    }
    if mends.contains(&Mend::WiderMargin) {
        design.margin = Some(3);
    }
    design
}

fn at(time: Seconds, name: &'static str) -> Client {
    Client::new(name).starting(time..=time)
}

/// A client that takes the lock, works for at most `work`, and releases.
fn visit(client: Client, work: Seconds) -> Client {
    client.acquire().work(work).release()
}

fn check<const N: usize>(
    recipe: impl Recipe<Value = Record>,
    clients: [Client; N],
) -> Check<Record> {
    clients.into_iter().fold(Check::new(recipe), Check::client)
}

fn two_visitors(recipe: impl Recipe<Value = Record>) -> Check<Record> {
    check(recipe, [visit(Client::new("A"), 10), visit(Client::new("B"), 10)]).time(20, 10)
}

fn one_failed_renewal(recipe: impl Recipe<Value = Record>) -> Check<Record> {
    let a = at(0, "A").acquire().work(100).suffering(Fault::LostRequest).release();
    check(recipe, [a, visit(Client::new("B").starting(40..=80), 0)]).time(80, 20)
}

fn one_lost_reply(recipe: impl Recipe<Value = Record>) -> Check<Record> {
    let a = at(0, "A").acquire().suffering(Fault::LostReply).work(10).release();
    check(recipe, [a]).property(Property::NoOrphan)
}

fn a_fast_clock(recipe: impl Recipe<Value = Record>) -> Check<Record> {
    let b = Client::new("B").starting(0..=20).clock_ahead(80);
    check(recipe, [visit(at(0, "A"), 100), visit(b, 0)]).time(100, 20)
}

fn a_slow_release(recipe: impl Recipe<Value = Record>) -> Check<Record> {
    let a = visit(at(0, "A"), 0).suffering(Fault::SlowRequest);
    check(recipe, [a, visit(at(40, "B"), 10), visit(at(50, "C"), 0)]).time(50, 10)
}

pub(super) const CLEANUP_REMOVES_LIVE_LOCK: &[Case] = &[Case {
    library: S3_MUTEX,
    setup: "A works for up to 100s, renewing a 60s lease. C cleans up, and B tries. No fault.",
    check: |mends| {
        let (b, c) = (visit(at(80, "B"), 0), Client::new("C").clean_up());
        check(S3Mutex::new(mends), [visit(at(0, "A"), 100), b, c]).time(80, 20)
    },
    mends: &[Mend::JudgeByExpiry],
}];

pub(super) const CLEANUP_DELETES_SUCCESSOR: &[Case] = &[Case {
    library: S3_MUTEX,
    setup: "A dies holding a 60s lease. After 80s, B and D try, and C cleans up.",
    check: |mends| {
        let (b, d) = (visit(at(80, "B"), 0), visit(at(80, "D"), 0));
        let clients = [at(0, "A").acquire().crash(), b, at(80, "C").clean_up(), d];
        check(S3Mutex::new(mends), clients).time(80, 20)
    },
    mends: &[Mend::ConditionalDelete],
}];

pub(super) const LATE_GRANT: &[Case] = &[Case {
    library: S3_MUTEX,
    setup: "One reply to A is delayed while it acquires a 60s lease. B tries at any time.",
    check: |mends| {
        let a = at(0, "A").acquire().suffering(Fault::SlowReply).work(0).release();
        check(S3Mutex::new(mends), [a, visit(Client::new("B"), 0)]).time(80, 20)
    },
    mends: &[Mend::LocalDeadline],
}];

pub(super) const SHARED_OWNER_ID: &[Case] = &[Case {
    library: S3_MUTEX,
    setup: "A and B are two tasks that use one S3Mutex instance. No fault.",
    check: |mends| {
        let recipe = S3Mutex { one_instance: true, ..S3Mutex::new(mends) };
        check(recipe, [visit(at(0, "A"), 10), visit(at(10, "B"), 10)]).time(20, 10)
    },
    mends: &[Mend::UniqueId],
}];

const ONE_FAILED_RENEWAL: &str =
    "A works for up to 100s, renewing a 60s lease every 20s. One of its requests is lost.";

pub(super) const HEARTBEAT_GIVES_UP: &[Case] = &[
    Case {
        library: S3_MUTEX,
        setup: ONE_FAILED_RENEWAL,
        check: |mends| one_failed_renewal(S3Mutex::new(mends)),
        mends: &[Mend::KeepRenewing],
    },
    Case {
        library: GCS_LOCK,
        setup: ONE_FAILED_RENEWAL,
        check: |mends| one_failed_renewal(GcsLock(mends)),
        mends: &[Mend::KeepRenewing],
    },
];

pub(super) const RELEASE_LOSES_TO_RENEWAL: &[Case] = &[Case {
    library: S3_MUTEX,
    setup: "A alone works for up to 20s, which is when its first renewal is due. No fault.",
    check: |mends| {
        check(S3Mutex::new(mends), [visit(at(0, "A"), 20)])
            .property(Property::NoOrphan)
            .time(40, 20)
    },
    mends: &[Mend::ReleaseAfterRenewal],
}];

pub(super) const LOST_REPLY_ORPHAN: &[Case] = &[
    Case {
        library: S3_MUTEX,
        setup: "One reply to A is lost during its last attempt (here, maxRetries is 1).",
        check: |mends| one_lost_reply(S3Mutex::new(mends)),
        mends: &[Mend::Withdraw],
    },
    Case {
        library: LOCKEDB,
        setup: "One reply to A is lost while it acquires.",
        check: |mends| one_lost_reply(Lockedb::new(mends)),
        mends: &[Mend::Withdraw],
    },
];

const A_FAST_CLOCK: &str = "A holds and renews a 60s lease. B's wall clock is 80s ahead.";

pub(super) const CLOCK_SKEW_TAKEOVER: &[Case] = &[
    Case {
        library: S3_MUTEX,
        setup: A_FAST_CLOCK,
        check: |mends| a_fast_clock(S3Mutex::new(mends)),
        mends: &[Mend::WatchForALease],
    },
    Case {
        library: GCS_LOCK,
        setup: A_FAST_CLOCK,
        check: |mends| a_fast_clock(GcsLock(mends)),
        mends: &[Mend::WatchForALease],
    },
];

pub(super) const UNDETECTED_DEADLOCK: &[Case] = &[Case {
    library: S3_MUTEX,
    setup: "A takes x and then y; B takes y and then x. Each tries five times. No fault.",
    check: |mends| {
        let both = |name, first, second| {
            at(0, name)
                .using(first)
                .acquire()
                .using(second)
                .acquire()
                .release()
                .using(first)
                .release()
        };
        let recipe = S3Mutex { attempts: 5, ..S3Mutex::new(mends) };
        let check = check(recipe, [both("A", "x", "y"), both("B", "y", "x")]);
        check.property(Property::NoDeadlock(2)).time(5, 1)
    },
    mends: &[Mend::SortedOrder],
}];

pub(super) const RELEASE_DELETES_SUCCESSOR: &[Case] = &[
    Case {
        library: REDIS_RESERVATION,
        setup: "A's release of a 30s lease is delayed. B tries after 40s, and C after 50s.",
        check: |mends| a_slow_release(RedisReservation::new(mends)),
        mends: &[Mend::ConditionalDelete],
    },
    Case {
        library: SEMA,
        setup: "A's release is delayed, and files go stale in 30s. B tries after 40s, C after 50s.",
        check: |mends| a_slow_release(Sema { mends, waits: false }),
        mends: &[Mend::ConditionalDelete],
    },
];

pub(super) const RENEWAL_RETIMES_SUCCESSOR: &[Case] = &[Case {
    library: REDIS_RESERVATION,
    setup: "A has a TTL of 30s and B one of 120s. One request of A's heartbeat is delayed.",
    check: |mends| {
        let recipe = RedisReservation { mends, ttl: |client| if client == "A" { 30 } else { 120 } };
        let a = at(0, "A").acquire().work(60).suffering(Fault::SlowRequest);
        check(recipe, [a, at(30, "B").acquire()]).property(Property::FullLease)
    },
    mends: &[Mend::AtomicRenewal],
}];

pub(super) const LOST_WAKEUP: &[Case] = &[
    Case {
        library: LOCKEDB,
        setup: "A and B each take the lock for up to 10s. No fault.",
        check: |mends| {
            two_visitors(Lockedb::new(mends)).property(Property::Progress(20)).time(40, 10)
        },
        mends: &[Mend::WatchFirst],
    },
    Case {
        library: GCS_LOCK,
        setup: "B waits for A, polling every 20s. One of its later requests is lost.",
        check: |mends| {
            let b = at(0, "B").acquire().suffering(Fault::LostRequest).release();
            let check = check(GcsLock(mends), [visit(at(0, "A"), 0), b]).calm_until(20);
            check.property(Property::Progress(60)).time(80, 20)
        },
        mends: &[Mend::KeepWatching],
    },
];

pub(super) const TWO_STALE_BREAKERS: &[Case] = &[Case {
    library: SEMA,
    setup: "C dies holding the lock, and files go stale in 30s. After 40s, A and B try.",
    check: |mends| {
        let clients = [visit(at(40, "A"), 0), visit(at(40, "B"), 0), at(0, "C").acquire().crash()];
        check(Sema { mends, waits: false }, clients).time(40, 20)
    },
    mends: &[Mend::ConditionalDelete],
}];

pub(super) const STALE_AT_BIRTH: &[Case] = &[Case {
    library: SEMA,
    setup: "C dies holding the lock, and files go stale in 30s. A waits. B tries after 50s.",
    check: |mends| {
        let clients = [visit(at(0, "A"), 10), visit(at(50, "B"), 0), at(0, "C").acquire().crash()];
        check(Sema { mends, waits: true }, clients).time(50, 10)
    },
    mends: &[Mend::FreshTimestamp],
}];

pub(super) const PASSWORD_TAKEOVER: &[Case] = &[Case {
    library: LOCKEDB,
    setup: "A and B have the same password, and B starts 10s after A. No fault.",
    check: |mends| {
        let recipe = Lockedb { mends, password: |_| Some("p") };
        check(recipe, [visit(at(0, "A"), 20), visit(at(10, "B"), 0)]).time(20, 10)
    },
    mends: &[Mend::NoPlainSet],
}];

pub(super) const CHECK_THEN_SET: &[Case] = &[Case {
    library: LOCKEDB,
    setup: "A and B have different passwords. No fault.",
    check: |mends| {
        two_visitors(Lockedb {
            mends,
            password: |client| Some(if client == "A" { "p" } else { "q" }),
        })
    },
    mends: &[Mend::NoPlainSet],
}];

pub(super) const PAUSED_HOLDER: &[Case] = &[
    Case {
        library: REDIS_RESERVATION,
        setup: "A and B each add one to a counter under a 30s lease. A may be paused as it does.",
        check: |mends| {
            let a = at(0, "A").acquire().update().suffering(Fault::Pause).release();
            let b = Client::new("B").acquire().update().release();
            check(RedisReservation::new(mends), [a, b])
                .property(Property::NoLostUpdate)
                .time(30, 10)
        },
        mends: &[Mend::Token],
    },
    Case {
        library: REDLOCK,
        setup: "The same, on three nodes. Redlock has no token to give the resource.",
        check: |mends| {
            let a = at(0, "A").acquire().update().suffering(Fault::Pause).release();
            let b = at(30, "B").acquire().update().release();
            check(published(Algorithm::Redlock, mends), [a, b])
                .property(Property::NoLostUpdate)
                .time(30, 30)
        },
        mends: &[],
    },
];

pub(super) const FAILOVER_LOSES_LOCK: &[Case] = &[Case {
    library: REDIS_RESERVATION,
    setup: "A and B each take the lock for up to 10s. Redis fails over once.",
    check: |mends| {
        let clients = [visit(at(0, "A"), 10), visit(at(0, "B"), 10)];
        check(RedisReservation::new(mends), clients).fault(Fault::Failover).time(10, 10)
    },
    mends: &[],
}];

pub(super) const TOKEN_RESTARTS: &[Case] = &[Case {
    library: TEXTBOOK,
    setup: "A and B each take the lock for up to 10s. No fault.",
    check: |mends| two_visitors(Counter(mends)).property(Property::Fencing),
    mends: &[Mend::KeepRecord],
}];

pub(super) const WATCHDOG_CUT_OFF: &[Case] = &[Case {
    library: WATCHDOG,
    setup: "A works for up to 40s, renewing a 30s lease. Redis cannot be reached for a while.",
    check: |mends| {
        let clients = [visit(at(0, "A"), 40), visit(Client::new("B").starting(10..=40), 0)];
        check(published(Algorithm::Watchdog, mends), clients).fault(Fault::Outage).time(40, 10)
    },
    mends: &[Mend::LocalDeadline],
}];

fn one_restart(algorithm: Algorithm, mends: Mends) -> Check<Record> {
    // B could not win a majority if A had written to every node.
    let a = at(0, "A").acquire();
    let a = if algorithm == Algorithm::Redlock { a.suffering(Fault::LostRequest) } else { a };
    let clients = [a.work(10).release(), visit(at(10, "B"), 0)];
    let delay = if mends.contains(&Mend::DelayedRestart) { 30 } else { 0 };
    check(published(algorithm, mends), clients)
        .fault(Fault::Restart)
        .restart_delay(delay)
        .time(10, 10)
}

pub(super) const RESTART_FORGETS_LOCK: &[Case] = &[
    Case {
        library: REDLOCK,
        setup: "A's request to one of three nodes is lost. A node restarts without its keys.",
        check: |mends| one_restart(Algorithm::Redlock, mends),
        mends: &[Mend::DelayedRestart],
    },
    Case {
        library: WATCHDOG,
        setup: "A holds the lock for up to 10s. Redis restarts without its keys.",
        check: |mends| one_restart(Algorithm::Watchdog, mends),
        mends: &[Mend::DelayedRestart],
    },
];

pub(super) const SERVER_CLOCK_JUMPS: &[Case] = &[
    Case {
        library: REDLOCK,
        setup: "A's request to one of three nodes is lost. One node's clock jumps 30s ahead.",
        check: |mends| {
            let a = at(0, "A").acquire().suffering(Fault::LostRequest).work(10).release();
            let check = check(published(Algorithm::Redlock, mends), [a, visit(at(10, "B"), 0)]);
            check.fault(Fault::ClockJump).clock_jump(30).time(10, 10)
        },
        mends: &[],
    },
    Case {
        library: LEASE_ROW,
        setup: "A and B each take a 30s lease for up to 10s. The database's clock jumps 30s ahead.",
        check: |mends| {
            two_visitors(published(Algorithm::LeaseRow, mends))
                .fault(Fault::ClockJump)
                .clock_jump(30)
        },
        mends: &[],
    },
];

pub(super) const SLOW_CLOCK_OVERSTAYS: &[Case] = &[Case {
    library: REDLOCK,
    setup: "A's clock runs 10% slow, and it stops 1s before the end of its 30s lease.",
    check: |mends| {
        let clients = [visit(at(0, "A").clock_rate(90), 30), visit(at(30, "B"), 0)];
        check(published(Algorithm::Redlock, mends), clients).time(30, 30)
    },
    mends: &[Mend::WiderMargin],
}];

pub(super) const WORK_OUTLASTS_LEASE: &[Case] = &[Case {
    library: LEASE_ROW,
    setup: "A works for up to 40s under a 30s lease, and does not renew. No fault.",
    check: |mends| {
        let clients = [visit(at(0, "A"), 40), visit(Client::new("B"), 0)];
        check(published(Algorithm::LeaseRow, mends), clients).time(40, 10)
    },
    mends: &[Mend::LocalDeadline],
}];

pub(super) const ROW_TIMED_BY_CLIENT: &[Case] = &[Case {
    library: LEASE_ROW,
    setup: "Each client puts its own time in the statement. B's clock is 20s ahead.",
    check: |mends| {
        let client_clock = !mends.contains(&Mend::ServerClock);
        let design = Design { client_clock, ..published(Algorithm::LeaseRow, mends) };
        check(design, [visit(at(0, "A"), 20), visit(Client::new("B").clock_ahead(20), 0)])
            .time(20, 10)
    },
    mends: &[Mend::ServerClock],
}];
