//! One function a check.

use std::collections::BTreeSet;

use futures_util::FutureExt;
use futures_util::future::{join, join_all};

use super::subject::{Checked, Subject, for_each, nonce};
use crate::store::probe::probe;
use crate::store::{Bytes, Deleted, Object, Version, Written};

const RACERS: usize = 8;
const ROUNDS: usize = 4;
const LISTED: usize = 1050;
const MAX_KEY: usize = 128;

/// A request that is dropped while the store connects leaves it able to connect.
pub(super) async fn dropped_first_request(s: &Subject<'_>) -> Checked {
    let key = s.key("never-written");
    s.store.read(&key).now_or_never();
    holds(s, &key, None).await
}

/// Returns whether deletes are safe.
pub(super) async fn conditions(s: &Subject<'_>) -> Checked<bool> {
    let pause = |time| tokio::time::sleep(time).boxed();
    let probe = s.repeat("the probe", || probe(s.store, nonce(), None, pause)).await?;
    ensure(
        probe.conditions,
        "a second create or a stale write was applied, or a good one refused",
    )?;
    Ok(probe.safe_deletes)
}

pub(super) async fn bodies(s: &Subject<'_>) -> Checked {
    let key = s.key("bodies");
    let awkward =
        "{ \"$set\" : \"é 🔒 \\u0000 \\\" %s\",\r\n\t\"a.b\": 1.0, \"_id\": 9007199254740993 }\n";
    let largest = format!("\"{}\"", "x".repeat(s.store.limits().max_body.saturating_sub(2)));
    let mut version = None;
    for body in [awkward.into(), largest.into(), "{}".into()] {
        let object = applied(s, &key, body, version.as_ref()).await?;
        holds(s, &key, Some(&object)).await?;
        version = Some(object.version);
    }
    Ok(())
}

pub(super) async fn stale_versions(s: &Subject<'_>) -> Checked {
    let key = s.key("stale");
    let first = applied(s, &key, s.body(), None).await?;
    let second = applied(s, &key, s.body(), Some(&first.version)).await?;
    ensure(first.version != second.version, "two writes had one version")?;
    refused(s, &key, s.body(), Some(&first.version), Some(&second)).await?;
    refused(s, &key, s.body(), None, Some(&second)).await?;

    deleted(s, &key, &second.version).await?;
    let third = applied(s, &key, s.body(), None).await?;
    for old in [first, second] {
        ensure(old.version != third.version, "a version came back after a delete")?;
        refused(s, &key, s.body(), Some(&old.version), Some(&third)).await?;
    }
    Ok(())
}

/// Only the version decides, even where the body is what the key already holds.
pub(super) async fn identical_bodies(s: &Subject<'_>) -> Checked {
    let (key, twin) = (s.key("identical"), s.key("identical-twin"));
    let first = applied(s, &key, s.body(), None).await?;
    let copy = applied(s, &twin, first.body.clone(), None).await?;
    refused(s, &key, first.body.clone(), None, Some(&first)).await?;
    let second = applied(s, &key, s.body(), Some(&first.version)).await?;
    refused(s, &key, second.body.clone(), Some(&first.version), Some(&second)).await?;
    let again = applied(s, &key, second.body, Some(&second.version)).await?;
    holds(s, &key, Some(&again)).await?;
    holds(s, &twin, Some(&copy)).await
}

pub(super) async fn missing_key(s: &Subject<'_>, safe_deletes: bool) -> Checked {
    let (key, never_written) = (s.key("missing"), s.key("never-written"));
    holds(s, &key, None).await?;
    let gone = applied(s, &key, s.body(), None).await?.version;
    deleted(s, &key, &gone).await?;
    if safe_deletes {
        refused(s, &key, s.body(), Some(&gone), None).await?;
        refused(s, &never_written, s.body(), Some(&gone), None).await?;
        // Some stores report success for deleting nothing, which harms nobody.
        s.delete(&key, &gone).await?;
    }
    holds(s, &key, None).await
}

/// Each race has a key of its own and all run at once, since some servers take many seconds over one.
pub(super) async fn racing_writers(s: &Subject<'_>) -> Checked {
    join_all((0..ROUNDS).map(|round| race_writers(s, round))).await.into_iter().collect()
}

/// The first race is to create a key, and the others to replace one.
async fn race_writers(s: &Subject<'_>, round: usize) -> Checked {
    let key = s.key(&format!("race-{round}"));
    let version = match round {
        0 => None,
        _ => Some(applied(s, &key, s.body(), None).await?.version),
    };
    let bodies = [(); RACERS].map(|()| s.body());
    let writes = join_all(bodies.iter().map(|body| s.write(&key, body, version.as_ref()))).await;
    let mut winners = Vec::new();
    for (written, body) in writes.into_iter().zip(bodies) {
        if let Written::Applied(version) = written? {
            winners.push(Object::new(body, version));
        }
    }
    let [winner] = winners.as_slice() else {
        return Err(format!("{} of {RACERS} writes on one version won", winners.len()));
    };
    holds(s, &key, Some(winner)).await?;
    applied(s, &key, s.body(), Some(&winner.version)).await.map(drop)
}

