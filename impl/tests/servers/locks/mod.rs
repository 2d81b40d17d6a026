//! Real locks on every store. Scenarios mostly wait, so those of one store run side by side.
#![allow(dead_code, reason = "which parts are used depends on the stores that are built")]

mod access;
mod behaviours;
mod counter;
mod faults;
#[cfg(feature = "redis")]
mod order;
mod site;
mod upkeep;

use self::site::Site;
use self::upkeep::Deletes;

/// Everything that must work on any store. `risks` are what `diagnose` should warn of.
async fn assert_locks(url: &str, deletes: Deletes, risks: &[&str]) {
    let site = Site::open(url).await;
    tokio::join!(
        Box::pin(counter::contended(&site)),
        Box::pin(behaviours::all(&site)),
        Box::pin(upkeep::tokens_rise(&site, deletes)),
        Box::pin(upkeep::cleanup_spares_a_live_lock(&site)),
        Box::pin(upkeep::diagnosis(&site, deletes, risks)),
    );
}

#[tokio::test]
async fn file() {
    let dir = tempfile::tempdir().unwrap();
    assert_locks(&format!("file://{}", dir.path().display()), Deletes::Safe, &[]).await;
}

#[cfg(feature = "s3")]
mod s3 {
    use leasehold_testkit::{Fault, Proxy, S3Server, Vendor};

    use super::faults::{self, Route};
    use super::{Deletes, assert_locks};

    #[tokio::test]
    async fn minio() {
        let server = S3Server::minio();
        assert_locks(&server.url(), Deletes::Unsafe, &[]).await;
    }

    #[tokio::test]
    async fn seaweedfs() {
        let server = S3Server::seaweedfs();
        assert_locks(&server.url(), Deletes::Safe, &[]).await;
    }

    #[tokio::test]
    async fn minio_through_faults() {
        let server = S3Server::minio();
        let proxy = &|| Proxy::http(server.address(), Vendor::S3);
        let route = Route { proxy, url_via: S3Server::url_via, faults: Fault::http };
        faults::all(&server.url(), route).await;
    }
}

#[cfg(feature = "gcs")]
mod gcs_fake {
    use std::time::Duration;

    use futures_util::future::select_all;
    use leasehold::Locker;
    use leasehold_testkit::{Fault, GcsFake, Proxy, Vendor};
    use tokio::time::timeout;

    use super::faults::{self, Route};
    use super::site::take;
    use super::{Deletes, Site, assert_locks};

    #[tokio::test]
    async fn plain() {
        let fake = GcsFake::start();
        assert_locks(&fake.url(), Deletes::Safe, &[]).await;
    }

    #[tokio::test]
    async fn through_faults() {
        let fake = GcsFake::start();
        let proxy = &|| Proxy::http(fake.address(), Vendor::Gcs);
        let route = Route { proxy, url_via: GcsFake::url_via, faults: Fault::http };
        faults::all(&fake.url(), route).await;
    }

    #[tokio::test]
    async fn fifty_waiters_leave_the_holder_room_to_renew() {
        const LEASE: Duration = Duration::from_secs(15);
        let fake = GcsFake::start();
        let site = Site::open(&fake.url()).await;
        let lock = |locker: Locker| take(locker.lock("a").lease(LEASE));
        let holder = lock(site.locker()).await;
        let waiters = site.lockers::<50>().map(|locker| tokio::spawn(lock(locker)));

        let lost = timeout(LEASE * 3 / 2, holder.lost()).await;
        assert!(lost.is_err(), "{lost:?}");
        assert!(waiters.iter().all(|waiter| !waiter.is_finished()));
        assert!(!site.locker().status("a").await.unwrap().waiters.is_empty());
        let token = holder.token();
        holder.release().await.unwrap();
        assert!(select_all(waiters).await.0.unwrap().token() > token);
    }
}

#[cfg(feature = "mongodb")]
mod mongodb {
    use std::cell::Cell;
    use std::net::Ipv4Addr;

    use leasehold_testkit::{Fault, Mongo, Proxy};

    use super::counter::{Counter, clients};
    use super::faults::{self, Route};
    use super::site::{assert_empties, is_busy, take};
    use super::{Deletes, assert_locks};
    use crate::common::eventually;

    #[tokio::test]
    async fn standalone() {
        let mongo = Mongo::standalone();
        assert_locks(&mongo.url(), Deletes::Safe, &[]).await;
    }

    #[tokio::test]
    async fn three_nodes() {
        let mongo = Mongo::replica_set(3).await;
        assert_locks(&mongo.url(), Deletes::Safe, &[]).await;
    }

    #[tokio::test]
    async fn through_faults() {
        let mongo = Mongo::standalone();
        let proxy = &|| Proxy::tcp((Ipv4Addr::LOCALHOST, mongo.nodes[0].port()).into());
        let url_via = |address| format!("mongodb://{address}/test");
        faults::all(&mongo.url(), Route { proxy, url_via, faults: Fault::network }).await;
    }

    #[tokio::test]
    async fn killing_the_primary_under_load_loses_nothing() {
        let mut mongo = Mongo::replica_set(3).await;
        let lockers = clients(&mongo.url(), 4).await;
        let held = take(lockers[0].lock("held")).await;
        let (counter, stop) = (Counter::default(), Cell::new(false));
        let twenty_more = async || {
            let goal = counter.value() + 20;
            eventually("the count rises", async || (counter.value() >= goal).then_some(())).await;
        };
        tokio::join!(counter.contend(&lockers, "counter", &stop), async {
            twenty_more().await;
            mongo.kill_primary().await;
            twenty_more().await;
            stop.set(true);
        });
        counter.assert_sound();
        assert_empties(&lockers[0], "counter").await;
        assert!(is_busy(lockers[1].lock("held")).await);
        held.release().await.unwrap();
    }
}

#[cfg(feature = "redis")]
mod redis {
    use std::net::Ipv4Addr;

    use leasehold_testkit::{Fault, Proxy, Redis, RedisCluster, RedisSentinel};

    use super::faults::{self, Route};
    use super::{Deletes, assert_locks};

    #[tokio::test]
    async fn plain() {
        let redis = Redis::start();
        assert_locks(&redis.url(), Deletes::Safe, &["persistence"]).await;
    }

    #[tokio::test]
    async fn tls() {
        let redis = Redis::tls();
        assert_locks(&redis.tls_url(), Deletes::Safe, &["persistence"]).await;
    }

    #[tokio::test]
    async fn valkey() {
        let valkey = Redis::valkey();
        assert_locks(&valkey.url(), Deletes::Safe, &["persistence"]).await;
    }

    #[tokio::test]
    async fn sentinel() {
        let servers = RedisSentinel::start();
        assert_locks(&servers.url(), Deletes::Safe, &["failover", "persistence"]).await;
    }

    #[tokio::test]
    async fn cluster() {
        let cluster = RedisCluster::start();
        assert_locks(&cluster.url(), Deletes::Safe, &["failover", "persistence"]).await;
    }

    #[tokio::test]
    async fn through_faults() {
        let redis = Redis::start();
        let proxy = &|| Proxy::tcp((Ipv4Addr::LOCALHOST, redis.port()).into());
        let url_via = |address| format!("redis://{address}");
        faults::all(&redis.url(), Route { proxy, url_via, faults: Fault::network }).await;
    }
}
