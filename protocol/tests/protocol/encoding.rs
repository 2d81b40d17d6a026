//! What cannot be understood is never free, and what is not understood is never lost.

use std::path::Path;
use std::time::Duration;

use leasehold_protocol::{
    AdminOp, Core, Floor, History, Intent, Knock, MAX_RECORD_BYTES, Name, Raise, RaiseStep, Record,
    ReleaseReason, Token, Unreadable, Value as LockValue, Writer,
};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde_json::{Value, json};

use crate::golden::{EVERY_FIELD, golden, golden_floor};
use crate::support::{Client, Register, id, json, secs, seeded, wall};

const MAX_EXACT: u64 = (1 << 53) - 1;
const NUMBERS: [&str; 5] = ["lease_ms", "renew_every_ms", "max_skew_ms", "writer", "beat"];

fn decode(json: &Value) -> Result<Record, Unreadable> {
    Record::decode(json.to_string().as_bytes()).map(|(_, record)| record)
}

fn with(mut record: Value, pointer: &str, value: Value) -> Value {
    *record.pointer_mut(pointer).unwrap() = value;
    record
}

fn any_json() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        "(?s).{0,8}".prop_map(Value::from),
    ];
    leaf.prop_recursive(3, 12, 3, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            prop::collection::vec((".{0,4}", inner), 0..3).prop_map(Value::from_iter),
        ]
    })
}

