//! The scenarios, on each kind of server.

#[cfg(feature = "s3")]
mod s3 {
    use leasehold_testkit::{Fault, Proxy, S3Server, Vendor};

    use crate::locks::faults::{self, Route};
    use crate::locks::{Deletes, assert_locks};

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
        let route = Route::new(proxy, S3Server::url_via, Fault::http);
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

    use crate::locks::faults::{self, Route};
    use crate::locks::site::take;
    use crate::locks::{Deletes, Site, assert_locks};

    #[tokio::test]
    async fn plain() {
        let fake = GcsFake::start();
        assert_locks(&fake.url(), Deletes::Safe, &[]).await;
    }

    #[tokio::test]
    async fn through_faults() {
        let fake = GcsFake::start();
        let proxy = &|| Proxy::http(fake.address(), Vendor::Gcs);
        let route = Route::new(proxy, GcsFake::url_via, Fault::http);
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
    use std::net::Ipv4Addr;

    use leasehold_testkit::{Fault, Mongo, Proxy};

    use crate::locks::faults::{self, Route};
    use crate::locks::{Deletes, assert_locks, assert_outlasts};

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
        faults::all(&mongo.url(), Route::new(proxy, url_via, Fault::network)).await;
    }

    #[tokio::test]
    async fn killing_the_primary_under_load_loses_nothing() {
        let mut mongo = Mongo::replica_set(3).await;
        assert_outlasts(&mongo.url(), async || _ = mongo.kill_primary().await).await;
    }
}

#[cfg(feature = "redis")]
mod redis {
    use std::net::Ipv4Addr;

    use leasehold_testkit::{Fault, Proxy, Redis, RedisCluster, RedisSentinel};

    use crate::locks::faults::{self, Route};
    use crate::locks::{Deletes, assert_locks};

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
        faults::all(&redis.url(), Route::new(proxy, url_via, Fault::network)).await;
    }
}

#[cfg(feature = "postgres")]
mod postgres {
    use std::net::Ipv4Addr;

    use leasehold_testkit::{Fault, Postgres, Proxy};

    use crate::locks::faults::{self, Route};
    use crate::locks::{Deletes, assert_locks};

    #[tokio::test]
    async fn at_every_isolation_level() {
        for level in ["read committed", "repeatable read", "serializable"] {
            let server = Postgres::with(&[&format!("default_transaction_isolation={level}")]);
            assert_locks(&server.url(), Deletes::Safe, &[]).await;
        }
    }

    #[tokio::test]
    async fn through_pgbouncer() {
        let server = Postgres::start();
        let pooler = server.pooler();
        let url = Postgres::url_via((Ipv4Addr::LOCALHOST, pooler.port()).into());
        assert_locks(&url, Deletes::Safe, &[]).await;
    }

    #[tokio::test]
    async fn through_faults() {
        let server = Postgres::start();
        let proxy = &|| Proxy::tcp(server.address());
        faults::all(&server.url(), Route::new(proxy, Postgres::url_via, Fault::network)).await;
    }
}

#[cfg(feature = "kubernetes")]
mod kubernetes {
    use leasehold_testkit::{Fault, Kubernetes, Proxy, Vendor};

    use crate::locks::faults::{self, Route};
    use crate::locks::{Deletes, assert_locks};

    #[tokio::test]
    async fn plain_and_through_faults() {
        let cluster = Kubernetes::start();
        assert_locks(&cluster.url(), Deletes::Safe, &[]).await;
        let (_plain, address) = cluster.plain();
        let proxy = &|| Proxy::http(address, Vendor::S3);
        faults::all(&cluster.url(), Route::new(proxy, Kubernetes::url_via, Fault::http)).await;
    }
}

#[cfg(feature = "dynamodb")]
mod dynalite {
    use leasehold_testkit::{Dynalite, Fault, Proxy, Vendor};

    use crate::locks::faults::{self, Route};
    use crate::locks::{Deletes, assert_locks};

    #[tokio::test]
    async fn plain_and_through_faults() {
        let server = Dynalite::start();
        assert_locks(&server.url(), Deletes::Safe, &[]).await;
        let proxy = &|| Proxy::http(server.address(), Vendor::S3);
        faults::all(&server.url(), Route::new(proxy, Dynalite::url_via, Fault::http)).await;
    }
}

#[cfg(feature = "azure")]
mod azurite {
    use leasehold_testkit::{Azurite, Fault, Proxy, Vendor};

    use crate::locks::faults::{self, Route};
    use crate::locks::{Deletes, assert_locks};

    #[tokio::test]
    async fn plain_and_through_faults() {
        let server = Azurite::start();
        assert_locks(&server.url(), Deletes::Safe, &[]).await;
        let proxy = &|| Proxy::http(server.address(), Vendor::S3);
        faults::all(&server.url(), Route::new(proxy, Azurite::url_via, Fault::http)).await;
    }
}

#[cfg(feature = "etcd")]
mod etcd {
    use leasehold_testkit::{Etcd, Fault, Proxy, Vendor};

    use crate::locks::faults::{self, Route};
    use crate::locks::{Deletes, assert_locks, assert_outlasts};

    #[tokio::test]
    async fn plain_and_through_faults() {
        let etcd = Etcd::start();
        assert_locks(&etcd.url(), Deletes::Safe, &[]).await;
        let proxy = &|| Proxy::http(etcd.address(), Vendor::S3);
        let route = Route::new(proxy, Etcd::url_via, Fault::http);
        faults::all(&etcd.url(), Route { in_a_write: "request_put", ..route }).await;
    }

    /// The first member is both the leader and the one that every client asks.
    #[tokio::test]
    async fn a_member_that_dies_or_freezes_under_load_loses_nothing() {
        let mut etcd = Etcd::cluster(3, &[]);
        let url = etcd.url();
        assert_outlasts(&url, async || etcd.members[0].kill()).await;
        etcd.members[0].restart();
        assert_outlasts(&url, async || etcd.members[0].freeze()).await;
    }
}
