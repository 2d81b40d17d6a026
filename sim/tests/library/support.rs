use std::fmt::Debug;
use std::pin::pin;
use std::time::Duration;

use futures_util::future::{Either, select};
use leasehold::{Error, ErrorKind, Guard, Lock, Locker, Status};
use leasehold_sim::{Character, Fault, Sim, Simulation, Task};

pub(crate) const NAME: &str = "job";
/// The default lease.
pub(crate) const LEASE: Duration = secs(30);
pub(crate) const HOUR: Duration = secs(3600);

pub(crate) const fn secs(count: u64) -> Duration {
    Duration::from_secs(count)
}

pub(crate) const fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

pub(crate) fn on<T>(store: Character, test: impl AsyncFnOnce(&Sim) -> T) -> T {
    println!("on {store:?}");
    Simulation::new(1).store(store).time_limit(HOUR * 48).run(async |sim| test(&sim).await)
}

pub(crate) fn on_redis(test: impl AsyncFnOnce(&Sim)) {
    on(Character::REDIS, test);
}

/// With hints and without.
pub(crate) fn on_redis_and_s3(test: impl AsyncFn(&Sim)) {
    on(Character::REDIS, &test);
    on(Character::S3, &test);
}

pub(crate) fn everywhere(test: impl AsyncFn(&Sim)) {
    on_redis_and_s3(&test);
    on(Character::MINIO, &test);
    on(Character::GCS, &test);
}

pub(crate) fn locker(sim: &Sim, client: &str) -> Locker {
    sim.client(client).locker()
}

pub(crate) fn lock(sim: &Sim, client: &str) -> Lock {
    locker(sim, client).lock(NAME)
}

pub(crate) async fn hold(sim: &Sim, client: &str) -> Guard {
    lock(sim, client).acquire().await.unwrap()
}

/// Starts a wait, and gives it time to reach the record.
pub(crate) async fn enqueue(sim: &Sim, call: Lock) -> Task<Result<Guard, Error>> {
    let task = start(sim, call);
    sim.sleep(secs(2)).await;
    task
}

pub(crate) fn start(sim: &Sim, call: Lock) -> Task<Result<Guard, Error>> {
    sim.client("callers").spawn(call.acquire())
}

/// Starts a task that holds the lock for a second, and gives the token that it had.
pub(crate) fn visit(sim: &Sim, call: Lock) -> Task<u64> {
    let clock = sim.clone();
    sim.client("callers").spawn(async move {
        let work = async |lease: leasehold::Lease| {
            clock.sleep(secs(1)).await;
            lease.token().get()
        };
        call.with(work).await.unwrap()
    })
}

pub(crate) async fn granted(task: Task<Result<Guard, Error>>) -> Guard {
    task.await.unwrap().unwrap()
}

pub(crate) fn crash(sim: &Sim, client: &str) {
    sim.client(client).inject(Fault::Crash(Duration::ZERO));
}

/// Leaves behind a holder that has just died, and returns its token.
pub(crate) async fn die_holding(sim: &Sim, call: impl FnOnce(Lock) -> Lock) -> u64 {
    let guard = call(lock(sim, "dead")).acquire().await.unwrap();
    crash(sim, "dead");
    guard.token().get()
}

pub(crate) async fn status(sim: &Sim) -> Status {
    locker(sim, "onlooker").status(NAME).await.unwrap()
}

/// The owners of the holders and then of the waiters.
pub(crate) async fn owners(sim: &Sim) -> Vec<String> {
    let Status { holders, waiters, .. } = status(sim).await;
    holders.into_iter().chain(waiters).map(|claim| claim.owner).collect()
}

pub(crate) fn key(sim: &Sim) -> String {
    locker(sim, "onlooker").key(NAME).unwrap()
}

/// The output of `work`, unless `limit` passes first.
pub(crate) async fn until<F: Future>(sim: &Sim, limit: Duration, work: F) -> Option<F::Output> {
    match select(pin!(work), pin!(sim.sleep(limit))).await {
        Either::Left((output, _)) => Some(output),
        Either::Right(_) => None,
    }
}

/// The output of `work`, which must take from `least` to `most` of virtual time.
#[track_caller]
pub(crate) fn between<F: Future>(
    sim: &Sim,
    least: Duration,
    most: Duration,
    work: F,
) -> impl Future<Output = F::Output> {
    let caller = std::panic::Location::caller();
    async move {
        let start = sim.now();
        let output = until(sim, most, work).await;
        let took = sim.now() - start;
        assert!(took >= least, "{caller}: it took only {took:?}");
        output.unwrap_or_else(|| panic!("{caller}: it is still going after {most:?}"))
    }
}

#[track_caller]
pub(crate) fn within<F: Future>(
    sim: &Sim,
    most: Duration,
    work: F,
) -> impl Future<Output = F::Output> {
    between(sim, Duration::ZERO, most, work)
}

#[track_caller]
pub(crate) fn fails<T: Debug>(result: Result<T, Error>, kind: ErrorKind, saying: &str) {
    let error = result.unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(saying), "{error:?}");
}
