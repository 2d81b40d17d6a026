//! A whole benchmark: every store, workload and subject, in interleaved rounds.

use std::time::Duration;

use serde::Serialize;

use crate::{Error, Prices, Requests, Round, Site, Subject, Waits, Workload};

/// How long a request to a cloud store is taken to last, for an estimate made before any is sent.
const ASSUMED_LATENCY: Duration = Duration::from_millis(20);

/// Each new name leaves a record until the run is over, so that workload stops at so many requests.
const MOST_FOR_NEW_NAMES: u64 = 3_000_000;

/// What to measure.
#[derive(Debug)]
pub struct Plan {
    /// Run on every store.
    pub workloads: Vec<Workload>,
    /// For each subject of each workload on each store, all rounds together.
    pub duration: Duration,
    /// At least one.
    pub rounds: u32,
    /// Those of the priced stores.
    pub prices: Prices,
    /// The rounds on a priced store end early rather than cost more dollars than this together.
    pub max_cost: f64,
}

/// What one subject did in one workload on one store.
#[derive(Clone, Debug, Serialize)]
pub struct Measurement {
    /// The site's label.
    pub store: String,
    /// The topics on which `doctor` finds the store at risk. Its speed may come at the cost of safety.
    pub risks: Vec<String>,
    /// The workload.
    pub name: Workload,
    /// Who took the locks.
    pub subject: Subject,
    /// Cycles of taking and releasing a lock. This and the waits are medians of the rounds.
    pub per_second: f64,
    /// The median time from asking for a lock to having it.
    pub wait_p50_ms: f64,
    /// The same time's 99th percentile.
    pub wait_p99_ms: f64,
    /// In all rounds.
    pub cycles: u64,
    /// `None` if they do not pass the store boundary.
    pub requests_per_cycle: Option<f64>,
    /// `None` on a store with no prices.
    pub dollars_per_million_cycles: Option<f64>,
    /// In the order in which they ran.
    #[serde(skip)]
    pub rounds: Vec<Round>,
}

impl Plan {
    /// How many rounds [`run`](Self::run) makes on `site`.
    pub fn steps(&self, site: &Site) -> u64 {
        self.entries(site).count() as u64 * u64::from(self.rounds)
    }

    /// What a run on `site` is likely to cost, if it has prices.
    pub fn estimate(&self, site: &Site) -> Option<f64> {
        let tasks: usize = self.entries(site).map(|(workload, _)| workload.tasks()).sum();
        let pace = ASSUMED_LATENCY.max(site.shared().limits().write_interval);
        let measured = self.duration.div_duration_f64(pace) * self.prices.of(site)?.dearest();
        // To make a task's record and to remove it takes about four writes' worth.
        let setup = 4.0 * f64::from(self.rounds) * self.prices.of(site)?.dearest();
        Some((tasks as f64 * measured).min(self.max_cost) + tasks as f64 * setup)
    }

    /// Measures everything on `site`, and tells `starting` of each round. The subjects take turns,
    /// so that whatever else the machine does falls on all alike.
    pub async fn run(
        &self,
        site: &Site,
        starting: impl Fn(Workload, Subject),
    ) -> Result<Vec<Measurement>, Error> {
        let mut entries: Vec<_> = self.entries(site).map(|entry| (entry, Vec::new())).collect();
        let affordable = |dearest| (self.max_cost / dearest) as u64 / self.steps(site).max(1);
        let dearest = self.prices.of(site).map(|price| price.dearest());
        let allowance = dearest.filter(|dollars| *dollars > 0.0).map_or(u64::MAX, affordable);
        for _ in 0..self.rounds {
            for ((workload, subject), rounds) in &mut entries {
                starting(*workload, *subject);
                let time = self.duration / self.rounds;
                let allowance = match workload.makes_names() {
                    true => allowance.min(MOST_FOR_NEW_NAMES / u64::from(self.rounds)),
                    false => allowance,
                };
                rounds.push(workload.round(site, *subject, time, allowance).await?);
            }
        }
        let risks = site.risks().await;
        Ok(entries
            .into_iter()
            .map(|(entry, rounds)| self.sum_up(site, &risks, entry, rounds))
            .collect())
    }

    fn entries(&self, site: &Site) -> impl Iterator<Item = (Workload, Subject)> {
        self.workloads.iter().flat_map(|&workload| {
            Subject::all(site, workload).into_iter().map(move |subject| (workload, subject))
        })
    }

