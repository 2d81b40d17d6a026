use std::fs;
use std::net::Ipv4Addr;
use std::os::unix::fs::PermissionsExt;

use futures_util::future::join_all;
use leasehold::store::{Failure, Severity, Written};
use leasehold_testkit::{ClosedPort, Postgres, Proxy};

use crate::child::create_in_child;
use crate::common::{
    SECRET, assert_conforms, assert_hinted, assert_rejected, block, body, eventually, next_hint,
    open, put, severity,
};
use crate::faults;
use crate::locks::assert_outlasts;

#[path = "../../examples/fenced_transaction.rs"]
#[allow(dead_code, reason = "its main is not called")]
mod example;

fn with_user(server: &Postgres) {
    server
        .sql(&format!("CREATE USER app PASSWORD '{SECRET}'; GRANT CREATE ON SCHEMA public TO app"));
}

#[tokio::test]
async fn conforms_at_every_isolation_level_and_wakes_waiters() {
    let server = Postgres::start();
    server.sql("CREATE SCHEMA other");
    for (table, level) in [
        ("a", "read%5C%20committed"),
        ("Other.B", "repeatable%5C%20read"),
        ("order", "serializable"),
    ] {
        let options = format!("table={table}&options=-c%20default_transaction_isolation%3D{level}");
        assert_conforms(&format!("{}&{options}", server.url())).await;
    }
    assert_eq!(server.sql("SELECT count(*) FROM other.b"), "0");

    let (store, other) = (open(&server.url()).await, open(&server.url()).await);
    assert_eq!(severity(&*store, "hints").await, Severity::Ok);
    let mut hints = store.watch("a").unwrap();
    next_hint(&mut hints).await;
    assert_hinted(&mut hints, &*other, "a").await;
    server.sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'leasehold'");
    next_hint(&mut hints).await;
    assert_hinted(&mut hints, &*other, "a").await;
}

#[tokio::test]
async fn conforms_through_pgbouncer_and_sees_that_listen_is_deaf() {
    let server = Postgres::start();
    let pooler = server.pooler();
    let url = Postgres::url_via((Ipv4Addr::LOCALHOST, pooler.port()).into());
    assert_conforms(&url).await;
    assert_eq!(severity(&*open(&url).await, "hints").await, Severity::Note);
    let with_options = open(&format!("{url}&options=-cwork_mem%3D8MB")).await;
    assert_rejected(with_options.read("a").await, "unsupported startup parameter");
}

#[tokio::test]
async fn many_clients_make_the_table_at_once() {
    let server = Postgres::start();
    let url = server.url();
    let writes =
        join_all((0..12).map(async |_| open(&url).await.write("a", body(), None).await.unwrap()));
    assert_eq!(writes.await.iter().filter(|it| matches!(it, Written::Applied(_))).count(), 1);
}

#[tokio::test]
async fn the_manuals_table_and_grants_are_enough() {
    let server = Postgres::start();
    server.sql(&format!("CREATE USER app PASSWORD '{SECRET}'"));
    let url = format!("postgresql://app:{SECRET}@{}/postgres", server.address());
    assert_rejected(open(&url).await.read("a").await, "is missing, and cannot be made");
    server.sql(block(include_str!("../../../docs/stores/postgres.md"), "sql"));
    assert_conforms(&url).await;
    server.sql("REVOKE INSERT ON leasehold FROM app");
    assert_rejected(open(&url).await.write("a", body(), None).await, "permission denied");
    assert_rejected(
        open(&url.replace(":hun", ":wronghun")).await.read("a").await,
        "password authentication failed",
    );
    assert_rejected(open(&format!("{url}s")).await.read("a").await, "does not exist");
}

#[tokio::test]
async fn each_sslmode_proves_what_it_says() {
    let (server, stranger) = (Postgres::start(), Postgres::with(&["ssl=off"]));
    with_user(&server);
    let [ours, theirs] =
        [&server, &stranger].map(|it| it.server.dir().join("ca.pem").display().to_string());
    let port = server.server.port();
    // The certificate is for 127.0.0.1, and not for localhost.
    for (host, options, refusal) in [
        (
            "127.0.0.1",
            format!("sslmode=verify-full&sslrootcert={ours}&channel_binding=require"),
            None,
        ),
        ("localhost", format!("sslmode=Verify-CA&sslrootcert={ours}"), None),
        ("localhost", "sslmode=require&sslnegotiation=direct".to_owned(), None),
        (
            "localhost",
            format!("sslmode=verify-full&sslrootcert={ours}"),
            Some("not valid for name"),
        ),
        (
            "127.0.0.1",
            format!("sslmode=require&sslrootcert={theirs}"),
            Some("invalid peer certificate"),
        ),
        ("127.0.0.1", "sslrootcert=system".to_owned(), Some("invalid peer certificate")),
    ] {
        let store =
            open(&format!("postgres://app:{SECRET}@{host}:{port}/postgres?{options}")).await;
        match refusal {
            Some(cause) => assert_rejected(store.read("a").await, cause),
            None => drop(put(&*store, "a").await),
        }
    }
    let plain = open(&stranger.url().replace("disable", "require")).await;
    assert_rejected(plain.read("a").await, "does not support TLS");
}

