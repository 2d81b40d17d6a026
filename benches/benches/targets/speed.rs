//! leasehold against its baselines.

use std::time::Duration;

use leasehold_bench::{Measurement, Plan, Prices, Round, Site, Subject, Workload, figure, median};
use leasehold_testkit::{Azurite, Dynalite, Etcd, Kubernetes, Mongo, Postgres, Redis, S3Server};
use tokio::runtime::{Builder, Runtime};

use crate::Outcome;
use crate::report::Report;
use crate::report::Target::{self, AtLeast, AtMost};

pub(crate) const METHOD: &str = "\
Medians of 11 rounds, in which leasehold and its baselines take turns on one server with default
settings. rslock 0.10 retries every 5 ms. It keeps no queue and issues no fencing token. The client
runs on tokio's default runtime, or where it says so on one thread.";

const ROUNDS: u32 = 11;
/// Long enough for a few hundred cycles of any workload.
const LONG_ROUND: Duration = Duration::from_millis(1200);
const SHORT_ROUND: Duration = Duration::from_millis(400);

pub(crate) fn run(report: &mut Report, runtime: &Runtime) -> Outcome<Vec<Measurement>> {
    report.targets(
        "Speed",
        &format!("{METHOD} Each figure is the median of the rounds' own ratios."),
    );
    let mut all = Vec::new();
    // Each server is stopped before the next starts.
    let mut time = |url: String, label: &str, most: f64| {
        let rows = runtime.block_on(against_bare_writes(report, &url, label, most));
        rows.map(|rows| all.extend(rows))
    };
    time(S3Server::minio().url(), "S3 (MinIO)", 1.1)?;
    time(runtime.block_on(Mongo::replica_set(1)).url(), "MongoDB (a replica set of one)", 1.1)?;
    time(Postgres::start().url(), "PostgreSQL", 1.15)?;
    time(Kubernetes::start().url(), "Kubernetes", 1.15)?;
    time(Dynalite::start().url(), "DynamoDB (dynalite)", 1.15)?;
    time(Azurite::start().url(), "Azure Blob (Azurite)", 1.15)?;
    time(Etcd::start().url(), "etcd", 1.15)?;
    all.extend(runtime.block_on(against_rslock(report, "Redis"))?);
    let one_thread = Builder::new_current_thread().enable_all().build()?;
    all.extend(one_thread.block_on(against_rslock(report, "Redis, one thread"))?);
    Ok(all)
}

async fn measure(
    (url, label): (&str, &str),
    workload: Workload,
    round: Duration,
) -> Outcome<Vec<Measurement>> {
    let (workloads, duration, prices) = (vec![workload], round * ROUNDS, Prices::default());
    let plan = Plan { workloads, duration, rounds: ROUNDS, prices, max_cost: f64::INFINITY };
    let mut site = Site::open(url).await?;
    label.clone_into(&mut site.label);
    Ok(plan.run(&site, |_, _| {}).await?)
}

async fn against_bare_writes(
    report: &mut Report,
    url: &str,
    label: &str,
    most: f64,
) -> Outcome<Vec<Measurement>> {
    let rows = measure((url, label), Workload::Uncontended, SHORT_ROUND * 2).await?;
    let what = format!("{label}: time of an `uncontended` cycle against two bare writes");
    let time = |round: &Round| 1e3 / round.per_second();
    compare(report, &what, AtMost(most), (&rows, Subject::BareWrites), (time, "ms"));
    Ok(rows)
}

async fn against_rslock(report: &mut Report, label: &str) -> Outcome<Vec<Measurement>> {
    let redis = Redis::start();
    let (store, mut all) = ((&*redis.url(), label), Vec::new());
    for (workload, round, least) in [
        (Workload::Uncontended, SHORT_ROUND, 0.95),
        (Workload::ManyLocks, SHORT_ROUND, 1.5),
        (Workload::NewNames, SHORT_ROUND / 2, 0.6),
        (Workload::Contended, LONG_ROUND, 0.9),
    ] {
        let rows = measure(store, workload, round).await?;
        let (name, rate) = (workload.name(), (Round::per_second as fn(&Round) -> f64, "a second"));
        let what = format!("{label}: rate of `{name}` against rslock");
        compare(report, &what, AtLeast(least), (&rows, Subject::Rslock), rate);
        if workload == Workload::Uncontended {
            let what = format!("{label}: rate of `{name}` against two bare writes");
            compare(report, &what, AtLeast(0.9), (&rows, Subject::BareWrites), rate);
        }
        if workload == Workload::Contended {
            let what = format!("{label}: p99 wait of `{name}` against rslock");
            let p99 = |round: &Round| round.waits.quantile_ms(0.99);
            compare(report, &what, AtMost(1.0 / 3.0), (&rows, Subject::Rslock), (p99, "ms"));
            let requests = rows[0].requests_per_cycle.unwrap_or(f64::NAN);
            report.judge(
                &format!("{label}: requests a grant in `{name}`"),
                AtMost(5.0),
                requests,
                "",
            );
        }
        all.extend(rows);
    }
    for workload in [Workload::EphemeralNames, Workload::Handover] {
        all.extend(measure(store, workload, SHORT_ROUND / 2).await?);
    }
    Ok(all)
}

fn compare(
    report: &mut Report,
    what: &str,
    target: Target,
    (rows, baseline): (&[Measurement], Subject),
    (figure_of, unit): (fn(&Round) -> f64, &str),
) {
    let [ours, theirs] = [Subject::Leasehold, baseline].map(|subject| {
        let rounds = rows.iter().filter(|row| row.subject == subject).flat_map(|row| &row.rounds);
        rounds.map(figure_of).collect::<Vec<_>>()
    });
    let mut ratios: Vec<f64> =
        ours.iter().zip(&theirs).map(|(ours, theirs)| ours / theirs).collect();
    ratios.sort_by(f64::total_cmp);
    let [ours, theirs, least, most] =
        [median(ours), median(theirs), ratios[0], ratios[ratios.len() - 1]].map(figure);
    let detail = format!("{ours} against {theirs} {unit}; rounds from {least} to {most}");
    report.judge(what, target, median(ratios), &detail);
}
