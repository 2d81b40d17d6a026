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
