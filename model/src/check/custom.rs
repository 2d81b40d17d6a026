//! A configuration of the user's own.

use std::time::Duration;

use leasehold_protocol::{Drift, Terms};

use super::bounds::{Bounds, Contender, Fault, LEASE, MAX_CLIENTS};
use super::state::MAX_FAULTS;
use super::{Config, InvalidConfig, Subject};

pub(super) const CUSTOM_FAULTS: &[Fault] =
    &[Fault::Crash, Fault::Cancel, Fault::LostRequest, Fault::LostReply, Fault::LateWrite];

/// The settings of a deployment, and how bad its world really is. [`Config::custom`] checks them.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Custom {
    /// How many clients each acquire once, from 2 to 4.
    pub clients: usize,
    /// How many faults strike in one run, up to 3; by default one with two clients, and else none.
    pub faults: Option<u8>,
    /// How many renewals there are in one run; by default one with two clients, and else none.
    pub renewals: Option<u8>,
    /// Each client's priority. Clients past the end of the list have 0.
    pub priorities: Vec<i32>,
    /// Whether clients preempt holders of a lower priority.
    pub preempt: bool,
    /// The clients' lease.
    pub lease: Duration,
    /// The skew that the clients declare, if they trust wall clocks.
    pub max_skew: Option<Duration>,
    /// The drift that the clients allow for, as a fraction.
    pub max_drift: f64,
    /// How far wall clocks really differ.
    pub skew: Duration,
    /// How much clock rates really differ, as a fraction.
    pub drift: f64,
}

impl Default for Custom {
    fn default() -> Self {
        Self {
            clients: 2,
            faults: None,
            renewals: None,
            priorities: Vec::new(),
            preempt: false,
            lease: LEASE,
            max_skew: None,
            max_drift: 0.01,
            skew: Duration::ZERO,
            drift: 0.0,
        }
    }
}

impl Config {
    /// A configuration with these settings.
    pub fn custom(custom: &Custom) -> Result<Self, InvalidConfig> {
        let year = Duration::from_secs(365 * 24 * 3600);
        let two = u8::from(custom.clients == 2);
        let (faults, renewals) = (custom.faults.unwrap_or(two), custom.renewals.unwrap_or(two));
        let problems = [
            (
                !(2..=MAX_CLIENTS).contains(&custom.clients),
                "the model takes 2 to 4 clients; the simulator takes more",
            ),
            (
                usize::from(faults) > MAX_FAULTS,
                "the model takes at most 3 faults; the simulator takes more",
            ),
            (custom.priorities.len() > custom.clients, "there are more priorities than clients"),
            (
                !(Duration::from_millis(100)..=year).contains(&custom.lease),
                "a lease must be from 100ms to 365 days",
            ),
            (custom.skew > year || custom.max_skew > Some(year), "a skew must be at most 365 days"),
            (custom.max_drift > 0.5, "max_drift must be at most 50%"),
        ];
        if let Some((_, problem)) = problems.into_iter().find(|(found, _)| *found) {
            return Err(InvalidConfig(problem.to_owned()));
        }
        let drift = |fraction| {
            Drift::from_fraction(fraction)
                .ok_or_else(|| InvalidConfig("a drift must be from 0% to 100%".to_owned()))
        };
        let terms = Terms {
            preempt: custom.preempt,
            max_skew: custom.max_skew,
            max_drift: drift(custom.max_drift)?,
            ..Terms::exclusive(custom.lease)
        };
        // Preemption among equals would check nothing.
        let priority = |node: usize| match custom.priorities.get(node) {
            None if custom.preempt && custom.priorities.is_empty() => node as i32,
            given => given.copied().unwrap_or_default(),
        };
        let roles = (0..custom.clients)
            .map(|node| Contender::on(Terms { priority: priority(node), ..terms.clone() }));
        let walls_matter = custom.max_skew.is_some() || !custom.skew.is_zero();
        let mut kinds = CUSTOM_FAULTS.to_vec();
        kinds.extend(walls_matter.then_some(Fault::WallStep));
        let bounds = Bounds {
            lease: custom.lease,
            wall_ticks: walls_matter.then_some(2),
            drift: drift(custom.drift)?,
            skew: custom.skew,
            renewals: renewals.into(),
            ..Bounds::of(roles).with_faults(faults, &kinds)
        };
        Ok(Self {
            custom: Some(custom.clone()),
            ..Self::new("custom", Subject::World(bounds), &[])
        })
    }
}
