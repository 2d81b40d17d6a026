//! What format 1 has gained since the first release: `golden-side` has a sample of each, and never changes.

use std::path::Path;

use leasehold_protocol::{Ending, History, Name, Record, Unreadable, Value};

use crate::support::json;

const WRITE_ID: u64 = 0x0123_4567_89ab_cdef;

fn body(key: &str) -> Vec<u8> {
    std::fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/golden-side").join(key))
        .unwrap()
}

fn deploy() -> Name {
    Name::new("deploy").unwrap()
}

#[test]
fn a_record_with_notices_and_upgrades_is_written_back_whole() {
    let stored = body(&deploy().key());
    let record = Record::decode_for(&deploy(), &stored).unwrap();
    assert_eq!(json(&record.encode(&deploy(), WRITE_ID)), json(&stored));
    let [holder, waiter] = &record.claims[..] else { panic!("{record:?}") };
    assert!(holder.upgrading && holder.first_token() < holder.token);
    assert!(holder.label.as_ref().unwrap().history && waiter.label.as_ref().unwrap().detaches);
    assert_eq!(record.notice_for(waiter).unwrap().reason.as_deref(), Some("unwanted"));
    assert_eq!((record.notice_for(holder), &record.unknown), (None, &None));
}

#[test]
fn a_value_is_written_back_whole() {
    let stored = body(&Value::key(&deploy()));
    let value = Value::decode(&deploy(), Some(&stored)).unwrap();
    assert_eq!(value.bytes.as_deref(), Some(&b"offset 1200\xff"[..]));
    assert_eq!(json(&value.encode(&deploy(), WRITE_ID)), json(&stored));
}

#[test]
fn a_history_is_written_back_whole_or_less_its_oldest_holds() {
    let stored = body(&History::key(&deploy()));
    let history = History::decode(&deploy(), Some(&stored)).unwrap();
    assert_eq!(
        Vec::from_iter(history.holds.iter().map(|it| it.outcome)),
        [Some(Ending::Revoked), Some(Ending::Released)]
    );
    let whole = history.clone().encode(&deploy(), WRITE_ID, usize::MAX);
    assert_eq!(json(&whole), json(&stored));
    let cut = History::decode(
        &deploy(),
        Some(&history.clone().encode(&deploy(), WRITE_ID, whole.len() - 1)),
    )
    .unwrap();
    assert_eq!((&cut.holds[..], cut.periods), (&history.holds[..1], history.periods));
}

#[test]
fn what_cannot_be_understood_is_never_taken_for_nothing() {
    let other = Name::new("other").unwrap();
    assert_eq!(
        Value::decode(&other, Some(&body(&Value::key(&deploy())))),
        Err(Unreadable::another_locks())
    );
    assert_eq!(History::decode(&other, Some(br#"{"format": 3}"#)), Err(Unreadable::NewerFormat(3)));
    assert!(History::decode(&deploy(), Some(&body(&Value::key(&deploy())))).is_err());
}
