use leasehold_protocol::{FLOOR_KEY, MAX_NAME_BYTES, Name};
use proptest::prelude::*;

use crate::support::seeded;

fn key(name: &str) -> String {
    Name::new(name).unwrap().key()
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn every_key_is_one_that_any_store_takes(name in "(?s).{1,128}") {
        let key = key(&name);
        prop_assert!(key.starts_with("lock-") && key.len() <= 128 && key != FLOOR_KEY);
        prop_assert!(key.bytes().all(|c| matches!(c, b'a'..=b'z' | b'0'..=b'9' | b'.' | b'_' | b'-')));
        prop_assert!(!key.contains(".."));
    }

    #[test]
    fn names_that_read_alike_have_different_keys(
        stem in "(a{64})?", one in "[aA/_.é]{1,3}", other in "[aA/_.é]{1,3}",
    ) {
        prop_assert_eq!(key(&format!("{stem}{one}")) == key(&format!("{stem}{other}")), one == other);
    }

    #[test]
    fn a_prefix_finds_every_name_that_begins_with_it(prefix in "(?s).{0,80}", rest in "(?s).{1,40}") {
        let name = prefix.clone() + &rest;
        prop_assert!(key(&name).starts_with(&Name::key_prefix(&prefix)));
    }
}

#[test]
fn the_limit_counts_bytes() {
    let longest = "é".repeat(MAX_NAME_BYTES / 2);
    assert!(Name::new(&longest).is_ok());
    assert!(Name::new(&(longest + "a")).unwrap_err().to_string().contains("has 513"));
    assert!(Name::new("").is_err());
}
