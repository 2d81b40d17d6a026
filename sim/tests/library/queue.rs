//! Who enters when: priority, arrival, modes, and the room that waiters leave (rule 8).

use futures_util::future::join_all;
use leasehold::{ErrorKind, Lock};
use leasehold_sim::{Character, Fault, Mishap, Sim, Task};

use crate::support::*;

/// The indices of the visits, in the order of their grants.
async fn order_of(visits: Vec<Task<u64>>) -> Vec<usize> {
    let tokens = join_all(visits).await;
    let mut order: Vec<usize> = (0..tokens.len()).collect();
    order.sort_by_key(|&at| tokens[at].unwrap());
    order
}

async fn queue_behind_a_holder(sim: &Sim, calls: impl Iterator<Item = Lock>) -> Vec<usize> {
    let (holder, mut visits) = (hold(sim, "holder").await, Vec::new());
    for call in calls {
        visits.push(visit(sim, call));
        sim.sleep(secs(2)).await;
    }
    holder.release().await.unwrap();
    order_of(visits).await
}

const PRIORITIES: [i32; 9] = [0, 0, -1, 0, 0, 5, i32::MIN, 5, i32::MAX];
const BY_PRIORITY_THEN_ARRIVAL: [usize; 9] = [8, 5, 7, 0, 1, 3, 4, 2, 6];

#[test]
fn processes_enter_by_priority_and_then_by_arrival() {
    on_redis_and_s3(async |sim| {
        let calls = (0..9).map(|at| lock(sim, &format!("W{at}")).priority(PRIORITIES[at]));
        assert_eq!(queue_behind_a_holder(sim, calls).await, BY_PRIORITY_THEN_ARRIVAL);
    });
}

#[test]
fn so_do_the_tasks_of_one_locker_though_most_queue_locally() {
    on_redis_and_s3(async |sim| {
        let calls = PRIORITIES.into_iter().map(|priority| lock(sim, "W").priority(priority));
        assert_eq!(queue_behind_a_holder(sim, calls).await, BY_PRIORITY_THEN_ARRIVAL);
    });
}

#[test]
fn a_thousand_tasks_keep_the_record_small_and_cost_few_requests() {
    on_redis(async |sim| {
        let visits = (0..1000).map(|_| visit(sim, lock(sim, "A"))).collect();
        sim.sleep(millis(500)).await;
        assert_eq!(owners(sim).await.len(), 5);
        order_of(visits).await;
        assert!(sim.requests().total() <= 4000, "{:?}", sim.requests());
    });
}

#[test]
fn readers_share_and_do_not_starve_a_writer() {
    on_redis_and_s3(async |sim| {
        let first = lock(sim, "R1").shared().acquire().await.unwrap();
        let second = lock(sim, "R2").shared().try_acquire().await.unwrap().unwrap();
        assert!(first.is_valid() && second.token() > first.token());

        let writer = enqueue(sim, lock(sim, "W")).await;
        assert!(lock(sim, "R3").shared().try_acquire().await.unwrap().is_none());
        let late_reader = enqueue(sim, lock(sim, "R3").shared()).await;
        drop((first, second));
        let writer = granted(writer).await;
        assert_eq!(status(sim).await.holders.len(), 1);
        drop(writer);
        drop(granted(late_reader).await);
    });
}

#[test]
fn permits_never_exceed_the_smallest_limit() {
    on_redis_and_s3(async |sim| {
        let take = async |call: Lock| call.try_acquire().await.unwrap();
        let two = take(lock(sim, "A").permits(2, 5)).await.unwrap();
        assert!(take(lock(sim, "B").permits(1, 2)).await.is_none());
        let _one = take(lock(sim, "B").permits(1, 3)).await.unwrap();
        assert!(take(lock(sim, "C").permits(1, 5)).await.is_none());
        two.release().await.unwrap();
        assert!(take(lock(sim, "C").shared()).await.is_none());
        assert!(take(lock(sim, "C").permits(2, 5)).await.is_some());
    });
}

#[test]
fn try_changes_nothing_on_a_busy_lock_and_never_trusts_an_old_view() {
    everywhere(async |sim| {
        let holder = hold(sim, "A").await;
        assert!(lock(sim, "B").try_acquire().await.unwrap().is_none());
        fails(lock(sim, "B").timeout(secs(0)).acquire().await, ErrorKind::TimedOut, NAME);
        assert_eq!(sim.client("B").requests().writes, 0);
        holder.release().await.unwrap();
        assert!(lock(sim, "B").try_acquire().await.unwrap().is_some());
    });
}