    fn sum_up(
        &self,
        site: &Site,
        risks: &[String],
        (name, subject): (Workload, Subject),
        rounds: Vec<Round>,
    ) -> Measurement {
        let cycles: u64 = rounds.iter().map(|round| round.waits.count()).sum();
        let requests = rounds.iter().fold(Requests::default(), |sum, round| sum + round.requests);
        let requests = subject.is_metered().then_some(requests);
        let dollars = self.prices.of(site).zip(requests).map(|(price, made)| price.dollars(made));
        let wait = |share| median(rounds.iter().map(|round| round.waits.quantile_ms(share)));
        Measurement {
            store: site.label.clone(),
            risks: risks.to_vec(),
            name,
            subject,
            per_second: median(rounds.iter().map(Round::per_second)),
            wait_p50_ms: wait(0.5),
            wait_p99_ms: wait(0.99),
            cycles,
            requests_per_cycle: requests.map(|made| made.total() as f64 / cycles as f64),
            dollars_per_million_cycles: dollars.map(|dollars| dollars * 1e6 / cycles as f64),
            rounds,
        }
    }
}

impl Measurement {
    /// The headings of [`cells`](Self::cells).
    pub const COLUMNS: [&str; 5] =
        ["cycles/s", "wait p50 ms", "wait p99 ms", "requests", "$/million"];

    /// Its store, as a table shows it.
    pub fn marked_store(&self) -> String {
        match self.risks.is_empty() {
            true => self.store.clone(),
            false => format!("{} (at risk: {})", self.store, self.risks.join(", ")),
        }
    }

    /// Its figures, as a table shows them.
    pub fn cells(&self) -> [String; 5] {
        [
            Some(self.per_second),
            Some(self.wait_p50_ms),
            Some(self.wait_p99_ms),
            self.requests_per_cycle,
            self.dollars_per_million_cycles,
        ]
        .map(|value| value.map_or("-".to_owned(), figure))
    }

    /// The waits of all rounds.
    pub fn waits(&self) -> Waits {
        let mut all = Waits::new();
        self.rounds.iter().for_each(|round| all.merge(&round.waits));
        all
    }
}

/// The least and the greatest wait that a histogram of these should span, in milliseconds.
pub fn wait_range<'a>(measurements: impl IntoIterator<Item = &'a Measurement>) -> (f64, f64) {
    let ends = measurements.into_iter().map(|measurement| {
        let waits = measurement.waits();
        (waits.quantile_ms(0.001), waits.quantile_ms(0.999))
    });
    let (least, most) = ends.fold((f64::MAX, 0.0), |(a, b), (c, d)| (c.min(a), d.max(b)));
    let from = least.max(1e-5).log10().floor();
    (10f64.powf(from), 10f64.powf(most.log10().ceil().max(from + 1.0)))
}

/// The middle value, or the mean of the middle two; not a number if there are none.
pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    match values.len() {
        0 => f64::NAN,
        count => f64::midpoint(values[(count - 1) / 2], values[count / 2]),
    }
}

/// Three significant digits, or a whole number with its thousands marked.
pub fn figure(value: f64) -> String {
    if value.abs() < 99.95 {
        let decimals = if value == 0.0 { 0.0 } else { 2.0 - value.abs().log10().floor() };
        return format!("{value:.0$}", decimals.clamp(0.0, 6.0) as usize);
    }
    let mut text = format!("{:.0}", value.abs());
    for at in (1..text.len()).rev().skip(2).step_by(3) {
        text.insert(at, ',');
    }
    if value < 0.0 { format!("-{text}") } else { text }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_keep_three_digits() {
        let values = [0.0, 0.01234, 2.0, 45.67, 100.0, 999.6, 123_456.0, 1_234_567.0, -1234.0];
        let texts =
            ["0", "0.0123", "2.00", "45.7", "100", "1,000", "123,456", "1,234,567", "-1,234"];
        assert_eq!(values.map(figure), texts);
    }

    #[test]
    fn a_median_ignores_one_wild_round() {
        assert_eq!(median([3.0, 900.0, 1.0]), 3.0);
        assert_eq!(median([4.0, 900.0, 1.0, 2.0]), 3.0);
    }
}
