//! The configurations whose clients are whole `Endpoint`s.

use leasehold_protocol::Mode;

use super::setup::{Script, Setup, TICK};
use super::work::Work;
use crate::check::bounds::Fault::{
    self, Cancel, Failback, Failover, LostReply, LostRequest, Restart,
};
use crate::check::witness::Witness as W;
use crate::check::{Config, Subject};

const A: usize = 0;
const B: usize = 1;
const C: usize = 2;
const X: &[&str] = &["x"];
const Y: &[&str] = &["y"];
const BOTH: &[&str] = &["y", "x"];

fn config(name: &str, setup: Setup, required: &[W]) -> Config {
    Config::new(name, Subject::Endpoints(setup), required)
}

fn ranked(client: usize, locks: &'static [&'static str], priority: i32) -> Script {
    Script::of(client, locks).with(|call| call.terms.priority = priority)
}

fn timeouts() -> Setup {
    let impatient = || Script::of(A, X).with(|call| call.timeout = Some(1));
    Setup { waiters_in_record: 1, ..Setup::of([impatient(), impatient(), Script::of(B, X)], 2) }
}

/// The last of A's calls preempts, and finds the one place in the record taken by its equal.
fn local_queue(ticks: u32) -> Setup {
    let preemptor = ranked(A, X, 1).with(|call| call.terms.preempt = true);
    let calls = [Script::of(A, X), ranked(A, X, 1), preemptor, Script::of(B, X)];
    Setup { waiters_in_record: 1, ..Setup::of(calls, ticks) }
}

fn several_locks() -> Setup {
    let both = Script::of(A, BOTH).with(|call| call.terms.hold_at_most = Some(TICK));
    Setup::of([both, Script::of(B, Y)], 3)
}

fn manual(client: usize) -> Script {
    Script::of(client, X).with(|call| (call.terms.auto_renew, call.renews) = (false, true))
}

fn close() -> Setup {
    Setup { closes: true, ..Setup::of([Script::of(A, BOTH), Script::of(B, Y)], 1) }
}

fn pair(ticks: u32) -> Setup {
    Setup::of([Script::of(A, X), Script::of(B, X)], ticks)
}

fn restart() -> Setup {
    Setup { upsets_until: 1, ..pair(6) }.with_faults(1, &[Restart])
}

fn failover(most_stranded: u32) -> Setup {
    Setup { most_stranded, ..pair(4) }.with_faults(1, &[Failover])
}

/// A holder that renews by hand may stay away for most of the pause, or of a waiter's watch.
fn silent_holder(kind: Fault, upsets_until: u32, ticks: u32) -> Setup {
    let calls = Setup::of([manual(A), Script::of(B, X)], ticks);
    Setup { upsets_until, most_stranded: 1, ..calls }.with_faults(1, &[kind])
}

/// Two calls that give up in the pause, of which one finds the other ahead of it.
fn impatient_pair() -> Setup {
    let impatient = |client| Script::of(client, X).with(|call| call.timeout = Some(1));
    Setup::of([impatient(A), impatient(B)], 2).with_faults(1, &[Restart])
}

fn readers() -> Setup {
    let reader = |client| Script::of(client, X).with(|call| call.terms.mode = Mode::Shared);
    Setup::of([reader(A), reader(B), Script::of(B, X)], 4).with_faults(1, &[Restart])
}

fn working(client: usize, locks: &'static [&'static str], work: Work) -> Script {
    Script::of(client, locks).with(|call| call.work = work)
}

fn upgrader(client: usize) -> Script {
    working(client, X, Work::Converts).with(|call| call.terms.mode = Mode::Shared)
}

/// The first of them lets its lease run out, as if it had died or been paused.
fn stale_pair(work: Work) -> Setup {
    let stale = working(A, X, work).with(|call| call.terms.auto_renew = false);
    Setup::of([stale, working(B, X, work)], 4)
}

fn choice(client: usize, most: u16) -> [Script; 2] {
    [X, Y].map(|locks| working(client, locks, Work::Chooses { most }))
}

fn cancellation() -> Setup {
    Setup::of([Script::of(A, X), Script::of(B, X), working(C, &[], Work::Cancels(1))], 2)
}

