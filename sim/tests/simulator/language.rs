use leasehold_sim::{Property, Scenario, Workload};

use crate::violated;

fn parse(text: &str) -> Scenario {
    text.parse().unwrap()
}

#[test]
fn every_scenario_survives_being_written_and_read() {
    for seed in 0..200 {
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
