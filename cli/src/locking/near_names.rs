//! The locks that a mistyped name may have meant.

use std::time::{Duration, Instant};

use leasehold::Locker;
use tokio::time::timeout_at;

/// A listing reads every record, so on a large store the search gives up.
const TIME_TO_SEARCH: Duration = Duration::from_secs(2);
/// Names that begin alike are listed first, since there are fewer of them.
const SHARED_START: usize = 3;
const MOST_TYPOS: usize = 2;
const MOST_NAMES: usize = 3;

/// The nearest first. It is a courtesy, so a store that fails or is slow just gives none.
pub(crate) async fn near_names(locks: &Locker, typed: &str) -> Vec<String> {
    let give_up = Instant::now() + TIME_TO_SEARCH;
    let start: String = typed.chars().take(SHARED_START).collect();
    for prefix in [&*start, ""] {
        let Ok(Ok(listing)) = timeout_at(give_up.into(), locks.list(prefix)).await else { break };
        let names = listing.locks.into_iter().map(|status| status.name);
        let in_time = names.take_while(|_| Instant::now() < give_up);
        let mut near: Vec<_> =
            in_time.filter_map(|name| Some((typos(typed, &name)?, name))).collect();
        near.sort();
        if !near.is_empty() {
            return near.into_iter().take(MOST_NAMES).map(|(_, name)| name).collect();
        }
    }
    Vec::new()
}

/// How many slips of the hand turn `name` into `typed`, if they are few for its length.
fn typos(typed: &str, name: &str) -> Option<usize> {
    let typos = strsim::osa_distance(&typed.to_lowercase(), &name.to_lowercase());
    (typos <= MOST_TYPOS.min(typed.chars().count() / 3)).then_some(typos)
}

#[cfg(test)]
mod tests {
    use super::typos;

    #[test]
    fn a_short_name_allows_fewer_typos() {
        assert_eq!(typos("DEPLOY", "deploy"), Some(0));
        assert_eq!(typos("delpoy ", "deploy"), Some(2));
        assert_eq!(typos("jbo", "job"), Some(1));
        assert_eq!([typos("a", "b"), typos("jab", "cub"), typos("backup", "deploy")], [None; 3]);
    }
}
