use std::num::NonZero;
use std::ops::Range;
use std::time::Duration;

use leasehold_sim::{Property, Summary, Workload};

fn sweep(workload: &Workload, seeds: Range<u64>) -> Summary {
    workload.sweep(seeds, NonZero::new(2).unwrap(), || {}).unwrap()
}

fn violates(summary: &Summary, property: Property) -> bool {
    summary.failures.iter().flat_map(|it| &it.violations).any(|it| it.property == property)
}

#[test]
fn a_fixed_range_is_clean_and_reaches_every_fault_and_rare_path() {
    let summary = sweep(&Workload::default(), 0..1000);
    assert_eq!(summary.failures, []);
    assert_eq!(summary.coverage.missed(), [""; 0]);
    assert!(summary.requests >= 1000 * summary.seeds, "{} requests", summary.requests);
    assert!(summary.leases >= 10 * summary.seeds, "{} leases", summary.leases);
}

#[test]
fn drift_beyond_its_bound_breaks_exclusion_and_not_fencing() {
    let mut workload = Workload::default();
    (workload.max_drift, workload.drift) = (Some(0.01), Some(0.2));
    let beyond = sweep(&workload, 0..100);
    assert!(violates(&beyond, Property::Exclusion));
    assert!(!violates(&beyond, Property::Fencing) && !violates(&beyond, Property::NoLostUpdate));

    workload.max_drift = workload.drift;
    assert_eq!(sweep(&workload, 0..100).failures, []);
}

#[test]
fn skew_beyond_its_bound_breaks_exclusion_and_not_fencing() {
    let mut workload = Workload::default();
    (workload.max_skew, workload.skew) =
        (Some(Duration::from_secs(1)), Some(Duration::from_secs(9)));
    let beyond = sweep(&workload, 0..50);
    assert!(violates(&beyond, Property::Exclusion));
    assert!(!violates(&beyond, Property::Fencing) && !violates(&beyond, Property::NoLostUpdate));

    workload.max_skew = workload.skew;
    assert_eq!(sweep(&workload, 0..50).failures, []);
}
