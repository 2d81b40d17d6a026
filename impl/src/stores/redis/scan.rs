//! Listing, with SCAN on each primary in turn.

use redis::Value;

use super::Namespace;
use super::link::Target;
use crate::store::{Failure, Page, StoreError};
use crate::stores::content::is_key;

impl Namespace {
    /// A cursor is `slot:position`: a primary, and SCAN's own cursor on it.
    pub(super) async fn scan(
        &self,
        prefix: &str,
        cursor: Option<&str>,
    ) -> Result<Page, StoreError> {
        let invalid = || self.link.error(Failure::Rejected, "not a cursor of this store");
        let (slot, position) = parse_cursor(cursor.unwrap_or("0:0")).ok_or_else(invalid)?;
        let mut scan = redis::cmd("SCAN");
        let pattern = format!("{}{}*", escape_glob(&self.prefix), escape_glob(prefix));
        scan.arg(position).arg("MATCH").arg(pattern).arg("COUNT").arg(1000);
        let (position, names): (u64, Vec<Vec<u8>>) =
            self.link.query(&scan, Target::Slot(slot)).await?;

        let key = |name: &Vec<u8>| {
            let key = str::from_utf8(name).ok()?.strip_prefix(&self.prefix)?;
            is_key(key).then(|| key.to_owned())
        };
        let slot = match position {
            0 => self.primaries().await?.into_iter().find(|&next| next > slot),
            _ => Some(slot),
        };
        let next = slot.map(|slot| format!("{slot}:{position}"));
        Ok(Page { keys: names.iter().filter_map(key).collect(), next })
    }

    /// The first slot of each primary, in order.
    pub(super) async fn primaries(&self) -> Result<Vec<u16>, StoreError> {
        if !self.link.is_cluster() {
            return Ok(vec![0]);
        }
        let ranges: Vec<Vec<Value>> =
            self.link.query(redis::cmd("CLUSTER").arg("SLOTS"), Target::Slot(0)).await?;
        let mut starts = Vec::new();
        for range in &ranges {
            if let [start, _end, primary, ..] = range.as_slice() {
                starts.push((self.link.parse::<u16>(start.clone())?, primary));
            }
        }
        starts.sort_by_key(|(slot, _)| *slot);
        let mut seen = Vec::new();
        starts.retain(|(_, primary)| {
            let is_new = !seen.contains(primary);
            seen.extend(is_new.then_some(*primary));
            is_new
        });
        Ok(starts.into_iter().map(|(slot, _)| slot).collect())
    }
}

fn parse_cursor(cursor: &str) -> Option<(u16, u64)> {
    let (slot, position) = cursor.split_once(':')?;
    Some((slot.parse().ok()?, position.parse().ok()?))
}

fn escape_glob(text: &str) -> String {
    text.chars().flat_map(|c| r"*?[]\".contains(c).then_some('\\').into_iter().chain([c])).collect()
}
