//! The simulator itself: its seeds, its language and its checker, and the bugs that it has found.

mod checker;
mod contention;
mod found;
mod found_rarely;
mod language;
mod promises;
mod seeds;

use std::time::Duration;

use leasehold_sim::history::History;
use leasehold_sim::{Fault, Mishap, Property, Run, Scenario, Simulation};

fn run(text: &str) -> Run {
    text.parse::<Scenario>().unwrap().run().unwrap()
}

fn violated(text: &str) -> Vec<Property> {
    run(text).violations.iter().map(|violation| violation.property).collect()
}

fn properties(history: &History) -> Vec<Property> {
    history.check().iter().map(|violation| violation.property).collect()
}

#[tokio::test]
async fn a_simulation_runs_inside_an_async_test() {
    let tokens = Simulation::new(1).run(|sim| async move {
        let (client, mut tokens) = (sim.client("A"), Vec::new());
        let mut events = client.locker().events();
        for _ in 0..200 {
            client.locker().lock("x").acquire().await.unwrap().release().await.unwrap();
            tokens.push(events.next().await.unwrap().token);
        }
        tokens
    });
    assert!(tokens.is_sorted() && tokens.len() == 200);
}

#[test]
fn a_fault_may_last_for_ever() {
    let late = |time| Fault::NextWrite(Mishap::Delayed(time));
    let faults = [Fault::Crash, Fault::Suspend, Fault::Partition, Fault::ClockForward, late];
    for fault in faults.map(|fault| fault(Duration::MAX)) {
        Simulation::new(1).run(|sim| async move {
            let (a, b) = (sim.client("A"), sim.client("B"));
            let guard = a.locker().lock("x").acquire().await.unwrap();
            a.inject(fault);
            drop(guard);
            let _next = b.locker().lock("x").acquire().await.unwrap();
            assert_eq!(sim.check(), [], "{fault:?}");
        });
    }
}
