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
        ("zookeeper://127.0.0.1", "unknown kind of store"),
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

#[cfg(feature = "postgres")]
#[test]
fn postgres_urls() {
    assert_alike(
        " s.t/k",
        &[
            "postgres://u@[::1]/d?table=s.t",
            "PostgreSQL://u:hunter2@[::1]:5432/d/?Table=S.T&sslmode=REQUIRE&connect_timeout=5",
            "postgres://?host=::1&port=5432&user=u&password=hunter2&dbname=d&table=s.t",
        ],
    );
    assert_refused(&[
        ("postgres://user:hunter2", "HOST:PORT"),
        ("postgres://[::1]?table=a;b", "SCHEMA.NAME"),
        ("postgres://[::1]?sslmode=verify", "verify-full"),
        ("postgres://[::1]?sslcert=/no/such.pem", "/no/such.pem"),
        ("postgres://[::1]?target_session_attrs=standby", "need the primary"),
        ("postgres://[::1]?connect_timeout=1%20password=hunter2", "connect_timeout"),
        ("postgres://[::1]?pool_size=0", "from 1 to 1000"),
    ]);
}

#[cfg(feature = "etcd")]
#[test]
fn etcd_urls() {
    assert_alike(" leasehold/k", &["etcd://[::1]", "ETCD://u:hunter2@[::1]:1,[::1]:2/leasehold/"]);
    assert_refused(&[
        ("etcd://user:hunter2", "HOST:PORT"),
        ("etcd://", "HOST:PORT"),
        ("etcd://[::1]?ca_file=a", "unknown option"),
    ]);
}

#[cfg(all(feature = "azure", feature = "dynamodb", feature = "kubernetes"))]
#[test]
fn a_server_in_place_of_a_name_gets_advice() {
    assert_refused(&[
        ("az://account:hunter2", "container's name"),
        ("az://a:hunter2@locks?endpoint=https://a-secondary.blob.test", "use the primary"),
        ("dynamodb://key:hunter2", "table's name"),
        ("k8s://127.0.0.1:6443/locks", "a namespace"),
        ("k8s://locks?kubeconfig=/no/such.yaml", "/no/such.yaml"),
    ]);
}

#[test]
fn an_application_registers_a_scheme_once() {
    use leasehold::stores::{MemoryStore, OpenError, register};

    let opener = async |url: String| match url.ends_with("://a") {
        true => Ok(MemoryStore::new()),
        false => Err(OpenError::new("there is only a")),
    };
    register("Our-Store", opener).unwrap();
    assert!(open(" OUR-store://a\n").unwrap().contains("MemoryStore"));
    assert_refused(&[("our-store://b", "only a"), ("their-store://a", "our-store")]);
    assert!(register("our-store://", opener).unwrap_err().to_string().contains("already"));
    assert!(register("a b", opener).is_err());
}

const SCHEME: &str =
    r"az|gs|etcds?|postgres|memory|file|rediss?(\+cluster|\+sentinel)?|mongodb(\+srv)?|other";

const OPTION: &str = "account|collection|connect_timeout|endpoint|max_lease|min_replicas|pool_size|port|prefix|sas|sslmode|table";
const VALUE: &str = r"|-1|0|1|18446744073709551616|[0-9]{1,20}(ns|s|y)?|1e999|%00|%ff|é|http://(\[|\[::1\]:?[0-9]{0,6})?";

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
    fn no_option_panics(
        scheme in SCHEME,
        options in prop::collection::vec((OPTION, VALUE), 1..4),
    ) {
        let options: Vec<_> = options.iter().map(|(name, value)| format!("{name}={value}")).collect();
        let _ = open(&format!("{scheme}://locks/a?{}", options.join("&")));
    }

    #[test]
    fn letter_case_spaces_and_a_last_slash_change_nothing(scheme in SCHEME, path in "(/[a0]{1,2})?") {
        // Without its slash, this could mean the root or a folder named localhost.
        prop_assume!(scheme != "file" || !path.is_empty());
        let typed = format!(" {}://localhost{path}/\r\n", scheme.to_uppercase());
        let clean = open(&format!("{scheme}://localhost{path}"));
        prop_assert_eq!(open(&typed).ok(), clean.ok());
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
