use std::cmp::Reverse;
use std::collections::BTreeSet;

use leasehold_protocol::{Backlog, ClaimId};
use proptest::prelude::*;
use proptest::sample::Index;

use crate::support::{id, seeded};

type Turn = (Reverse<i32>, usize, ClaimId);

/// Does what a driver does, until nothing more moves.
fn settle(backlog: &mut Backlog, inside: &mut BTreeSet<ClaimId>) {
    loop {
        if let Some(id) = backlog.displace() {
            assert!(inside.remove(&id) && backlog.left(&id));
        } else if let Some(id) = backlog.admit() {
            assert!(inside.insert(id));
        } else {
            return;
        }
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn the_four_best_waiters_are_the_ones_in_the_record(
        steps in prop::collection::vec((0..4, -2..3, any::<Index>()), 1..80),
    ) {
        let (mut backlog, mut inside) = (Backlog::default(), BTreeSet::new());
        let mut waiting: Vec<Turn> = Vec::new();
        for (step, (action, priority, which)) in steps.into_iter().enumerate() {
            if action > 0 || waiting.is_empty() {
                backlog.push(id(&step.to_string()), priority);
                waiting.push((Reverse(priority), step, id(&step.to_string())));
                waiting.sort();
            } else {
                let (.., gone) = waiting.remove(which.index(waiting.len()));
                if inside.remove(&gone) && priority > 0 {
                    backlog.granted(&gone);
                } else {
                    backlog.remove(&gone);
                }
            }
            settle(&mut backlog, &mut inside);
            let best: BTreeSet<_> = waiting.iter().take(4).map(|(.., id)| id.clone()).collect();
            prop_assert_eq!(&inside, &best);
        }
    }
}

#[test]
fn nobody_passes_a_displaced_claim_that_is_on_its_way_out() {
    let mut backlog = Backlog::default();
    ["a", "b", "c", "d", "e"].into_iter().for_each(|name| backlog.push(id(name), 0));
    settle(&mut backlog, &mut BTreeSet::new());
    backlog.push(id("urgent"), 1);
    assert_eq!((backlog.displace(), backlog.admit()), (Some(id("d")), Some(id("urgent"))));
    backlog.remove(&id("a"));
    assert_eq!(backlog.admit(), None);
    assert!(backlog.left(&id("d")));
    assert_eq!(backlog.admit(), Some(id("d")));
}

#[test]
fn holders_count_towards_the_limit_of_five_hundred() {
    let mut backlog = Backlog::default();
    (0..600).for_each(|number| backlog.push(id(&number.to_string()), 0));
    let granted = std::iter::from_fn(|| backlog.admit().inspect(|id| backlog.granted(id)));
    assert_eq!(granted.count(), 500);
    backlog.left(&id("0"));
    assert_eq!(backlog.admit(), Some(id("500")));
}
