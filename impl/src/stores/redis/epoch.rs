//! Tells when Redis may have forgotten a write, so that locks can outlast a restart or a failover.
//!
//! Each request is one script, which first works out the server's epoch from three things:
//!
//! - its replication id, which changes with every restart and promotion;
//! - a marker key, which is made anew after a FLUSHALL;
//! - with `min_replicas`, how often a replica has attached. A primary that was cut off acknowledges
//!   writes again, under its old id, once a replica returns to it.

use std::sync::LazyLock;
use std::time::Duration;

use leasehold_protocol::{self as protocol, Recovery};
use redis::{Cmd, Value};

use super::link::{Pinned, Target};
use super::script::Script;
use super::version::version_of;
use super::{RedisStore, SWAP_TEXT, SWAPPED};
use crate::store::{Deleted, Failure, MIN_LEASE, Object, Store, StoreError, Version, Written};
use crate::stores::hint::Hint;
use crate::stores::url::OpenError;

/// No store's key has a `#`, so this is never listed.
const MARKER: &str = "#epoch";
const ABSENT: &str = "absent";
/// No key has this version.
const NEVER: &str = "never";
const LONGEST: Duration = Duration::from_secs(24 * 3600);
/// How long replicas have to confirm a write. All other requests on its connection wait meanwhile.
const WAIT_MS: u64 = 1_000;

/// [`SWAP_TEXT`], with the marker after its keys, and `min_replicas` and the expected epoch before its
/// arguments. With another epoch nothing matches. Returns the epoch, and what the swap has returned.
static SWAP_IN_EPOCH: LazyLock<Script> = LazyLock::new(|| {
    Script::new(&format!(
        "\
local marker, replicas = table.remove(KEYS), tonumber(table.remove(ARGV, 1))
local expected, info = table.remove(ARGV, 1), redis.call('INFO', 'replication')
if not info:find('role:master', 1, true) then return redis.error_reply('READONLY this server is a replica') end
local server, online = info:match('master_replid:%x+'), select(2, info:gsub('state=online', ''))
if server and replicas > 0 then
  local stats = redis.call('INFO', 'stats')
  local full, partial = stats:match('sync_full:%d+'), stats:match('sync_partial_ok:%d+')
  server = full and partial and server .. full .. partial
end
if not server then return redis.error_reply('DENIED max_lease needs the replication facts that INFO leaves out here') end
if ARGV[1] ~= '{NEVER}' and online < replicas then
  return redis.error_reply('NOREPLICAS min_replicas is ' .. replicas .. ', and the primary has ' .. online)
end
local since = redis.call('GET', marker)
if not since then
  since = table.concat(redis.call('TIME'), '.')
  redis.call('SET', marker, since)
end
local epoch = '1' .. redis.sha1hex(server .. ' ' .. since):sub(1, 15)
if expected ~= '' and expected ~= epoch then ARGV[1] = '{NEVER}' end
local function swap()
{SWAP_TEXT}
end
return {{epoch, swap()}}"
    ))
});

/// The arguments of [`SWAP_TEXT`].
struct Swap<'a> {
    key: &'a str,
    expected: Option<&'a Version>,
    body: Option<&'a [u8]>,
    guard: Option<(&'a str, &'a Version)>,
    hint: &'a Hint,
}

impl RedisStore {
    /// Keeps locks safe, and tokens rising, when the server restarts or is emptied. With `min_replicas`
    /// above zero they also outlast a failover, if that many replicas and the primary are a majority.
    ///
    /// No lease may then be longer than `max_lease`. Nobody is granted a lock for that long on
    /// first use, and after each such event, so that any lease that the server forgot has run out.
    /// All clients that share these locks must have the same two settings.
    ///
    /// Fails on a cluster, and unless `max_lease` is from 100 ms to a day.
    pub fn with_max_lease(self, max_lease: Duration, min_replicas: u16) -> Result<Self, OpenError> {
        if self.namespace.link.is_cluster() {
            return Err(OpenError::new(
                "max_lease does not work on a cluster, whose nodes each forget on their own, and \
                 whose slots move between them; use one primary, with or without Sentinel",
            ));
        }
        if !(MIN_LEASE..=LONGEST).contains(&max_lease)
            || !max_lease.subsec_nanos().is_multiple_of(1_000_000)
        {
            return Err(OpenError::new(format!(
                "max_lease must be whole milliseconds, from {MIN_LEASE:?} to a day, not {max_lease:?}"
            )));
        }
        if min_replicas > 0 {
            self.namespace.link.spare_warning();
        }
        Ok(Self { recovery: Some(Recovery { max_lease, min_replicas }), ..self })
    }

    pub(super) async fn look(&self, key: &str) -> Result<Result<Object, Version>, StoreError> {
        let (epoch, held) = self.peek(key, None).await?;
        Ok(self.held(epoch, held)?.ok_or_else(|| in_epoch(epoch, ABSENT)))
    }

