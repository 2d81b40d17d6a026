use leasehold_sim::{Property, Scenario, Workload};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use crate::violated;

fn parse(text: &str) -> Scenario {
    text.parse().unwrap()
}

#[test]
fn every_scenario_survives_being_written_and_read() {
    for seed in 0..320 {
        let scenario = Workload::default().scenario(seed);
        assert_eq!(parse(&scenario.to_string()), scenario, "seed {seed}");
    }
}

#[test]
fn text_as_people_type_it_means_the_same() {
    let clean = "at 0s A acquires lock, shared\nat 1s A pauses for 40s\n\
                 at 2s B's clock jumps forward by 1h\nat 7s everyone has an outage for 0.5s";
    let typed = "\u{feff}# mine\r\nA ACQUIRES Shared, pauses 40 s; B’s Clock jumps.\r\n\r\n\
                 After 5 the store is down for 500MS # a while\r\n";
    assert_eq!(parse(typed), parse(clean));
}

#[test]
fn a_range_of_clients_stands_for_each_of_them() {
    let each = parse("W8 acquires a1..a2, pauses 2s; W9 acquires a1..a2, pauses 2s");
    assert_eq!(parse("W8..W9 acquires a1..a2, pauses 2s"), each);
    assert_eq!(parse("W8..9 acquires a1..a2, pauses 2s"), each);
}

#[test]
fn a_lock_may_be_named_like_an_expectation() {
    assert!(parse("A acquires requests for 1s").to_string().contains("acquires requests for"));
}

#[test]
fn each_expectation_holds_when_it_is_true_and_fails_when_it_is_not() {
    let violations = |expected| {
        violated(&format!("A acquires x for 9s; at 5s B acquires x, timeout 2s, {expected}"))
    };
    for (true_of_it, false_of_it) in [
        ("told timedout", "told granted"),
        ("told TimedOut+still-held", "told TimedOut+held-still"),
        ("told time", "told tim"),
        ("within 3s", "within 1s"),
        ("not-within 2s", "not-within 3s"),
        ("finding 1", "finding 2"),
        ("finding 1", "finding none"),
        ("requests 30", "requests 2"),
    ] {
        assert_eq!(violations(true_of_it), [], "{true_of_it}");
        assert_eq!(violations(false_of_it), [Property::Expectation], "{false_of_it}");
    }
}

#[test]
fn a_failed_expectation_says_what_came_instead_and_is_not_shrunk() {
    let scenario = parse("A acquires x; C lists; B tries x, told granted");
    let detail = &scenario.run().unwrap().violations[0].detail;
    assert!(detail.ends_with("is told only this: busy"), "{detail}");
    assert_eq!(scenario.shrink(Property::Expectation), scenario);
}

#[test]
fn an_error_names_its_line_and_its_cause() {
    for (text, expected) in [
        ("A acquires\n\nA dances", "line 3: \"dances\" is neither a call"),
        ("A pauses", "line 1: expected a time"),
        ("A pauses soon", "not \"soon\""),
        ("A pauses 9999h", "too long"),
        ("A pauses 1s, shared", "a fault takes no \"shared\""),
        ("A breaks x, shared", "`breaks` takes no \"shared\""),
        ("everyone acquires", "only a fault"),
        ("5s A acquires", "`at 5s`"),
        ("Healer acquires", "use another name"),
        ("A resumes x", "needs the `id`"),
        ("W9..W2 acquires", "lower number first"),
        ("W1..W2000 acquires", "1000 clients"),
        ("A damages x, part roof", "floor, history or value"),
        ("A closes, finding 1", "`closes` takes no \"finding\""),
        ("A acquires x, told -", "needs a word"),
        ("store floppy", "redis, s3, minio or gcs"),
        ("A's next write explodes", "`is lost`"),
        ("lease 5s", "no steps"),
        ("lease 1ms; A acquires", "a lease must be"),
        ("A tries, preempt", "`tries lock, preempt`"),
    ] {
        let error = text.parse::<Scenario>().and_then(|it| it.run()).unwrap_err().to_string();
        assert!(error.contains(expected), "{text:?}: {error}");
    }
}

#[test]
fn shrinking_keeps_only_the_steps_that_matter() {
    let text = "max-skew 1s
        C acquires y for 3s, priority 2; A acquires x, priority 1; C's next write is lost
        B's clock jumps; D lists; B acquires x; C crashes";
    let short = parse(text).shrink(Property::Exclusion);
    assert_eq!(short.steps(), 3, "{short}");
    assert!(!short.to_string().contains("priority"), "{short}");
    assert_eq!(violated(&short.to_string())[0], Property::Exclusion);
}

const OF_THE_SIMULATOR: &str = "store redis , latency 10ms , poll 1s , page-size 2 , max-body 100000 , \
    write-interval 0s , lease 3s , max-drift 1% , max-skew 1s , margin 0s , request-timeout 1s , cleanup-every 5s \n \
    at 1s A acquires x and y for 2s , priority 1 , at-most 4s \n B has latency 50ms \n \
    after 1s B tries x , permits 1 , limit 2 , timeout 1s ; B's clock drifts 1% ; C detaches z , id j for 1s \n \
    A's next write is delayed by 1s ; C acquires x and z , up-to 1 , attempts 3 , cancel-at 2 ; A pauses 2s";
const OF_THE_MODEL: &str = "check \n clients = 3 \n faults = 1 \n renewals = 1 \n priorities = 0,1 \n \
    lease = 30s \n max-skew = 1s \n max-drift = 1% \n skew = 0s \n drift = 0%";
const ODD_WORDS: &[&str] = &[
    "",
    "0",
    "-1",
    "1ns",
    "0%",
    "100%",
    "1e999%",
    "NaN%",
    "65535",
    "18446744073709551615",
    "é",
    "'",
    "#",
];

/// `text`, with a few of its words replaced by odd ones or by others of its own.
fn garbled(text: &'static str) -> impl Strategy<Value = String> {
    let words: Vec<_> = text.split(' ').collect();
    let replacement = prop_oneof![select(ODD_WORDS), select(words.clone())];
    prop::collection::vec((any::<Index>(), replacement), 0..3).prop_map(move |changes| {
        let mut words = words.clone();
        changes.into_iter().for_each(|(at, word)| *at.get_mut(&mut words) = word);
        words.join(" ")
    })
}

#[test]
fn the_texts_that_are_garbled_are_sound() {
    assert_eq!(violated(OF_THE_SIMULATOR), []);
    assert!(leasehold_model::check::replay(OF_THE_MODEL).is_ok());
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::with_cases(2000)
    })]

    #[test]
    fn whatever_can_be_read_can_be_written_back(text in garbled(OF_THE_SIMULATOR)) {
        if let Ok(scenario) = text.parse::<Scenario>() {
            prop_assert_eq!(scenario.to_string().parse(), Ok(scenario));
        }
    }

    #[test]
    fn no_scenario_of_the_model_panics(text in garbled(OF_THE_MODEL), action in "[ -~]{0,20}") {
        let _ = leasehold_model::check::replay(&format!("{text}\n{action}"));
    }
}
