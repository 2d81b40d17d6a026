//! The checker can fail, and its excuses are narrow. `planted/` has the driver's bugs that it catches.

use std::time::Duration;

use leasehold::Mode;
use leasehold_sim::Property::{self, Exclusion, Fencing, NoLostUpdate, Order};
use leasehold_sim::history::{Event, Grant, History};
use serde_json::json;

use crate::{properties, violated};

/// Each record is a list of claims, with their ids, priorities and tokens.
fn judge_records(records: &[&[(&str, i32, Option<u64>)]]) -> Vec<Property> {
    let mut history = History::default();
    history.has_every_write = true;
    for (second, claims) in (0..).zip(records) {
        let claims = claims.iter().map(|(id, priority, token)| {
            json!({
                "id": id, "owner": id, "priority": priority, "token": token,
                "lease_ms": 30_000, "renew_every_ms": 10_000, "writer": 1, "beat": 1,
            })
        });
        let body = json!({"name": "x", "claims": claims.collect::<Vec<_>>()}).to_string();
        let (at, body) = (Duration::from_secs(second), Some(body.into()));
        history.push(at, None, Event::Stored { key: "lock-x".into(), body, sent: at });
    }
    properties(&history)
}

#[test]
fn guards_conflict_by_their_modes() {
    let permits = |count, limit| Mode::Permits { count, limit };
    for (modes, conflict) in [
        (vec![Mode::Shared; 3], false),
        (vec![Mode::Shared, Mode::Exclusive], true),
        (vec![Mode::Shared, permits(1, 5)], true),
        (vec![permits(1, 3), permits(2, 3)], false),
        (vec![permits(1, 2), permits(1, 3), permits(1, 3)], true),
    ] {
        let mut history = History::default();
        for (token, mode) in (1..).zip(&modes) {
            let mut grant = Grant::new(token, "x", token, Duration::from_secs(9));
            grant.mode = *mode;
            history.push(Duration::ZERO, None, Event::Granted(Box::new(grant)));
        }
        assert_eq!(properties(&history) == [Exclusion], conflict, "{modes:?}");
    }
}

#[test]
fn records_are_judged_for_fencing_and_order() {
    let (a, b) = (("a", 0, Some(5)), ("b", 0, None));
    assert_eq!(judge_records(&[&[a, b], &[("b", 0, Some(6))]]), []);
    assert_eq!(judge_records(&[&[a], &[], &[("b", 0, Some(5))]]), [Fencing]);
    assert_eq!(judge_records(&[&[a, b], &[("c", 0, Some(6)), b]]), [Order]);
    assert_eq!(judge_records(&[&[a, b], &[("c", 1, Some(6)), b]]), []);
    assert_eq!(judge_records(&[&[a, b], &[("b", 0, Some(6)), ("c", 1, None)]]), [Order]);
    assert_eq!(judge_records(&[&[a, b], &[a]]), [Order]);
}

#[test]
fn a_break_excuses_only_the_holder_that_it_removed() {
    let broken = "store s3, max-skew 1s; A acquires; B breaks; B acquires for 20s";
    assert_eq!(violated(broken), []);
    assert_eq!(violated(&format!("{broken}; C's clock jumps; C acquires"))[0], Exclusion);
}

#[test]
fn only_the_token_saves_a_paused_holders_update() {
    let race = |how| format!("A acquires for 2s, {how}, pauses 40s; B acquires for 1s, {how}");
    assert_eq!(violated(&race("updating")), []);
    assert_eq!(violated(&race("unfenced")), [NoLostUpdate]);
}

#[test]
fn a_run_in_which_nobody_can_get_the_lock_is_not_clean() {
    assert_eq!(violated("latency 1min; A acquires for 1s"), [Property::Progress]);
}
