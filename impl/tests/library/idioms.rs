//! The forms that Rust users reach for.

use futures_util::StreamExt;
use leasehold::stores::MemoryStore;
use leasehold::{EventKind, NamedLock, Token};

use crate::support::*;

#[tokio::test]
async fn a_named_lock_keeps_its_settings_for_every_clone_and_call() {
    let locks = locker(&MemoryStore::new());
    let named: NamedLock = locks.lock(NAME).tag("nightly").reusable();
    let guard = (&named).await.unwrap();
    assert_eq!(locks.status(NAME).await.unwrap().holders[0].tag.as_deref(), Some("nightly"));
    assert!(named.try_acquire().await.unwrap().is_none());

    let (clone, first) = (named.clone(), guard.token());
    let next = tokio::spawn(async move { clone.with(async |lease| lease.token()).await });
    guard.release().await.unwrap();
    assert!(next.await.unwrap().unwrap() > first);
}

#[tokio::test]
async fn events_are_a_stream_that_ends_with_its_locker() {
    let locks = locker(&MemoryStore::new());
    let events = locks.events();
    locks.lock(NAME).await.unwrap().release().await.unwrap();
    drop(locks);
    let kinds: Vec<_> = events.map(|event| event.kind).collect().await;
    assert!(matches!(kinds[..], [EventKind::Granted { .. }, EventKind::Released]), "{kinds:?}");
}

#[tokio::test]
async fn an_observer_is_a_stream_of_leaders() {
    let election = locker(&MemoryStore::new()).election(NAME);
    let mut leaders = election.observe().map(|leader| leader.unwrap().and_then(|it| it.tag));
    assert_eq!(leaders.next().await, Some(None));
    let leadership = election.campaign("node-7").await.unwrap();
    assert_eq!(leaders.next().await, Some(Some("node-7".to_owned())));
    leadership.release().await.unwrap();
    assert_eq!(leaders.next().await, Some(None));
}

#[tokio::test]
async fn a_token_survives_the_trip_through_a_number_and_through_json() {
    let token = locker(&MemoryStore::new()).lock(NAME).await.unwrap().token();
    assert_eq!(Token::from(u64::from(token)), token);
    let json = serde_json::to_string(&token).unwrap();
    assert_eq!((serde_json::from_str::<Token>(&json).unwrap(), json), (token, token.to_string()));
}
