//! The simulator itself: its seeds, its language and its checker, and the bugs that it has found.

mod checker;
mod found;
mod language;
mod seeds;

use leasehold_sim::{Property, Run, Scenario};

fn run(text: &str) -> Run {
    text.parse::<Scenario>().unwrap().run().unwrap()
}

fn violated(text: &str) -> Vec<Property> {
    run(text).violations.iter().map(|violation| violation.property).collect()
}

#[tokio::test]
async fn a_simulation_runs_inside_an_async_test() {
    let tokens = leasehold_sim::Simulation::new(1).run(|sim| async move {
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
