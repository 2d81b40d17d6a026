//! Each format is a promise. The files in `golden*/` are namespaces as a store holds them, and never change.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use leasehold_protocol::{
    Claim, Epoch, FLOOR_KEY, Floor, Heartbeat, Hold, Knock, Label, Mode, Name, Record, Recovery,
    Reservation, Tenure, Token, Writer,
};
use serde_json::Value;

use crate::support::{id, json, secs, wall};

pub(crate) const EVERY_FIELD: &str = "Reports/2026 Q1 é";
const WRITE_ID: u64 = 0x0123_4567_89ab_cdef;
const FIRST_TOKEN: u64 = 1_767_225_600_000_001;

fn directory() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/golden")
}

fn body(key: &str) -> Vec<u8> {
    std::fs::read(directory().join(key)).unwrap_or_else(|error| panic!("{key}: {error}"))
}

pub(crate) fn golden(name: &str) -> Value {
    json(&body(&Name::new(name).unwrap().key()))
}

pub(crate) fn golden_floor() -> Value {
    json(&body(FLOOR_KEY))
}

fn open(name: &str) -> Record {
    Record::decode(&body(&Name::new(name).unwrap().key())).unwrap().1
}

#[test]
fn every_record_is_at_its_names_key_and_is_written_back_whole() {
    let files = std::fs::read_dir(directory()).unwrap();
    let mut keys: Vec<_> =
        files.map(|file| file.unwrap().file_name().into_string().unwrap()).collect();
    keys.retain(|key| key != FLOOR_KEY);
    assert_eq!(keys.len(), 5);
    for key in keys {
        let (name, record) = Record::decode(&body(&key)).unwrap();
        assert_eq!(name.key(), key);
        assert_eq!(json(&record.encode(&name, WRITE_ID)), json(&body(&key)));
        // A field that had been renamed would survive too, but as an unknown one.
        assert_eq!(record.unknown, None);
        assert!(record.claims.iter().all(|claim| claim.label.as_ref().unwrap().unknown.is_empty()));
    }
}

#[test]
fn the_floor_opens_and_is_written_back_whole() {
    let mut expected = Floor::new(true);
    expected.token = Token::try_from(FIRST_TOKEN + 8).unwrap();
    assert_eq!(Floor::decode(&body(FLOOR_KEY)).unwrap(), expected);
    assert_eq!(json(&expected.encode(WRITE_ID)), golden_floor());
}

#[test]
fn every_field_of_a_claim_has_its_meaning() {
    let record = open(EVERY_FIELD);
    let label = Label {
        owner: "billing".into(),
        host: "worker-1".into(),
        pid: 4001,
        tag: Some("run \"42\"\n".into()),
        password: golden(EVERY_FIELD)["claims"][0]["password"].as_str().map(Into::into),
        ..Label::default()
    };
    let detached = Claim {
        round_trip: Duration::ZERO,
        id: id("nightly-build"),
        mode: Mode::Shared,
        priority: 0,
        takeover: false,
        lease: secs(3600),
        renew_every: secs(10),
        heartbeat: Heartbeat { writer: Writer::from_random(7_205_759_403_792_794), count: 2 },
        stamp: wall(Duration::from_millis(11_250)),
        since: wall(secs(1)),
        max_skew: Some(secs(1)),
        tenure: Tenure::Detached,
        revoked: false,
        token: Token::try_from(FIRST_TOKEN).ok(),
        upgrading: false,
        upgraded_from: None,
        after_unclean: true,
        label: Some(Arc::new(label)),
    };
    let [first, lingering, revoked, takeover, holding, _] = &record.claims[..] else { panic!() };
    assert_eq!(*first, detached);
    assert_eq!(lingering.tenure, Tenure::Lingering);
    assert_eq!((revoked.revoked, revoked.priority, revoked.tenure), (true, -1, Tenure::Attached));
    assert_eq!(takeover.rank(), (true, 0));
    let held = Hold { name: Name::new("ledger").unwrap(), id: id("5b1f0c9e77a2d4c3e8f6aa") };
    assert_eq!(holding.label.as_ref().unwrap().holding, [held]);
}

#[test]
fn every_field_of_a_record_has_its_meaning() {
    let record = open(EVERY_FIELD);
    assert_eq!((record.token.get(), record.updated), (FIRST_TOKEN + 2, wall(secs(20))));
    assert_eq!((record.checked, record.unclean), (true, true));
    assert_eq!(record.evicted, [id("weekly-build")]);
    assert!(!open("floor.json").checked);
    let free = open(&format!("jobs/{}", "0123456789".repeat(7)));
    assert_eq!((free.claims.len(), free.unclean, free.token.get()), (0, false, FIRST_TOKEN + 8));
}

#[test]
fn format_2_has_an_epoch_and_may_have_a_holder_that_was_put_back() {
    let stored = |key: &str| body(&format!("../golden-2/{key}"));
    let recovery = Recovery { max_lease: secs(30), min_replicas: 1 };
    let (name, epoch) =
        (Name::new("deploy").unwrap(), Epoch { id: 0x1759_9600_2e0a_634e, recovery });
    let record = Record::decode_for(&name, &stored(&name.key())).unwrap();
    assert_eq!((record.epoch, record.checked, record.holders().count()), (Some(epoch), false, 1));
    assert_eq!(json(&record.encode(&name, WRITE_ID)), json(&stored(&name.key())));

    let floor = Floor::decode(&stored(FLOOR_KEY)).unwrap();
    assert_eq!(floor.epoch, Some(epoch));
    assert_eq!(json(&floor.encode(WRITE_ID)), json(&stored(FLOOR_KEY)));
}

#[test]
fn the_fields_and_the_key_for_contention_have_their_meaning() {
    let stored = |key: &str| body(&format!("../golden-contended/{key}"));
    let name = Name::new("deploy").unwrap();
    let (key, knock_key) = (name.key(), Knock::key(&name.key()));
    let record = Record::decode_for(&name, &stored(&key)).unwrap();
    let writer = Writer::from_random(4_503_599_627_370_497);
    let reservation = Reservation { writer, time: Duration::from_millis(450) };
    assert_eq!(record.reservation, Some(reservation));
    assert_eq!(record.claims[0].round_trip, Duration::from_millis(412));
    assert_eq!(json(&record.encode(&name, WRITE_ID)), json(&stored(&key)));

    let knock = Knock { name, reservation };
    assert_eq!(json(&Knock::encode(Some(&knock), WRITE_ID)), json(&stored(&knock_key)));
    assert_eq!(Knock::decode(&stored(&knock_key)), Some(knock));
}

#[test]
fn each_mode_holds_and_waits() {
    let modes = |name| {
        let (record, mode) = (open(name), |claim: &Claim| claim.mode);
        (record.holders().map(mode).collect(), record.waiters().map(mode).collect())
    };
    let permits = |count, limit| Mode::Permits { count, limit };
    assert_eq!(modes("deploy"), (vec![Mode::Exclusive], vec![Mode::Exclusive]));
    assert_eq!(modes("gpu-pool"), (vec![permits(1, 4), permits(2, 3)], vec![permits(1, 4)]));
    assert_eq!(
        modes(EVERY_FIELD),
        (vec![Mode::Shared; 3], vec![Mode::Exclusive, permits(2, 5), Mode::Shared])
    );
}