pub(in crate::check) fn quick() -> Vec<Config> {
    let margin =
        |call: &mut Script| (call.terms.timing.margin, call.terms.keeps_margin) = (TICK, true);
    let through_handle =
        |client, locks, priority| ranked(client, locks, priority).with(|it| it.has_handle = true);
    let crossed = [
        through_handle(A, X, 1),
        through_handle(A, Y, 0),
        through_handle(B, Y, 0),
        through_handle(B, X, 0),
    ];
    vec![
        config(
            "client-timeouts",
            timeouts().with_faults(1, &[LostReply]),
            &[W::TimedOut, W::LastLook, W::LocalWait, W::LostReply],
        ),
        config("client-queue", local_queue(2), &[W::LocalWait, W::Displacement, W::Revocation]),
        config(
            "client-several",
            several_locks().with_faults(1, &[Cancel]),
            &[W::AllLocks, W::HeldTooLong, W::UnseenGrant],
        ),
        config(
            "client-margin",
            Setup::of([manual(A).with(margin), Script::of(B, X)], 4),
            &[W::RenewedByHand, W::RanOut],
        ),
        config(
            "client-manual",
            Setup::of([manual(A), Script::of(A, X)], 4).with_faults(1, &[LostRequest, LostReply]),
            &[W::RenewedByHand, W::RanOut, W::LostRequest],
        ),
        config(
            "client-close",
            close().with_faults(1, &[LostReply]),
            &[W::Closed, W::UnseenGrant, W::LostReply],
        ),
        config("client-handles", Setup::of(crossed, 3), &[W::Deadlock]),
        config(
            "upgrade",
            Setup::of([upgrader(A), upgrader(B)], 2),
            &[W::Upgrade, W::Downgrade, W::Deadlock],
        ),
        config("value", stale_pair(Work::Updates), &[W::Updated, W::Fenced, W::RanOut]),
        config(
            "once",
            stale_pair(Work::RunsOnce { retries: true }).with_faults(1, &[LostRequest, LostReply]),
            &[W::Skipped, W::RanOut, W::LostRequest, W::LostReply],
        ),
        config(
            "once-no-retry",
            stale_pair(Work::RunsOnce { retries: false }),
            &[W::Skipped, W::RanOut],
        ),
        config(
            "any",
            Setup::of([&choice(A, 1)[..], &[Script::of(B, BOTH)]].concat(), 2),
            &[W::NotChosen, W::UnseenGrant],
        ),
        config("cancellation", cancellation(), &[W::Cancelled, W::Revocation]),
        config("restart", restart().with_max_lease(0), &[W::Restart, W::PutBack, W::Settled]),
        config(
            "restart-manual",
            Setup { most_stranded: 0, ..silent_holder(Restart, 1, 5) }.with_max_lease(0),
            &[W::RanOut, W::Settled],
        ),
        config(
            "restart-timeouts",
            impatient_pair().with_max_lease(0),
            &[W::Recovering, W::TimedOut],
        ),
        config(
            "failover",
            failover(1).with_max_lease(1),
            &[W::Unconfirmed, W::PutBack, W::Settled],
        ),
    ]
}

pub(in crate::check) fn deep() -> Vec<Config> {
    vec![
        config(
            "client-faulty-queue",
            local_queue(2).with_faults(1, &[Cancel, LostReply]),
            &[W::LocalWait, W::Displacement, W::Revocation, W::Cancel, W::LostReply],
        ),
        config(
            "upgrade-faults",
            Setup::of([upgrader(A), upgrader(B)], 2)
                .with_faults(1, &[Cancel, LostRequest, LostReply]),
            &[W::Upgrade, W::Downgrade, W::Deadlock, W::Cancel, W::LostReply],
        ),
        config(
            "upgrade-writer",
            Setup::of([upgrader(A), Script::of(B, X)], 2).with_faults(2, &[Cancel, LostReply]),
            &[W::Upgrade, W::Downgrade, W::Cancel, W::LostReply],
        ),
        config(
            "upgrade-restart",
            Setup::of([upgrader(A), Script::of(B, X).with(|it| it.terms.mode = Mode::Shared)], 4)
                .with_faults(1, &[Restart])
                .with_max_lease(0),
            &[W::Upgrade, W::PutBack, W::Settled],
        ),
        config(
            "value-faults",
            stale_pair(Work::Updates).with_faults(1, &[LostRequest, LostReply]),
            &[W::Updated, W::Fenced, W::LostReply],
        ),
        config(
            "any-pair",
            Setup::of([choice(A, 1), choice(B, 2)].concat(), 2),
            &[W::NotChosen, W::TimedOut],
        ),
        config(
            "cancellation-faults",
            cancellation().with_faults(1, &[LostReply]),
            &[W::Cancelled, W::LostReply],
        ),
        config("restart-readers", readers().with_max_lease(0), &[W::PutBack, W::Settled]),
        config(
            "restart-twice",
            Setup { upsets_until: 1, ..pair(5) }
                .with_faults(2, &[Restart, LostReply])
                .with_max_lease(0),
            &[W::PutBack, W::Settled, W::LostReply],
        ),
        config("failover-split", failover(2).with_max_lease(1), &[W::Unconfirmed, W::Settled]),
        config(
            "failover-manual",
            silent_holder(Failover, 2, 4).with_max_lease(1),
            &[W::Unconfirmed, W::RanOut],
        ),
        config(
            "failback",
            Setup { upsets_until: 1, ..failover(1) }
                .with_faults(2, &[Failover, Failback])
                .with_max_lease(1),
            &[W::Failback, W::Unconfirmed, W::PutBack, W::Settled],
        ),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::check::Limits;

    fn violated(setup: Setup) -> Option<String> {
        let run = config("unprotected", setup, &[]).run(Limits::default(), &mut |_| ());
        run.violation.map(|violation| violation.property)
    }

    #[test]
    fn without_max_lease_a_restart_or_a_failover_gives_two_holders() {
        for setup in [restart(), failover(1)] {
            assert_eq!(violated(setup).as_deref(), Some("Exclusion"));
        }
    }

    #[test]
    fn without_min_replicas_a_failover_gives_two_holders() {
        assert_eq!(violated(failover(1).with_max_lease(0)).as_deref(), Some("Exclusion"));
    }
}
