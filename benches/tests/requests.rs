//! Request counts are exact, so the targets for them are tests.

use std::time::Duration;

use leasehold_bench::{Counts, Plan, Prices, Requests, Site, Subject, Usage, Workload, page};

fn requests(reads: u64, writes: u64) -> Requests {
    Requests { reads, writes, ..Requests::default() }
}

fn plan(workloads: &[Workload], duration: Duration) -> Plan {
    let (workloads, prices) = (workloads.to_vec(), Prices::default());
    Plan { workloads, duration, rounds: 1, prices, max_cost: 1.0 }
}

#[tokio::test]
async fn each_call_makes_exactly_its_requests() {
    let expected = Counts {
        remembered: requests(0, 2),
        known: requests(1, 2),
        new: requests(2, 3),
        next_new: requests(1, 3),
        renewal: requests(0, 1),
        failed_try: requests(1, 0),
    };
    let directory = tempfile::tempdir().unwrap();
    // One store gives hints and the other none.
    for url in ["memory://".to_owned(), format!("file://{}", directory.path().display())] {
        let site = Site::open(&url).await.unwrap();
        assert_eq!(Counts::measure(&site).await.unwrap(), expected, "{url}");
    }
}

#[tokio::test]
async fn a_thousand_tasks_on_one_name_make_one_request_each() {
    let site = Site::open("memory://").await.unwrap();
    let locker = site.locker().await.unwrap();
    let tasks = (0..1000).map(|_| locker.lock("one").with(|_| tokio::task::yield_now()));
    for result in tasks.collect::<tokio::task::JoinSet<_>>().join_all().await {
        result.unwrap();
    }
    assert!(site.requests().total() <= 1020, "{:?}", site.requests());
}

#[test]
fn a_contended_cron_job_costs_at_most_three_dollars_on_gcs() {
    let (every, hold) = (Duration::from_secs(90), Duration::from_secs(80));
    let usage = Usage { every, hold, contenders: 50, try_once: true, ..Usage::default() };
    let gcs = Prices::default().stores.into_iter().find(|price| price.scheme == "gs").unwrap();
    let bill = usage.bill(&gcs).unwrap();
    assert_eq!(bill.reads_per_round, 51.0);
    assert!((9.0..=10.0).contains(&bill.writes_per_round), "{bill:?}");
    assert!((1.8..=3.0).contains(&bill.dollars_per_month), "{bill:?}");
}

#[tokio::test]
async fn a_run_leaves_nothing_behind_and_touches_nothing_else() {
    let directory = tempfile::tempdir().unwrap();
    let url = format!("file://{}", directory.path().display());
    let store = leasehold::stores::open(&url).await.unwrap();
    store.write("lock-real.json", "{}".into(), None).await.unwrap();

    let mut site = Site::open(&url).await.unwrap();
    site.label = "<script>".to_owned();
    let usual = Vec::from_iter(Workload::ALL.into_iter().filter(|workload| workload.is_usual()));
    let rows = plan(&usual, Duration::from_millis(1)).run(&site, |_, _| {}).await.unwrap();
    site.clean().await.unwrap();
    assert_eq!(store.list("", None).await.unwrap().keys, ["lock-real.json"]);

    let per_cycle = |name, subject| {
        rows.iter().find(|row| (row.name, row.subject) == (name, subject))?.requests_per_cycle
    };
    assert_eq!(per_cycle(Workload::ManyLocks, Subject::Leasehold), Some(2.0));
    assert!((4.0..=5.0).contains(&per_cycle(Workload::NewNames, Subject::Leasehold).unwrap()));
    assert_eq!(per_cycle(Workload::NewNames, Subject::BareWrites), Some(2.0));
    let page = page(&rows, &[]);
    assert!(page.contains("&lt;script&gt;") && !page.contains("<script"));
}

#[tokio::test]
async fn a_priced_store_is_not_used_beyond_the_most_that_it_may_cost() {
    let mut plan = plan(&[Workload::Uncontended], Duration::from_secs(3600));
    let dear = r#"{"stores":[{"name":"dear","scheme":"memory","read":0,"write":1000}]}"#;
    plan.prices = Prices::parse(dear).unwrap();
    let site = Site::open("memory://").await.unwrap();
    let rows = plan.run(&site, |_, _| {}).await.unwrap();
    assert_eq!(rows.iter().map(|row| row.cycles).collect::<Vec<_>>(), [250, 250]);
    assert_eq!(rows[0].dollars_per_million_cycles, Some(2000.0));
}
