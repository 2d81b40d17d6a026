//! Whatever clients do, each record that they write reads back the same and keeps its shape.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use leasehold_protocol::{Claim, Intent, Label, Mode, Name, Record, ReleaseReason, Request, Terms};
use proptest::prelude::*;
use proptest::sample::select;

use crate::support::{Client, LEASE, Register, id, secs, seeded};

#[derive(Clone, Debug)]
enum Action {
    Enter(Arc<Terms>, Intent),
    /// Of the claim that this step entered, if it was this client's.
    Leave(usize, ReleaseReason),
    Pass(Duration),
}

fn any_terms() -> impl Strategy<Value = Arc<Terms>> {
    let permits = (1..3u32, 2..5u32).prop_map(|(count, limit)| Mode::Permits { count, limit });
    let mode = prop_oneof![Just(Mode::Exclusive), Just(Mode::Shared), permits];
    let label = ("(?s).{0,6}", prop::option::of("(?s).{0,6}")).prop_map(|(owner, tag)| {
        Some(Arc::new(Label { owner: owner.into(), tag: tag.map(Into::into), ..Label::default() }))
    });
    let holds = (prop::option::of(Just(secs(1))), (0..2u64).prop_map(|on| secs(20 * on)));
    (mode, -1..2, any::<bool>(), holds, label).prop_map(
        |(mode, priority, preempt, (max_skew, hold_at_least), label)| {
            let rest = Terms::exclusive(LEASE);
            Arc::new(Terms { mode, priority, preempt, max_skew, hold_at_least, label, ..rest })
        },
    )
}

fn any_action() -> impl Strategy<Value = Action> {
    let intent = select(vec![Intent::Wait, Intent::Wait, Intent::Try, Intent::Once]);
    let reason = select(vec![
        ReleaseReason::Release,
        ReleaseReason::Withdraw,
        ReleaseReason::Abandon,
        ReleaseReason::Detach(secs(60)),
    ]);
    prop_oneof![
        2 => (any_terms(), intent).prop_map(|(terms, intent)| Action::Enter(terms, intent)),
        3 => (0..20usize, reason).prop_map(|(step, reason)| Action::Leave(step, reason)),
        1 => (1..20u64).prop_map(|time| Action::Pass(secs(time))),
    ]
}

fn check_shape(record: &Record) {
    let name = Name::new("lock").unwrap();
    assert_eq!(Record::decode(&record.encode(&name, 1)), Ok((name, record.clone())));
    assert!(record.waiters().map(Claim::rank).is_sorted_by(|ahead, behind| ahead >= behind));
    if let Some(next) = record.waiters().next().filter(|_| record.checked) {
        let modes = record.holders().chain([next]).map(|claim| claim.mode);
        assert!(!Mode::can_share(modes), "a waiter that fits was not granted: {record:#?}");
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn every_write_keeps_the_record_sound(
        steps in prop::collection::vec((0..3usize, any_action()), 1..60),
    ) {
        let mut store = Register::default();
        let mut clients = [1, 2, 3].map(|writer| Client::new(writer, Duration::ZERO));
        let mut granted = BTreeMap::new();
        for (step, (who, action)) in steps.into_iter().enumerate() {
            match action {
                Action::Enter(terms, intent) => clients[who].core.enter(id(&step.to_string()), terms, intent),
                Action::Leave(step, reason) => clients[who].core.leave(&id(&step.to_string()), reason),
                Action::Pass(time) => clients.iter_mut().for_each(|client| client.pass(time)),
            }
            let before = store.record().unwrap_or_default().token;
            for request in clients[who].settle(&mut store) {
                if let Request::Write(record) = request {
                    check_shape(&record);
                }
            }
            for holder in store.record().unwrap_or_default().holders() {
                match granted.insert(holder.token, holder.id.clone()) {
                    Some(earlier) => prop_assert_eq!(&earlier, &holder.id),
                    None => prop_assert!(holder.token > Some(before)),
                }
            }
        }
    }
}
