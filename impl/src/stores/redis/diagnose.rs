//! The settings under which Redis loses a record.

use std::collections::BTreeMap;

use futures_util::future::{OptionFuture, join, join_all};
use leasehold_protocol::Recovery;
use redis::{Cmd, FromRedisValue, InfoDict};
use tokio::time::timeout;

use super::Namespace;
use super::link::{DEADLINE, Target, Topology};
use crate::store::{Failure, Finding, StoreError};

impl Namespace {
    pub(super) async fn diagnose(&self, recovery: Option<Recovery>) -> Vec<Finding> {
        // All at once, so that a node that hangs hides no other.
        let nodes = async {
            let primaries = timeout(DEADLINE, self.primaries()).await;
            let slots = primaries.ok().and_then(Result::ok).unwrap_or(vec![0]);
            join_all(slots.into_iter().map(|slot| self.examine(slot, recovery))).await
        };
        let hints = OptionFuture::from(self.link.can_subscribe().then(|| self.examine_hints()));
        let (nodes, hints) = join(nodes, hints).await;
        let mut findings = Vec::new();
        for finding in nodes.into_iter().flatten().chain(hints) {
            if !findings.contains(&finding) {
                findings.push(finding);
            }
        }
        findings
    }

    async fn examine(&self, slot: u16, recovery: Option<Recovery>) -> [Finding; 3] {
        let (info, mut config) = (redis::cmd("INFO"), redis::cmd("CONFIG"));
        config.arg("GET").arg("*appendfsync*");
        let node = Target::Slot(slot);
        let (info, config) = join(self.ask::<InfoDict>(&info, node), self.ask(&config, node)).await;
        let field = |name: &str| match &info {
            Ok(info) => info.get::<String>(name).ok_or(format!("the server reports no {name}")),
            Err(error) => Err(error.to_string()),
        };
        let topology = &self.link.server.topology;
        let is_cluster = self.link.is_cluster();
        let failover = match (recovery.map_or(0, |it| it.min_replicas), topology) {
            (0, Topology::Single(_)) => replication(field),
            (0, _) => Ok(failover_risk(is_cluster)),
            (min_replicas, _) => quorum(field, min_replicas.into()),
        };
        let persistence = match recovery {
            Some(recovery) => Ok(outlasts_restarts(recovery)),
            None => persistence(field, config, is_cluster),
        };
        [("eviction", eviction(field)), ("persistence", persistence), ("failover", failover)]
            .map(|(topic, finding)| finding.unwrap_or_else(|why| unexamined(topic, &why)))
    }

    async fn examine_hints(&self) -> Finding {
        let channel = format!("{}doctor", self.prefix);
        let subscribe = async { self.link.subscriber().await?.subscribe(&channel).await };
        let mut publish = redis::cmd("PUBLISH");
        publish.arg(&channel).arg("");
        let both = async {
            self.in_time(subscribe).await?;
            self.ask::<u64>(&publish, Target::Slot(0)).await
        };
        match both.await {
            Ok(_) => Finding::ok("hints", "waiters are woken through pub/sub"),
            Err(error) => Finding::note("hints", format!("waiters can only poll: {error}")),
        }
    }

    async fn ask<T: FromRedisValue>(
        &self,
        command: &Cmd,
        target: Target<'_>,
    ) -> Result<T, StoreError> {
        let reply = timeout(DEADLINE, self.link.query(command, target)).await;
        reply.map_err(|_| self.link.error(Failure::Unknown, "no answer in time"))?
    }
}

/// The error says why a setting could not be examined.
type Examined<T = Finding> = Result<T, String>;

fn unexamined(topic: &str, why: &str) -> Finding {
    let finding = Finding::unknown(topic, why);
    if why.contains("NOPERM") || why.contains("unknown command") {
        return finding.with_remedy(
            "run doctor as a user with +info and +config|get, or see the provider's settings",
        );
    }
    finding
}

fn eviction(field: impl Fn(&str) -> Examined<String>) -> Examined {
    let policy = field("maxmemory_policy")?;
    Ok(if policy.starts_with("allkeys") {
        Finding::risk(
            "eviction",
            format!("maxmemory-policy is {policy}, which evicts held locks when memory runs out"),
            "set maxmemory-policy to noeviction or a volatile- policy",
        )
    } else {
        Finding::ok("eviction", format!("maxmemory-policy is {policy}, which spares records"))
    })
}

fn persistence(
    field: impl Fn(&str) -> Examined<String>,
    config: Result<BTreeMap<String, String>, StoreError>,
    is_cluster: bool,
) -> Examined {
    let or_else = if is_cluster { "" } else { "add max_lease=30s to every client's URL, or " };
    let risk = |setting: &str| {
        Ok(Finding::risk(
            "persistence",
            format!(
                "{setting}, so a crash loses the latest writes and can grant a held lock again"
            ),
            format!(
                "{or_else}set appendonly yes, appendfsync always and no-appendfsync-on-rewrite no"
            ),
        ))
    };
    if field("aof_enabled")? != "1" {
        return risk("appendonly is off");
    }
    let config = config.map_err(|error| error.to_string())?;
    let setting = |name| config.get(name).map(String::as_str);
    match (setting("appendfsync"), setting("no-appendfsync-on-rewrite")) {
        (None, _) => Err("the server reports no appendfsync".to_owned()),
        (Some("always"), Some("yes")) => risk("no-appendfsync-on-rewrite is on"),
        (Some("always"), _) => Ok(Finding::ok("persistence", "every write is synced to disk")),
        (Some(other), _) => risk(&format!("appendfsync is {other}")),
    }
}

fn replication(field: impl Fn(&str) -> Examined<String>) -> Examined {
    Ok(if field("role")? != "master" {
        Finding::risk("failover", "this server is a replica", "connect to the primary")
    } else if field("connected_slaves")? != "0" {
        failover_risk(false)
    } else {
        Finding::ok("failover", "the server has no replica to fail over to")
    })
}

fn failover_risk(is_cluster: bool) -> Finding {
    Finding::risk(
        "failover",
        "replication is asynchronous, so a promoted replica can grant a held lock again",
        if is_cluster {
            "keep locks outside the cluster, on one primary with max_lease, or on another store"
        } else {
            "add max_lease=30s&min_replicas=1 to every client's URL, with two replicas"
        },
    )
}

fn outlasts_restarts(Recovery { max_lease, .. }: Recovery) -> Finding {
    Finding::ok(
        "persistence",
        format!(
            "locks outlast a restart or a FLUSHALL, after which grants pause for {max_lease:?}; \
             values, finished periods, history and other data roll back with the server"
        ),
    )
}

/// Only the replicas that are attached now can be counted.
fn quorum(field: impl Fn(&str) -> Examined<String>, min_replicas: u32) -> Examined {
    if field("role")? != "master" {
        return replication(field);
    }
    let replicas = field("connected_slaves")?.parse::<u32>().map_err(|error| error.to_string())?;
    let facts = format!("min_replicas is {min_replicas}, and the primary has {replicas}");
    Ok(if replicas < min_replicas {
        Finding::risk("failover", format!("{facts}, so every write fails"), "attach a replica")
    } else if min_replicas < replicas.div_ceil(2) {
        Finding::risk(
            "failover",
            format!("{facts}, so two primaries could each have enough"),
            format!("set min_replicas={} for every client", replicas.div_ceil(2)),
        )
    } else if replicas == min_replicas {
        Finding::note(
            "failover",
            format!("{facts}: locks are safe, but stop working whenever a node is down"),
        )
    } else {
        Finding::ok("failover", format!("{facts}, so locks outlast a failover"))
    })
}
