//! Whatever a store holds is an error, or else is read as something that can be written back.

#![no_main]

use leasehold_protocol::{Floor, History, Knock, Name, Record, Value, WallTime};

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    let deploy = Name::new("deploy").unwrap();
    match Record::decode(body) {
        Ok((name, record)) => assert_eq!(Record::decode(&record.encode(&name, 1)), Ok((name, record))),
        Err(_) => {
            let repaired = Record::repaired(body, WallTime::default());
            assert_eq!(Record::decode_for(&deploy, &repaired.encode(&deploy, 1)), Ok(repaired));
        }
    }
    if let Ok(floor) = Floor::decode(body) {
        assert_eq!(Floor::decode(&floor.encode(1)), Ok(floor));
    }
    if let Some(knock) = Knock::decode(body) {
        assert_eq!(Knock::decode(&Knock::encode(Some(&knock), 1)), Some(knock));
    }
    if let Ok(value) = Value::decode(&deploy, Some(body)) {
        assert_eq!(Value::decode(&deploy, Some(&value.encode(&deploy, 1))), Ok(value));
    }
    if let Ok(history) = History::decode(&deploy, Some(body)) {
        let written = history.clone().encode(&deploy, 1, usize::MAX);
        assert_eq!(History::decode(&deploy, Some(&written)), Ok(history));
    }
});
