//! Store URLs. Opening makes no request, so no host that is named here is ever contacted.

use futures_util::FutureExt;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::common::SECRET;

/// The store's `Debug` and where it keeps the key `k`, or else the error.
fn open(url: &str) -> Result<String, String> {
    match leasehold::stores::open(url).now_or_never().expect("opening does not wait") {
        Ok(store) => Ok(format!("{store:?} {}", store.locate("k"))),
        Err(error) => Err(format!("{error} {error:?}")),
    }
}

#[track_caller]
fn assert_refused(cases: &[(&str, &str)]) {
    for (url, advice) in cases {
        let error = open(url).expect_err(url);
        assert!(error.contains(advice) && !error.contains(SECRET), "{url}: {error}");
    }
}

#[track_caller]
fn assert_alike(location: &str, urls: &[&str]) {
    for url in urls {
        assert_eq!(open(url), open(urls[0]), "{url}");
        assert!(open(url).unwrap().ends_with(location), "{url}");
    }
}

#[test]
fn mistakes_get_advice() {
    assert_refused(&[
        ("", "file:///"),
        ("/var/lib/locks", "file:///"),
        ("file://var/lib/locks", "three slashes"),
        ("file://", "three slashes"),
        ("file:///locks?mode=1", "unknown option"),
        ("file:///%ff", "UTF-8"),
        ("memory://name", "no name"),
        ("etcd://127.0.0.1", "unknown kind of store"),
        #[cfg(not(feature = "redis"))]
        ("redis://127.0.0.1", "`redis` cargo feature"),
    ]);
}

#[test]
fn file_urls() {
    assert_alike("/a b/k", &["file:///a%20b", "FILE:///a b/", " file://localhost/a%20b//\r\n"]);
    assert_alike("/leasehold/k", &["local", "LOCAL"]);
}

#[cfg(feature = "redis")]
#[test]
fn redis_urls() {
    assert_alike(
        " leasehold:k",
        &["redis://[::1]", "Redis://[::1]/", "redis://u:hunter2@[::1]/0/"],
    );
    assert_alike(" p:k", &["redis://[::1]:1?prefix=p", "redis://[::1]:1/?PREFIX=p%3A"]);
    assert_refused(&[
        ("redis://", "HOST:PORT"),
        ("redis://user:hunter2", "HOST:PORT"),
        ("redis://127.0.0.1:65536", "HOST:PORT"),
        ("redis://u:a/hunter2@127.0.0.1", "%2F"),
        ("redis://127.0.0.1/locks", "?prefix="),
        ("redis://127.0.0.1?password=hunter2", "are: prefix"),
        ("redis://127.0.0.1?prefix=a&prefix=b", "twice"),
        ("redis://127.0.0.1:1,127.0.0.1:2", "redis+cluster://"),
        ("redis+sentinel://127.0.0.1", "name the primary"),
        ("rediss://127.0.0.1?ca_file=/no/such.pem", "/no/such.pem"),
    ]);
}

#[cfg(feature = "mongodb")]
#[test]
fn mongodb_urls() {
    assert_alike(" leasehold.locks/k", &["mongodb://[::1]", "MongoDB://u:hunter2@[::1]/"]);
    assert_alike(
        " d.c/k",
        &["mongodb://[::1]/d?collection=c", "mongodb://[::1]/d/?w=1&Collection=c"],
    );
    assert_refused(&[
        ("mongodb://user:hunter2", "HOST:PORT"),
        ("mongodb://127.0.0.1/d?colection=c", "invalid option"),
        ("mongodb://127.0.0.1/d?collection=a$b", "no collection"),
        ("mongodb://127.0.0.1/?authMechanismProperties=hunter2", "key-value"),
    ]);
}

const SCHEME: &str = r"memory|file|rediss?(\+cluster|\+sentinel)?|mongodb(\+srv)?|other";

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::with_cases(2000)
    })]

    #[test]
    fn nothing_panics(scheme in SCHEME, rest in r"([/:@?&=,%.#é \[\]]|%2F|prefix|a|0|1){0,12}") {
        let _ = open(&format!("{scheme}://{rest}"));
    }

    #[test]
    fn no_password_is_shown(
        scheme in SCHEME,
        user in "[a-z]{0,2}",
        before in "[/:@?&=,%#a1]{0,3}",
        after in "[/:@?&=,%#a1]{0,3}",
        rest in r"(:1|:x|,b)?(/|/0|/name)?(\?prefix=p|\?other=1)?",
    ) {
        let url = format!("{scheme}://{user}:{before}{SECRET}{after}@localhost{rest}");
        let (Ok(shown) | Err(shown)) = open(&url);
        prop_assert!(!shown.contains(SECRET), "{url}: {shown}");
    }
}
