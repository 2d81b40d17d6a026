//! Two conflicting guards are never valid at one instant. Only a break or a repair is an excuse:
//! clocks beyond their declared bounds are reported like anything else.

use std::time::Duration;

use leasehold::Mode;

use super::facts::{Facts, Guard};
use super::{Property, Violation};

pub(super) fn check(facts: &Facts<'_>) -> Vec<Violation> {
    let mut stretches = Vec::new();
    for guard in facts.guards.values() {
        let broken = facts.broken_at(guard.grant).unwrap_or(Duration::MAX);
        let valid = guard.valid.iter().map(|valid| (valid.start..valid.end.min(broken), guard));
        stretches.extend(valid.filter(|(valid, _)| !valid.is_empty()));
    }
    stretches.sort_by_key(|(valid, guard)| (&guard.grant.name, valid.start));

    let mut found = Vec::new();
    let mut open: Vec<(Duration, &Guard<'_>)> = Vec::new();
    for (valid, guard) in stretches {
        let grant = guard.grant;
        open.retain(|(end, other)| *end > valid.start && other.grant.name == grant.name);
        // All who know a detached lease's id are one holder.
        let same_holder = |other: &Guard<'_>| {
            other.grant.token == grant.token && (other.grant.detached || grant.detached)
        };
        let mut holders: Vec<_> =
            open.iter().map(|(_, other)| *other).filter(|other| !same_holder(other)).collect();
        holders.sort_by_key(|other| other.grant.token);
        holders.dedup_by_key(|other| other.grant.token);
        holders.push(guard);
        if conflict(holders.iter().map(|holder| holder.grant.mode)) {
            let who: Vec<_> = holders.iter().map(|holder| facts.name_of(holder.client)).collect();
            let detail = format!("{} hold {:?} at once", who.join(" and "), grant.name);
            found.push(Property::Exclusion.violated(valid.start, detail));
        }
        open.push((valid.end, guard));
    }
    found
}

/// Whether holders of these modes cannot all have a lock at once.
pub(super) fn conflict(modes: impl IntoIterator<Item = Mode>) -> bool {
    let mut all = 0;
    let (mut sharing, mut permits, mut taken, mut least) = (0, 0, 0, u64::MAX);
    for mode in modes {
        all += 1;
        match mode {
            Mode::Shared => sharing += 1,
            Mode::Permits { count, limit } => {
                permits += 1;
                taken += u64::from(count);
                least = least.min(limit.into());
            }
            _ => {}
        }
    }

    all > 1 && sharing != all && (permits != all || taken > least)
}