fn every_golden_body() -> Vec<Vec<u8>> {
    let entries = |folder: &Path| folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let folders = entries(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests"));
    let folders =
        folders.filter(|it| it.file_name().unwrap().to_string_lossy().starts_with("golden"));
    let mut bodies: Vec<_> =
        folders.flat_map(|it| entries(&it)).map(|it| std::fs::read(it).unwrap()).collect();
    bodies.sort();
    bodies
}

/// Of `json` and of everything in it.
fn pointers(json: &Value, own: String) -> Vec<String> {
    let items =
        json.as_array().into_iter().flatten().enumerate().map(|(at, it)| (at.to_string(), it));
    let fields = json.as_object().into_iter().flatten();
    let fields = fields.map(|(key, it)| (key.replace('~', "~0").replace('/', "~1"), it));
    let inner = items.chain(fields).flat_map(|(key, it)| pointers(it, format!("{own}/{key}")));
    inner.chain([own.clone()]).collect()
}

fn errands() -> [AdminOp; 6] {
    let detached = id("nightly-build");
    [
        AdminOp::Renew {
            id: detached.clone(),
            lease: None,
            max_drift: Default::default(),
            label: None,
        },
        AdminOp::Release(detached),
        AdminOp::Revoke(None),
        AdminOp::Break(None),
        AdminOp::AwaitFree,
        AdminOp::Sweep,
    ]
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn arbitrary_bytes_are_unreadable_and_can_be_repaired(body in any::<Vec<u8>>()) {
        prop_assert!(Record::decode(&body).is_err() && Floor::decode(&body).is_err());
        let mut store = Register::default();
        store.set(&Record::repaired(&body, wall(secs(0))));
        prop_assert!(store.record().is_some_and(|record| record.unclean && !record.checked));
    }

    #[test]
    fn arbitrary_json_is_unreadable(json in any_json()) {
        prop_assert!(decode(&json).is_err());
    }

    #[test]
    fn a_mutated_record_is_never_taken_for_free(
        splices in prop::collection::vec((any::<Index>(), 0..40usize, prop::collection::vec(any::<u8>(), 0..3)), 1..4),
    ) {
        let mut body = golden("deploy").to_string().into_bytes();
        for (at, length, bytes) in splices {
            let start = at.index(body.len());
            body.splice(start..body.len().min(start + length), bytes);
        }
        if let Ok((_, record)) = Record::decode(&body) {
            prop_assert!(!record.claims.is_empty());
        }
    }

    #[test]
    fn whatever_can_be_read_can_be_written_back(
        body in select(every_golden_body()),
        changes in prop::collection::vec((any::<Index>(), any_json()), 0..3),
    ) {
        let mut changed = json(&body);
        for (at, value) in changes {
            let pointers = pointers(&changed, String::new());
            changed = with(changed, at.get::<String>(&pointers), value);
        }
        let (body, deploy) = (changed.to_string().into_bytes(), Name::new("deploy").unwrap());
        if let Ok((name, record)) = Record::decode(&body) {
            prop_assert_eq!(Record::decode(&record.encode(&name, 1)), Ok((name, record)));
        }
        if let Ok(floor) = Floor::decode(&body) {
            prop_assert_eq!(Floor::decode(&floor.encode(1)), Ok(floor));
        }
        if let Some(knock) = Knock::decode(&body) {
            prop_assert_eq!(Knock::decode(&Knock::encode(Some(&knock), 1)), Some(knock));
        }
        if let Ok(value) = LockValue::decode(&deploy, Some(&body)) {
            prop_assert_eq!(LockValue::decode(&deploy, Some(&value.encode(&deploy, 1))), Ok(value));
        }
        if let Ok(history) = History::decode(&deploy, Some(&body)) {
            let written = history.clone().encode(&deploy, 1, usize::MAX);
            prop_assert_eq!(History::decode(&deploy, Some(&written)), Ok(history));
        }
    }

    #[test]
    fn unknown_fields_survive_a_claim_that_comes_and_goes(key in "x.{0,8}", value in any_json()) {
        let mut before = golden(EVERY_FIELD);
        before[&key] = value.clone();
        for claim in before["claims"].as_array_mut().unwrap() {
            claim[&key] = value.clone();
        }
        let (mut store, mut client) = (Register::holding(&before), Client::new(1, Duration::ZERO));
        client.enter("visitor", Intent::Wait);
        client.settle(&mut store);
        prop_assert!(store.record().unwrap().claim(&id("visitor")).is_some());
        client.core.leave(&id("visitor"), ReleaseReason::Withdraw);
        client.settle(&mut store);
        let after = json(&store.body.unwrap());
        prop_assert_eq!((&after[&key], &after["claims"]), (&value, &before["claims"]));
    }

    #[test]
    fn unknown_fields_survive_a_raise_of_the_floor(key in "x.{0,8}", value in any_json()) {
        let mut before = golden_floor();
        before[&key] = value.clone();
        let mut raise = Raise::to(Token::try_from(MAX_EXACT).unwrap());
        raise.stored(Floor::decode(before.to_string().as_bytes()).unwrap());
        let RaiseStep::Write(floor) = raise.step() else { panic!("the floor is too low") };
        prop_assert_eq!(&json(&floor.encode(1))[&key], &value);
    }

    #[test]
    fn extreme_values_never_panic_or_spin(
        numbers in prop::collection::vec((0..6usize, select(&NUMBERS[..]), select(&[0, 1, MAX_EXACT][..])), 1..12),
        stamps in prop::collection::vec(select(&["1970-01-01T00:00:00Z", "9999-12-31T23:59:59.999999999Z"][..]), 0..6),
        token in select(&[MAX_EXACT - 1, MAX_EXACT, 1 << 52][..]),
        write_interval in select(vec![Duration::ZERO, secs(1)]),
    ) {
        let mut record = with(golden(EVERY_FIELD), "/token", token.into());
        record["claims"][4]["mode"] = json!({"permits": {"count": u32::MAX, "limit": u32::MAX}});
        for (claim, field, number) in numbers {
            record["claims"][claim][field] = number.into();
        }
        for (claim, stamp) in stamps.into_iter().enumerate() {
            record["claims"][claim]["stamp"] = stamp.into();
        }
        let claimants = [Intent::Wait, Intent::Try, Intent::Once, Intent::Resume].map(|intent| {
            let mut client = Client::new(2, write_interval);
            client.enter(if intent == Intent::Resume { "nightly-build" } else { "new" }, intent);
            client
        });
        let errands = errands().map(|operation| {
            Client::of(Core::for_admin(operation, Writer::from_random(2), wall(secs(0))), write_interval)
        });
        for mut client in claimants.into_iter().chain(errands) {
            let mut store = Register::holding(&record);
            for pause in [0, 1, 31, 4000, 1 << 40] {
                client.pass(secs(pause));
                client.settle(&mut store);
            }
            prop_assert!(json(&store.body.unwrap())["token"].as_u64() >= Some(token));
        }
    }
}

#[test]
fn every_truncation_is_damage() {
    let body = golden(EVERY_FIELD).to_string().into_bytes();
    for length in 0..body.len() {
        assert!(matches!(Record::decode(&body[..length]), Err(Unreadable::Damaged(_))));
    }
}

#[test]
fn every_required_field_is_required() {
    let record = golden("deploy");
    for pointer in ["", "/claims/1"] {
        for field in record.pointer(pointer).unwrap().as_object().unwrap().keys() {
            let mut short = record.clone();
            short.pointer_mut(pointer).unwrap().as_object_mut().unwrap().remove(field);
            assert!(matches!(decode(&short), Err(Unreadable::Damaged(_))), "{field}");
        }
    }
}

#[test]
fn a_value_out_of_range_or_a_contradiction_is_damage() {
    let record = golden(EVERY_FIELD);
    let numbers = NUMBERS.map(|field| (format!("/claims/0/{field}"), json!(MAX_EXACT + 1)));
    let others = [
        ("/format", json!(0)),
        ("/name", json!("")),
        ("/token", json!(MAX_EXACT + 1)),
        ("/token", json!(5)),
        ("/checked", json!(false)),
        ("/claims/0/lease_ms", json!(-1)),
        ("/claims/0/stamp", json!("2026-01-01T01:00:00+01:00")),
        ("/claims/0/tenure", json!("eternal")),
        ("/claims/0/token", Value::Null),
        ("/claims/1/id", json!("nightly-build")),
        ("/claims/1/mode", json!("exclusive")),
        ("/claims/5/mode", json!("upgradable")),
        ("/claims/4/mode/permits", json!({"count": 1, "limit": 2, "weight": 3})),
        ("/claims/4/holding/0", json!({"name": "a", "id": "b", "store": "c"})),
    ];
    for (pointer, value) in
        others.map(|(at, value)| (at.to_owned(), value)).into_iter().chain(numbers)
    {
        let result = decode(&with(record.clone(), &pointer, value));
        assert!(matches!(result, Err(Unreadable::Damaged(_))), "{pointer}: {result:?}");
    }
}

#[test]
fn a_free_lock_with_no_token_left_is_damage_and_not_a_wait_for_ever() {
    let free = with(golden("deploy"), "/claims", json!([]));
    assert!(decode(&with(free.clone(), "/token", json!(MAX_EXACT - 1))).is_ok());
    assert!(matches!(decode(&with(free, "/token", json!(MAX_EXACT))), Err(Unreadable::Damaged(_))));
}

#[test]
fn a_newer_format_is_told_from_damage_whatever_else_it_holds() {
    for newer in [with(golden("deploy"), "/format", json!(3)), json!({"format": 3, "claims": 7})] {
        assert_eq!(decode(&newer), Err(Unreadable::NewerFormat(3)));
        assert_eq!(Floor::decode(newer.to_string().as_bytes()), Err(Unreadable::NewerFormat(3)));
    }
    let without_epoch = with(golden("deploy"), "/format", json!(2));
    assert!(matches!(decode(&without_epoch), Err(Unreadable::Damaged(_))));
}

#[test]
fn size_and_depth_are_bounded() {
    let mut body = golden("deploy").to_string().into_bytes();
    body.resize(MAX_RECORD_BYTES, b' ');
    assert!(Record::decode(&body).is_ok());
    body.push(b' ');
    assert!(Record::decode(&body).is_err());
    assert!(Record::decode(format!(r#"{{"x":{}"#, "[".repeat(1 << 20)).as_bytes()).is_err());
}

#[test]
fn a_repair_keeps_the_highest_token_that_can_be_made_out() {
    let damaged = br#"{"token": 70, "claims":[{"token":71},{"token":99999999999999999999"#;
    assert_eq!(Record::repaired(damaged, wall(secs(0))).token.get(), 71);
}
