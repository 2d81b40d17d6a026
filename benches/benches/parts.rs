//! The parts that need no server: the machine, the record's encoding, the checker and the simulator.

use std::hint::black_box;
use std::sync::Arc;
use std::time::Duration;

use criterion::{BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use leasehold_model::check::{Config, Limits};
use leasehold_protocol::{
    ClaimId, Core, Intent, Label, Name, Record, ReleaseReason, Reply, Snapshot, Terms, WallTime,
    Writer,
};
use leasehold_sim::Simulation;

const QUEUES: [u64; 3] = [0, 16, 500];

fn terms() -> Arc<Terms> {
    let label = Label { owner: "billing".into(), host: "worker-17".into(), ..Label::default() };
    Arc::new(Terms { label: Some(label.into()), ..Terms::exclusive(Duration::from_secs(30)) })
}

/// A machine with one claim, that has seen `record`.
fn machine(writer: u64, record: Record) -> Core {
    let wall = WallTime::since_epoch(Duration::from_secs(1_800_000_000));
    let mut core = Core::new(Writer::from_random(writer), Duration::ZERO, wall);
    core.enter(ClaimId::from_random(writer, 0), terms(), Intent::Wait);
    core.read().expect("a new machine reads");
    core.receive(Reply::Read(Snapshot { record: Some(record.into()), changed: true, epoch: None }));
    core
}

fn apply(core: &mut Core) {
    black_box(core.write(false).expect("there is something to write"));
    core.receive(Reply::Applied);
    black_box(core.events());
}

/// A record that this many other clients have joined.
fn queue(claims: u64) -> Record {
    (1..=claims).fold(Record { checked: true, ..Record::default() }, |record, writer| {
        let mut core = machine(writer, record);
        apply(&mut core);
        Record::clone(core.record().expect("it was just written"))
    })
}

fn core(criterion: &mut Criterion) {
    let (terms, id) = (terms(), ClaimId::from_random(0, 0));
    for claims in QUEUES {
        let mut core = machine(0, queue(claims));
        criterion.bench_function(&format!("core/join and leave/{claims}"), |bencher| {
            bencher.iter(|| {
                apply(&mut core);
                core.leave(&id, ReleaseReason::Release);
                apply(&mut core);
                core.enter(id.clone(), Arc::clone(&terms), Intent::Wait);
            });
        });
    }
}

fn encoding(criterion: &mut Criterion) {
    let name = Name::new("deploy").expect("a valid name");
    let mut group = criterion.benchmark_group("record");
    for claims in QUEUES.map(|claims| claims.max(1)) {
        let record = queue(claims);
        let body = record.encode(&name, 1);
        group.throughput(Throughput::Bytes(body.len() as u64));
        group.bench_function(BenchmarkId::new("encode", claims), |bencher| {
            bencher.iter(|| black_box(&record).encode(&name, 1));
        });
        group.bench_function(BenchmarkId::new("decode", claims), |bencher| {
            bencher.iter(|| Record::decode(black_box(&body)).expect("it was just encoded"));
        });
    }
}

fn checker(criterion: &mut Criterion) {
    let config = Config::quick().swap_remove(0);
    let mut limits = Limits::default();
    limits.max_states = Some(50_000);
    let mut group = criterion.benchmark_group("checker");
    group.sample_size(10);
    for threads in [1, 2] {
        limits.threads = threads;
        let search = || config.run(limits, &mut |_| {}).states as u64;
        group.throughput(Throughput::Elements(search()));
        group.bench_function(BenchmarkId::new("threads", threads), |bencher| bencher.iter(search));
    }
}

fn simulator(criterion: &mut Criterion) {
    let run = || {
        Simulation::new(1).run(|sim| async move {
            let tasks = ["A", "B", "C", "D"].map(|name| {
                let (client, sim) = (sim.client(name), sim.clone());
                let locker = client.locker();
                client.spawn(async move {
                    for _ in 0..25 {
                        let work = |_| sim.sleep(Duration::from_secs(1));
                        locker.lock("job").with(work).await.expect("nothing fails");
                    }
                })
            });
            futures_util::future::join_all(tasks).await;
            sim.requests().total()
        })
    };
    let mut group = criterion.benchmark_group("simulator");
    group.throughput(Throughput::Elements(run()));
    group.bench_function("requests of four contenders", |bencher| bencher.iter(run));
}

criterion_group!(parts, core, encoding, checker, simulator);
criterion_main!(parts);
