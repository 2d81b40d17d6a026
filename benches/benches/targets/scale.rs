//! Many tasks, many names and many clients, on Redis.

use std::time::{Duration, Instant};

use leasehold::{Guard, Locker};
use leasehold_bench::{Requests, Site, figure, median};
use leasehold_testkit::Redis;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::Outcome;
use crate::heap::Heap;
use crate::report::Report;
use crate::report::Target::{AtLeast, AtMost};

const SIZES: [usize; 2] = [1_000, 10_000];
/// What "about tenfold" allows.
const GROWTH: f64 = 15.0;
const LEASE: Duration = Duration::from_secs(6);
/// Long enough for subscriptions to begin or end.
const QUIET: Duration = Duration::from_millis(1500);
const MIB: f64 = 1024.0 * 1024.0;
/// How long separate clients get to be served once each.
const TIME_FOR_ALL: Duration = Duration::from_secs(20);

pub(crate) async fn one_locker(report: &mut Report) -> Outcome {
    report.targets(
        "Scale",
        "One `Locker` on Redis. Growth is from 1,000 to 10,000, with times as medians of five rounds, and\n\
         memory as the peak of the heap in a sixth. A `Locker` remembers up to 1,000 names.",
    );
    let redis = Redis::start();
    let site = Site::open(&redis.url()).await?;
    let locker = site.locker().await?;
    locker.lock("one").acquire().await?.release().await?;

    let before = site.requests();
    one_name(&locker, SIZES[0]).await?;
    let each = (site.requests() - before).total() as f64 / SIZES[0] as f64;
    let detail = format!("{} in all", figure(each * SIZES[0] as f64));
    let each = (each * 100.0).floor() / 100.0;
    report.judge("requests a handover, of 1,000 tasks on one name", AtMost(1.0), each, &detail);
    growth(report, "tasks on one name", async |tasks| one_name(&locker, tasks).await).await?;
    let take_and_release = async |names| release(take(&locker, names).await?).await;
    growth(report, "locks held at once", take_and_release).await?;

    held_memory(report, site.locker().await?).await?;
    let guards = take(&locker, SIZES[1]).await?;
    let before = site.requests();
    sleep(LEASE + QUIET).await;
    let valid = guards.iter().filter(|guard| guard.is_valid()).count() as f64;
    let writes = figure((site.requests() - before).writes as f64);
    let detail = format!("{writes} writes in {:?}, on leases of {LEASE:?}", LEASE + QUIET);
    report.judge("of 10,000 locks, still held after a lease", AtLeast(1e4), valid, &detail);
    let _ = release(guards).await;
    sleep(QUIET).await;
    come_and_go(report).await
}

async fn held_memory(report: &mut Report, locker: Locker) -> Outcome {
    release(take(&locker, 1).await?).await?;
    sleep(QUIET).await;
    let (heap, stem, mut guards) = (Heap::watch(), rand::random::<u32>(), Vec::new());
    for name in 0..SIZES[1] {
        guards.push(locker.lock(format!("{stem}-{name}")).await?);
    }
    // By now each has subscribed to its hints.
    sleep(QUIET).await;
    let each = heap.live() / SIZES[1] as f64 / 1024.0;
    report.judge(
        "KiB for a held lock",
        AtMost(3.0),
        each,
        "of 10,000, with its guard and its subscription",
    );
    release(guards).await
}

async fn growth(report: &mut Report, of: &str, run: impl AsyncFn(usize) -> Outcome) -> Outcome {
    let mut times = [Vec::new(), Vec::new()];
    for _ in 0..5 {
        for (size, times) in SIZES.into_iter().zip(&mut times) {
            let began = Instant::now();
            run(size).await?;
            times.push(began.elapsed().as_secs_f64() * 1e3);
        }
    }
    let mut peaks = [0.0; 2];
    for (size, peak) in SIZES.into_iter().zip(&mut peaks) {
        sleep(QUIET).await;
        let heap = Heap::watch();
        run(size).await?;
        *peak = heap.peak() / MIB;
    }
    for (what, [small, large], unit) in
        [("time", times.map(median), "ms"), ("memory", peaks, "MiB")]
    {
        let detail = format!("from {} to {} {unit}", figure(small), figure(large));
        report.judge(
            &format!("growth of {what} with {of}"),
            AtMost(GROWTH),
            large / small,
            &detail,
        );
    }
    Ok(())
}