#[test]
fn a_timeout_or_the_last_attempt_ends_the_wait_and_withdraws_the_claim() {
    on_redis_and_s3(async |sim| {
        let _holder = hold(sim, "A").await;
        let by_attempts = lock(sim, "B").backoff(secs(1), secs(4)).attempts(5);
        for call in [lock(sim, "B").timeout(secs(11)), by_attempts] {
            let result = between(sim, secs(11), secs(12), call.acquire()).await;
            fails(result, ErrorKind::TimedOut, "still held");
            sim.sleep(secs(1)).await;
            assert_eq!(owners(sim).await, ["A"]);
        }
    });
}

#[test]
fn every_task_of_a_crowd_times_out_on_time() {
    on_redis_and_s3(async |sim| {
        let _holder = hold(sim, "A").await;
        let crowd = (0..50).map(|at| lock(sim, "B").priority(at).timeout(secs(3)).acquire());
        for result in between(sim, secs(3), secs(4), join_all(crowd)).await {
            fails(result, ErrorKind::TimedOut, "still held");
        }
        sim.sleep(secs(1)).await;
        assert_eq!(owners(sim).await, ["A"]);
    });
}

#[test]
fn a_task_that_times_out_while_it_is_displaced_gets_its_answer() {
    on(Character::S3, async |sim| {
        let _holder = hold(sim, "A").await;
        let _ahead = [0; 3].map(|_| start(sim, lock(sim, "B").priority(1)));
        let last = enqueue(sim, lock(sim, "B").timeout(millis(2100))).await;
        sim.client("B").inject(Fault::NextWrite(Mishap::ReplyDelayed(millis(500))));
        let _urgent = start(sim, lock(sim, "B").priority(2));
        fails(between(sim, millis(500), secs(1), last).await.unwrap(), ErrorKind::TimedOut, NAME);
    });
}

#[test]
fn the_poll_and_its_jitter_set_how_often_a_waiter_reads() {
    on(Character::S3, async |sim| {
        let _holder = lock(sim, "A").lease(HOUR).acquire().await.unwrap();
        for (client, jitter, expected) in [("steady", 0.0, 50..=53), ("jittery", 1.0, 75..=130)] {
            let call = lock(sim, client).lease(HOUR).poll(secs(2)).jitter(jitter);
            call.timeout(secs(100)).acquire().await.unwrap_err();
            let reads = sim.client(client).requests().reads;
            assert!(expected.contains(&reads), "{client}: {reads}");
        }
    });
}

#[test]
fn on_a_slow_key_further_waiters_only_read_and_a_higher_priority_displaces_the_last() {
    on(Character::GCS, async |sim| {
        let (holder, mut visits) = (hold(sim, "A").await, Vec::new());
        for (client, priority) in [("B", 0), ("C", 0), ("D", 0), ("E", 0), ("F", 0), ("G", 1)] {
            visits.push(visit(sim, lock(sim, client).priority(priority)));
            sim.sleep(secs(5)).await;
        }
        assert_eq!(owners(sim).await, ["A", "G", "B", "C", "D"]);
        assert_eq!(sim.client("F").requests().writes, 0);
        holder.release().await.unwrap();
        assert_eq!(order_of(visits).await[..4], [5, 0, 1, 2]);
    });
}

#[test]
fn ten_thousand_timeouts_share_a_few_requests_whether_or_not_the_store_answers() {
    for (outage, kind) in [(false, ErrorKind::TimedOut), (true, ErrorKind::Unavailable)] {
        on(Character::S3, async |sim| {
            let (_holder, before) = (hold(sim, "A").await, sim.requests().total());
            let crowd: Vec<_> =
                (0..10_000).map(|_| start(sim, lock(sim, "B").timeout(secs(3)))).collect();
            sim.sleep(secs(2)).await;
            if outage {
                sim.inject(Fault::Outage(HOUR));
            }
            for result in between(sim, secs(1), millis(2100), join_all(crowd)).await {
                fails(result.unwrap(), kind, NAME);
            }
            assert!(sim.requests().total() - before < 40, "{:?}", sim.requests());
        });
    }
}

#[test]
fn a_preemption_that_queues_locally_revokes_and_still_waits_its_turn() {
    on_redis_and_s3(async |sim| {
        let holder = hold(sim, "A").await;
        let mut visits: Vec<_> = Vec::new();
        for preempts in [false, false, false, false, false, true] {
            let call = lock(sim, "B").priority(1);
            visits.push(visit(sim, if preempts { call.preempt() } else { call }));
            sim.sleep(millis(100)).await;
        }
        within(sim, LEASE / 2, holder.revoked()).await;
        holder.release().await.unwrap();
        assert_eq!(order_of(visits).await, [0, 1, 2, 3, 4, 5]);
    });
}
