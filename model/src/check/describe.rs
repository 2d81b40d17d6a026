//! A configuration's bounds in words.

use super::bounds::{Bounds, client_name};
use super::clock::Ticks;
use super::property::Property;
use super::{Config, Subject};

impl Config {
    /// What the search covers, a sentence a line.
    pub fn bounds(&self) -> Vec<String> {
        match &self.subject {
            Subject::World(bounds) => vec![roles(bounds), budget(bounds), time(bounds)],
            Subject::Endpoints(setup) => setup.describe(),
            Subject::Ring { priorities, cancels } => vec![
                format!(
                    "a ring of clients at priorities {priorities:?}, who each hold a lock and ask up to twice for the next"
                ),
                format!("cancels: {cancels}; each read of a search is a step"),
            ],
        }
    }

    /// The names of the properties that it checks.
    pub fn properties(&self) -> Vec<&'static str> {
        let bounds = match &self.subject {
            Subject::World(bounds) => bounds,
            Subject::Ring { .. } => return vec![Property::Deadlock.name()],
            Subject::Endpoints(setup) => return setup.properties().map(Property::name).collect(),
        };
        let checked = [
            (bounds.checks_exclusion(), Property::Exclusion),
            (true, Property::Fencing),
            (true, Property::Order),
            (bounds.checks_progress, Property::Progress),
            (true, Property::NoOrphan),
            (
                bounds.contenders().any(|role| role.intent == leasehold_protocol::Intent::Try),
                Property::HonestTry,
            ),
            (bounds.limits_room() || bounds.most_claims.is_some(), Property::Room),
        ];
        checked
            .into_iter()
            .filter_map(|(is_checked, property)| is_checked.then_some(property.name()))
            .collect()
    }
}

fn roles(bounds: &Bounds) -> String {
    let roles = bounds
        .roles
        .iter()
        .enumerate()
        .map(|(node, role)| format!("{} {}", client_name(node), role.describe()));
    let start = bounds.starts_absent.then(|| "no record at first".to_owned());
    let rate = (!bounds.write_interval.is_zero())
        .then(|| format!("the store takes a write every {:?}", bounds.write_interval));
    let size = bounds.most_claims.map(|claims| format!("a record holds {claims} claims"));
    roles.chain(start).chain(rate).chain(size).collect::<Vec<_>>().join("; ")
}

fn budget(bounds: &Bounds) -> String {
    let kinds = bounds.kinds.iter().map(|fault| fault.text()).collect::<Vec<_>>().join(", ");
    let faults =
        if bounds.faults == 0 { "0".to_owned() } else { format!("{} of {kinds}", bounds.faults) };
    let resends = match (bounds.faults, bounds.resends_are_extra) {
        (0, _) => "",
        (_, true) => ", and one for each fault",
        (_, false) => ", resends included",
    };
    let reads = if bounds.slow_reads { "three steps" } else { "one step" };
    format!(
        "renewals: {}{resends}; faults: {faults}; pauses: any; a write is three steps, a read {reads}",
        bounds.renewals
    )
}

fn time(bounds: &Bounds) -> String {
    let ticks = Ticks::measure(bounds);
    let mut text = format!(
        "a tick is {:?}, so tick {} is the last microsecond of a guard",
        ticks.slow, bounds.ticks_per_lease
    );
    if ticks.fast != ticks.slow {
        text += &format!(
            "; a fast clock measures {:?} of a {:?} lease",
            ticks.fast * bounds.ticks_per_lease,
            bounds.lease
        );
    }
    let Some(limit) = bounds.wall_ticks else {
        return text + "; any number of ticks; wall clocks stand still";
    };
    text += &format!(
        "; {limit} ticks of {:?} on wall clocks that differ by {:?}",
        ticks.wall, bounds.skew
    );
    match bounds.contenders().filter_map(|role| role.terms.max_skew).max() {
        Some(max_skew) => text + &format!(", against a max_skew of {max_skew:?}"),
        None => text,
    }
}