async fn come_and_go(report: &mut Report) -> Outcome {
    const TASKS: usize = 50;
    let redis = Redis::start();
    let site = Site::open(&redis.url()).await?;
    let locker = Locker::builder().ephemeral().build(site.shared())?;
    let tasks = || tokio::runtime::Handle::current().metrics().num_alive_tasks() as f64;
    locker.lock("one").acquire().await?.release().await?;
    sleep(QUIET).await;
    let (baseline, heap) = (tasks(), Heap::watch());
    all((0..TASKS).map(|task| {
        let locker = locker.clone();
        async move {
            for job in 0..1_000_000 / TASKS {
                locker.lock(format!("job-{task}-{job}")).acquire().await?.release().await?;
            }
            Ok(())
        }
    }))
    .await?;
    sleep(QUIET).await;
    let (after, detail) =
        ("after a million ephemeral names have come and gone", format!("from {baseline}"));
    report.judge(&format!("tasks added {after}"), AtMost(2.0), tasks() - baseline, &detail);
    let detail = format!("{} MiB at the peak", figure(heap.peak() / MIB));
    report.judge(&format!("MiB added {after}"), AtMost(2.0), heap.live() / MIB, &detail);
    let (Requests { reads, writes, deletes, lists }, left) =
        (site.requests(), locker.list("").await?);
    let [reads, writes, deletes] = [reads, writes, deletes].map(|count| figure(count as f64));
    let detail = format!("{reads} reads, {writes} writes, {deletes} deletes and {lists} listings");
    report.judge(&format!("records left {after}"), AtMost(0.0), left.locks.len() as f64, &detail);
    Ok(())
}

pub(crate) async fn separate_lockers(report: &mut Report) -> Outcome {
    report.targets(
        "Separate lockers on one name",
        &format!(
            "Each takes the lock once and holds it for 1 ms. All ask at the same moment, in one process, over\n\
             one connection to Redis, and get {TIME_FOR_ALL:?} in all."
        ),
    );
    for count in [100, 250, 1_000_u32] {
        let redis = Redis::start();
        let site = Site::open(&redis.url()).await?;
        let locker = || Locker::builder().build(site.shared());
        locker()?.lock("one").acquire().await?.release().await?;
        let (before, began) = (site.requests(), Instant::now());
        let mut tasks = JoinSet::new();
        for _ in 0..count {
            tasks.spawn(locker()?.lock("one").with(|_| sleep(Duration::from_millis(1))));
        }
        let mut served = 0.0;
        let serving = async {
            while let Some(result) = tasks.join_next().await {
                served += f64::from(matches!(result, Ok(Ok(()))));
            }
        };
        let _ = timeout(TIME_FOR_ALL, serving).await;
        let (time, requests) = (began.elapsed().as_secs_f64() * 1e3, site.requests() - before);
        let detail = format!("{served} served in {} ms", figure(time));
        let what = format!("requests a grant, with {} lockers", figure(count.into()));
        report.judge(&what, AtMost(12.0), requests.total() as f64 / served, &detail);
    }
    Ok(())
}

async fn one_name(locker: &Locker, tasks: usize) -> Outcome {
    all((0..tasks).map(|_| locker.lock("one").with(|_| async {}))).await.map(drop)
}

/// Takes this many new names at once.
async fn take(locker: &Locker, names: usize) -> Outcome<Vec<Guard>> {
    let stem = rand::random::<u32>();
    all((0..names).map(|name| locker.lock(format!("{stem}-{name}")).lease(LEASE).acquire())).await
}

async fn release(guards: Vec<Guard>) -> Outcome {
    all(guards.into_iter().map(Guard::release)).await.map(drop)
}

async fn all<T: Send + 'static>(
    tasks: impl Iterator<Item = impl Future<Output = Result<T, leasehold::Error>> + Send + 'static>,
) -> Outcome<Vec<T>> {
    Ok(tasks.collect::<JoinSet<_>>().join_all().await.into_iter().collect::<Result<_, _>>()?)
}
