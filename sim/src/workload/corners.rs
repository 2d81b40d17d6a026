//! Plays the corner cases that random calls seldom reach. Their steps say what must come of them.

use rand::SeedableRng;

use super::Choices;
use crate::scenario::Scenario;
use crate::world::Rng;

const LISTS: [&str; 11] = [
    include_str!("corners/waiting.txt"),
    include_str!("corners/holding.txt"),
    include_str!("corners/detached.txt"),
    include_str!("corners/history.txt"),
    include_str!("corners/several.txt"),
    include_str!("corners/converting.txt"),
    include_str!("corners/crowds.txt"),
    include_str!("corners/notified.txt"),
    include_str!("corners/rationed.txt"),
    include_str!("corners/forgetful.txt"),
    include_str!("corners/floor.txt"),
];

/// A list may add to the store's settings, or name a store of its own.
const STORES: [&str; 3] = [
    "store s3",
    "store s3, hints, refuses-with-record",
    "store s3, hints, addressed-hints, refuses-with-record, guarded-creates",
];

/// Each `turn` takes the next list, and then the next store. The seed picks the timing.
pub(super) fn scenario(seed: u64, turn: u64) -> Scenario {
    let (round, list) = (turn / LISTS.len() as u64, turn % LISTS.len() as u64);
    let (list, store) = (LISTS[list as usize], STORES[(round % STORES.len() as u64) as usize]);
    let latency = Choices(Rng::seed_from_u64(seed)).pick(&[1, 5, 20]);
    let text = format!("seed {seed}; {store}, latency {latency}ms, poll 1s\n{list}");
    text.parse().expect("each list is a scenario")
}
