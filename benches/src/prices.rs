//! What stores charge for requests.

use std::num::NonZeroUsize;

use serde::Deserialize;

use crate::{Error, Requests, Site};

/// `cost` runs a simulation for each.
const MOST_STORES: usize = 100;

/// A price list. The default is that of `prices.json`.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Prices {
    /// Where the prices come from.
    #[serde(default)]
    pub note: String,
    /// The priced stores.
    pub stores: Vec<Price>,
}

/// One store's prices, in dollars per million requests.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    /// For people.
    pub name: String,
    /// That of the store's URLs.
    pub scheme: String,
    /// It applies only to the buckets whose names end so.
    #[serde(default)]
    bucket_suffix: String,
    read: f64,
    write: f64,
    #[serde(default)]
    list: f64,
    #[serde(default)]
    delete: f64,
    /// A write counts once for each so many bytes of its record, or part of them.
    write_unit: Option<NonZeroUsize>,
    /// The same for a read.
    read_unit: Option<NonZeroUsize>,
}

impl Prices {
    /// Reads a price list of the form of `prices.json`.
    pub fn parse(json: &str) -> Result<Self, Error> {
        let mut prices: Self = serde_json::from_str(json.trim_start_matches('\u{feff}'))
            .map_err(|error| Error::Invalid(error.to_string()))?;
        if prices.stores.is_empty() {
            return Err(Error::Invalid("it lists no store".into()));
        }
        if prices.stores.len() > MOST_STORES {
            return Err(Error::Invalid(format!("it lists more than {MOST_STORES} stores")));
        }
        for price in &mut prices.stores {
            price.scheme = price.scheme.trim().trim_end_matches("://").to_ascii_lowercase();
            if price.rates().iter().any(|rate| !(0.0..=1e9).contains(rate)) {
                let name = &price.name;
                return Err(Error::Invalid(format!("the prices of {name} must be from 0 to 1e9")));
            }
        }
        Ok(prices)
    }

    /// The prices that apply to `site`, going by its URL.
    pub fn of(&self, site: &Site) -> Option<&Price> {
        let place = site.place();
        let bucket = place.split('/').nth(2).unwrap_or_default();
        let matching = self.stores.iter().filter(|price| {
            price.scheme == site.scheme() && bucket.ends_with(&price.bucket_suffix)
        });
        matching.min_by_key(|price| std::cmp::Reverse(price.bucket_suffix.len()))
    }
}

impl Default for Prices {
    fn default() -> Self {
        Self::parse(include_str!("prices.json")).expect("the built-in prices are valid")
    }
}

impl Price {
    /// What these requests cost. Refused ones are billed like any other.
    pub fn dollars(&self, Requests { reads, writes, deletes, lists }: Requests) -> f64 {
        let counts = [reads, writes, lists, deletes];
        counts.iter().zip(self.rates()).map(|(count, rate)| *count as f64 * rate).sum::<f64>() / 1e6
    }

    /// The prices for records of these sizes, where a larger one costs more.
    pub(crate) fn for_sizes(&self, sizes: &[usize]) -> Self {
        let units = |unit: Option<NonZeroUsize>| {
            let each = sizes.iter().map(|size| unit.map_or(1, |unit| size.div_ceil(unit.get())));
            (each.sum::<usize>() as f64 / sizes.len() as f64).max(1.0)
        };
        let (read, write) =
            (self.read * units(self.read_unit), self.write * units(self.write_unit));
        Self { read, write, ..self.clone() }
    }

    /// The most that one request costs.
    pub fn dearest(&self) -> f64 {
        self.rates().into_iter().fold(0.0, f64::max) / 1e6
    }

    fn rates(&self) -> [f64; 4] {
        [self.read, self.write, self.list, self.delete]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bills_each_kind_of_request_at_its_own_price() {
        let requests =
            Requests { reads: 10_000_000, writes: 1_000_000, deletes: 7, lists: 200_000 };
        assert_eq!(Prices::default().stores[0].dollars(requests), 4.0 + 5.0 + 1.0);
    }

    #[test]
    fn a_larger_record_costs_more_only_where_units_are_billed() {
        let requests = Requests { reads: 1_000_000, writes: 1_000_000, ..Requests::default() };
        let bill = |store: usize| {
            Prices::default().stores[store].for_sizes(&[1024, 4097]).dollars(requests)
        };
        assert_eq!([bill(0), bill(3)], [0.4 + 5.0, 0.125 * 1.5 + 0.625 * 3.0]);
    }

    #[test]
    fn refuses_a_list_that_would_give_a_wrong_bill() {
        for (store, cause) in [
            ("", "no store"),
            (r#"{"name":"a","scheme":"s3","read":1}"#, "missing field `write`"),
            (r#"{"name":"a","scheme":"s3","read":1,"write":1,"lists":1}"#, "unknown field"),
            (r#"{"name":"a","scheme":"s3","read":-1,"write":1}"#, "from 0"),
        ] {
            let error = Prices::parse(&format!(r#"{{"stores":[{store}]}}"#)).unwrap_err();
            assert!(error.to_string().contains(cause), "{error}");
        }
    }
}