    /// A swap that cannot match shows the epoch, and what the key holds.
    async fn peek(&self, key: &str, on: Option<&Pinned>) -> Result<(u64, Value), StoreError> {
        let expected = Some(&Version::from_text(NEVER));
        let read = Swap { key, expected, body: None, guard: None, hint: &Hint::EVERYONE };
        self.run_in_epoch(&read, on).await
    }

    pub(super) async fn write_in_epoch(
        &self,
        key: &str,
        body: &[u8],
        expected: Option<&Version>,
        guard: Option<(&str, &Version)>,
        hint: &Hint,
    ) -> Result<Written, StoreError> {
        Ok(match self.commit(&Swap { key, expected, body: Some(body), guard, hint }).await? {
            (epoch, SWAPPED) => Written::Applied(in_epoch(epoch, version_of(body).as_str())),
            (epoch, held) => Written::RefusedWith(self.held(epoch, held)?),
        })
    }

    pub(super) async fn delete_in_epoch(
        &self,
        key: &str,
        expected: &Version,
    ) -> Result<Deleted, StoreError> {
        let (expected, hint) = (Some(expected), &Hint::EVERYONE);
        let (_, reply) =
            self.commit(&Swap { key, expected, body: None, guard: None, hint }).await?;
        Ok(if reply == SWAPPED { Deleted::Applied } else { Deleted::Refused })
    }

    /// A write counts once enough replicas have it, and none of them has attached since its epoch began.
    /// WAIT speaks only of its own connection, so all of this takes the same one.
    async fn commit(&self, swap: &Swap<'_>) -> Result<(u64, Value), StoreError> {
        let (link, needed) = (&self.namespace.link, self.min_replicas());
        if needed == 0 {
            return self.run_in_epoch(swap, None).await;
        }
        let connection = link.pin().await?;
        let (epoch, reply) = self.run_in_epoch(swap, Some(&connection)).await?;
        if reply != SWAPPED {
            return Ok((epoch, reply));
        }
        let confirm = async {
            let mut wait = redis::cmd("WAIT");
            let copies: u64 =
                link.query(wait.arg(needed).arg(WAIT_MS), Target::Same(&connection)).await?;
            if copies < needed.into() {
                let why =
                    format!("min_replicas is {needed}, and {copies} confirmed a write in time");
                return Err(link.error(Failure::Unknown, &why));
            }
            match self.peek(NEVER, Some(&connection)).await?.0 == epoch {
                true => Ok((epoch, reply)),
                false => Err(link.error(Failure::Unknown, "the replicas changed during a write")),
            }
        };
        confirm.await.map_err(|error| {
            // The primary may have moved, and only a new connection finds it.
            link.retire(&connection);
            StoreError::new(Failure::Unknown, error.to_string())
        })
    }

    async fn run_in_epoch(
        &self,
        swap: &Swap<'_>,
        on: Option<&Pinned>,
    ) -> Result<(u64, Value), StoreError> {
        let link = &self.namespace.link;
        let guard = swap.guard.map(|(key, version)| (self.locate(key), split(version)));
        let (epoch, expected) = swap.expected.map_or((None, ABSENT), split);
        let epoch = epoch.or_else(|| guard.as_ref()?.1.0);
        let epoch = epoch.map(|epoch| format!("{epoch:016x}")).unwrap_or_default();
        let (key, marker) = (self.locate(swap.key), self.locate(MARKER));
        let arguments = |command: &mut Cmd| {
            command.arg(2 + usize::from(guard.is_some()));
            command.arg(&key).arg(guard.as_ref().map(|(key, _)| key)).arg(&marker);
            command.arg(self.min_replicas()).arg(&epoch);
            command.arg(expected).arg(swap.hint.as_str()).arg(swap.body);
            command.arg(guard.as_ref().map(|(_, (_, version))| version));
        };
        let room = (10, key.len() * 3 + expected.len() + swap.body.map_or(0, <[u8]>::len) + 256);
        let target = on.map_or(Target::Key(&key), Target::Same);
        let reply = SWAP_IN_EPOCH.run(link, target, room, arguments).await?;
        let (epoch, reply): (String, Value) = link.parse(reply.map_err(|it| link.failed(&it))?)?;
        let senseless = |_| link.error(Failure::Unknown, "a script's reply makes no sense");
        Ok((u64::from_str_radix(&epoch, 16).map_err(senseless)?, reply))
    }

    fn held(&self, epoch: u64, reply: Value) -> Result<Option<Object>, StoreError> {
        Ok(self.namespace.link.parse::<Option<Vec<u8>>>(reply)?.map(|body| {
            let version = in_epoch(epoch, version_of(&body).as_str());
            Object::new(body, version)
        }))
    }

    pub(super) fn min_replicas(&self) -> u16 {
        self.recovery.map_or(0, |recovery| recovery.min_replicas)
    }
}

fn in_epoch(epoch: u64, within: &str) -> Version {
    Version::from_protocol(protocol::Version::in_epoch(epoch, within))
}

/// A version with no epoch is not one of this store's, and matches nothing.
fn split(version: &Version) -> (Option<u64>, &str) {
    let parts = protocol::Version::split(version.as_str());
    parts.map_or((None, NEVER), |(epoch, within)| (Some(epoch), within))
}