#[tokio::test]
async fn variables_and_the_password_file() {
    let server = Postgres::start();
    with_user(&server);
    let (home, port) = (tempfile::tempdir().unwrap(), server.server.port().to_string());
    let (passfile, home) = (home.path().join(".pgpass"), home.path().to_str().unwrap());
    let create = |url: &str, more: &[(&'static str, &str)]| {
        let usual = [
            ("HOME", home),
            ("PGHOST", "127.0.0.1"),
            ("PGPORT", &port),
            ("PGUSER", "app"),
            ("PGDATABASE", "postgres"),
        ];
        create_in_child(url, usual.iter().chain(more).copied())
    };
    assert!(create("postgres://", &[("PGPASSWORD", SECRET)]).contains("Applied("));
    assert!(create("postgres://", &[]).contains("password missing"));
    let socket = server.server.dir().display();
    assert!(create(&format!("postgres://postgres@/?host={socket}"), &[]).contains("Applied("));

    fs::write(
        &passfile,
        format!("# a note\r\nother:*:*:*:no\r\n127.0.0.1:{port}:*:app:{SECRET}\r\n"),
    )
    .unwrap();
    fs::set_permissions(&passfile, fs::Permissions::from_mode(0o644)).unwrap();
    assert!(create("postgres://", &[]).contains("chmod 600"));
    fs::set_permissions(&passfile, fs::Permissions::from_mode(0o600)).unwrap();
    assert!(create("postgres://", &[]).contains("Applied("));
}

#[tokio::test]
async fn doctor_names_what_can_lose_a_record() {
    let server = Postgres::with(&["fsync=off", "synchronous_commit=off"]);
    let store = open(&server.url()).await;
    assert_eq!(severity(&*store, "fsync").await, Severity::Risk);
    assert_eq!(severity(&*store, "synchronous-commit").await, Severity::Note);
    assert_eq!(severity(&*store, "failover").await, Severity::Ok);
    server.sql("ALTER TABLE leasehold SET UNLOGGED");
    assert_eq!(severity(&*store, "table").await, Severity::Risk);

    let replica = server.replica();
    let is = async |expected| (severity(&*store, "failover").await == expected).then_some(());
    eventually("the replica is a risk", async || is(Severity::Risk).await).await;
    make_synchronous(&server);
    eventually("it is none", async || is(Severity::Ok).await).await;
    let error = open(&replica.url()).await.read("a").await.unwrap_err();
    assert!(
        error.failure() == Failure::NotApplied && error.to_string().contains("no primary"),
        "{error}"
    );
}

fn make_synchronous(primary: &Postgres) {
    primary.sql("ALTER SYSTEM SET synchronous_standby_names = '*'");
    primary.sql("SELECT pg_reload_conf()");
    let is_sync = || primary.sql("SELECT sync_state FROM pg_stat_replication") == "sync";
    leasehold_testkit::wait_until("the replica is synchronous", is_sync);
}

#[tokio::test]
async fn locks_outlast_a_failover_to_a_synchronous_replica() {
    let mut primary = Postgres::with(&["synchronous_commit=off"]);
    let (replica, closed) = (primary.replica(), ClosedPort::reserve());
    make_synchronous(&primary);
    let hosts = format!("{},{},{}", closed.address(), replica.address(), primary.address());
    let url = format!("postgres://postgres@{hosts}/postgres");
    assert_outlasts(&url, async || {
        primary.server.kill();
        replica.sql("SELECT pg_promote()");
    })
    .await;
}

#[tokio::test]
async fn a_write_that_stops_waiting_for_its_standby_is_unknown_and_is_not_read_back() {
    let primary = Postgres::with(&["synchronous_commit=off", "client_min_messages=error"]);
    let mut replica = primary.replica();
    make_synchronous(&primary);
    let store = open(&primary.url()).await;
    let version = put(&*store, "a").await;
    replica.server.kill();
    leasehold_testkit::wait_until("it is gone", || {
        primary.sql("SELECT pid FROM pg_stat_replication").is_empty()
    });

    let cancel = async || {
        let statement =
            "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'";
        eventually("a commit waits", async || (primary.sql(statement) == "t").then_some(())).await;
    };
    let (written, ()) = tokio::join!(store.write("a", body(), Some(&version)), cancel());
    assert_eq!(written.unwrap_err().failure(), Failure::Unknown);
    let (read, ()) = tokio::join!(store.read("a"), cancel());
    assert!(read.unwrap_err().to_string().contains("synchronous standby"));
}

#[tokio::test]
async fn slow_logins_and_spoilt_rows_are_outlasted() {
    let server = Postgres::start();
    let proxy = Proxy::tcp(server.address());
    let url = Postgres::url_via(proxy.address());
    faults::assert_logs_in(&proxy, "application_name", async || open(&url).await).await;
    faults::assert_repairs(open(&server.url()).await, async |key| {
        server.sql(&format!("UPDATE leasehold SET body = '', version = '' WHERE key = '{key}'"));
    })
    .await;
}

#[tokio::test]
async fn the_example_fences_a_transaction() {
    let server = Postgres::start();
    example::run(&server.url()).await.unwrap();
}