pub(super) async fn safe_deletes(s: &Subject<'_>) -> Checked {
    let key = s.key("delete");
    let first = applied(s, &key, s.body(), None).await?;
    let second = applied(s, &key, s.body(), Some(&first.version)).await?;
    let stale = s.delete(&key, &first.version).await?;
    ensure(stale == Deleted::Refused, "a stale delete was applied")?;
    holds(s, &key, Some(&second)).await?;

    for round in 0..ROUNDS {
        let (key, body) = (s.key(&format!("delete-race-{round}")), s.body());
        let version = applied(s, &key, s.body(), None).await?.version;
        let race = join(s.delete(&key, &version), s.write(&key, &body, Some(&version))).await;
        let written = match race.1? {
            Written::Applied(version) => Some(Object::new(body, version)),
            _ => None,
        };
        let one_won = (race.0? == Deleted::Applied) != written.is_some();
        ensure(one_won, "a delete and a write on one version both won, or both lost")?;
        holds(s, &key, written.as_ref()).await?;
    }
    Ok(())
}

/// Later requests get their own answers, and do not wait for ever behind a dropped one.
pub(super) async fn dropped_requests(s: &Subject<'_>) -> Checked {
    let key = s.key("dropped");
    let object = applied(s, &key, s.body(), None).await?;
    s.store.read(&s.key("never-written")).now_or_never();
    // This write can only be refused, whenever it lands.
    s.store.write(&key, s.body(), None).now_or_never();
    holds(s, &key, Some(&object)).await?;
    applied(s, &key, s.body(), Some(&object.version)).await.map(drop)
}

/// Keys and prefixes are plain text, never a pattern, a path or the name of a side file.
pub(super) async fn awkward_names(s: &Subject<'_>) -> Checked {
    let prefix = s.key("name-");
    let longest = "z".repeat(MAX_KEY - prefix.len());
    let names =
        ["a", "a.b", "a_b", "a-b", "axb", "a..b", "a.json", "a.lock", "a.tmp", "0", &longest];
    let keys = names.map(|name| format!("{prefix}{name}"));
    let mut objects = Vec::new();
    for key in &keys {
        objects.push(applied(s, key, s.body(), None).await?);
    }
    for (key, object) in keys.iter().zip(&objects) {
        holds(s, key, Some(object)).await?;
    }
    // The first begins other keys, and the others begin with one.
    for absent in ["a.", "a.bc", "a.json.new"] {
        holds(s, &format!("{prefix}{absent}"), None).await?;
    }
    for start in ["", "a", "a.", "a_", "a.b", "b"] {
        let prefix = format!("{prefix}{start}");
        lists(s, &prefix, keys.iter().filter(|key| key.starts_with(&prefix)).cloned().collect())
            .await?;
    }
    let everything = s.list("").await?;
    ensure(keys.iter().all(|key| everything.contains(key)), "the empty prefix left out a key")
}

pub(super) async fn paged_listing(s: &Subject<'_>) -> Checked {
    let prefix = s.key("page-");
    let keys: BTreeSet<_> = (0..LISTED).map(|index| format!("{prefix}{index}")).collect();
    for_each(keys.clone(), |key| async move { applied(s, &key, s.body(), None).await.map(drop) })
        .await?;
    lists(s, &prefix, keys).await
}

async fn applied(
    s: &Subject<'_>,
    key: &str,
    body: Bytes,
    expected: Option<&Version>,
) -> Checked<Object> {
    match s.write(key, &body, expected).await? {
        Written::Applied(version) => Ok(Object::new(body, version)),
        _ => Err(format!("a write to {key} on its current version was refused")),
    }
}

async fn refused(
    s: &Subject<'_>,
    key: &str,
    body: Bytes,
    expected: Option<&Version>,
    current: Option<&Object>,
) -> Checked {
    match s.write(key, &body, expected).await? {
        Written::Applied(_) => Err(format!("a write to {key} on a wrong version was applied")),
        Written::RefusedWith(object) if object.as_ref() != current => {
            Err(format!("a refused write misreported what {key} holds"))
        }
        _ => holds(s, key, current).await,
    }
}

async fn deleted(s: &Subject<'_>, key: &str, version: &Version) -> Checked {
    let deleted = s.delete(key, version).await?;
    ensure(deleted == Deleted::Applied, "a delete of the current version was refused")?;
    holds(s, key, None).await
}

async fn holds(s: &Subject<'_>, key: &str, expected: Option<&Object>) -> Checked {
    let found = s.read(key).await?;
    if found.as_ref() == expected {
        return Ok(());
    }
    let describe = |object: Option<&Object>| match object {
        Some(Object { body, version, .. }) => format!("{} bytes at {version:?}", body.len()),
        None => "nothing".to_owned(),
    };
    let (found, expected) = (describe(found.as_ref()), describe(expected));
    Err(format!("a read of {key} gave {found}, not the last write's {expected}"))
}

async fn lists(s: &Subject<'_>, prefix: &str, expected: BTreeSet<String>) -> Checked {
    match s.list(prefix).await?.symmetric_difference(&expected).next() {
        Some(key) if expected.contains(key) => Err(format!("listing {prefix} left out {key}")),
        Some(key) => Err(format!("listing {prefix} gave {key}")),
        None => Ok(()),
    }
}

fn ensure(condition: bool, otherwise: &str) -> Checked {
    if condition { Ok(()) } else { Err(otherwise.to_owned()) }
}
