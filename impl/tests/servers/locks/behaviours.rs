//! One pass over each thing that a lock can do.

use std::time::{Duration, SystemTime};

use leasehold::{ErrorKind, Guard, Lock, LostReason};
use leasehold_testkit::PATIENCE;
use tokio::time::timeout;

use super::site::{LONG_LEASE, Site, assert_empties, is_busy, take};
use crate::common::SECRET;

pub(super) async fn all(site: &Site) {
    tokio::join!(
        Box::pin(preemption(site)),
        Box::pin(takeover(site)),
        Box::pin(forced_release(site)),
        Box::pin(shared(site)),
        Box::pin(permits(site)),
        Box::pin(several_locks(site)),
        Box::pin(reentrancy(site)),
        Box::pin(detached(site)),
        Box::pin(election(site)),
        Box::pin(minimum_hold(site)),
        Box::pin(maximum_hold(site)),
    );
}

async fn assert_told_to_leave(holder: &Guard) {
    timeout(PATIENCE, holder.revoked()).await.expect("the holder is told");
    assert!(holder.is_revoked() && holder.is_valid());
    assert_eq!(holder.renew().await.unwrap_err().kind(), ErrorKind::Lost);
}

/// `rival` revokes `holder`, and enters only once that has left.
async fn assert_takes_over(holder: Guard, rival: Lock) {
    let (rival, token) = (tokio::spawn(take(rival)), holder.token());
    assert_told_to_leave(&holder).await;
    assert!(!rival.is_finished());
    holder.release().await.unwrap();
    assert!(rival.await.unwrap().token() > token);
}

async fn preemption(site: &Site) {
    let [low, high] = site.lockers();
    let holder = take(low.lock("preempt").renew_every(site.quick_beat())).await;
    assert_takes_over(holder, high.lock("preempt").priority(1).preempt()).await;
}

async fn takeover(site: &Site) {
    let [first, stranger, second] = site.lockers();
    let holder = take(first.lock("password").password(SECRET).renew_every(site.quick_beat())).await;
    let wrong = site.enqueue("password", stranger.lock("password").password("guess")).await;
    assert!(!first.status("password").await.unwrap().holders[0].revoked);
    // The stranger keeps what it is granted, so only a claim that goes ahead of it ever enters.
    assert_takes_over(holder, second.lock("password").password(SECRET)).await;
    wrong.await.unwrap().release().await.unwrap();
}

async fn forced_release(site: &Site) {
    let [holder, operator] = site.lockers();
    let guard = take(holder.lock("force").renew_every(site.quick_beat())).await;
    assert_eq!(operator.force_release("force", None).await.unwrap()[0].id, guard.id());
    assert_told_to_leave(&guard).await;
    guard.release().await.unwrap();
    operator.wait("force", Some(PATIENCE)).await.unwrap();
}

async fn shared(site: &Site) {
    let [one, two, writer] = site.lockers();
    let first = take(one.lock("shared").shared()).await;
    let second = take(two.lock("shared").shared()).await;
    let writing = site.enqueue("shared", writer.lock("shared")).await;
    first.release().await.unwrap();
    assert!(writer.status("shared").await.unwrap().is_held_by(second.id()));
    assert!(!writing.is_finished());
    second.release().await.unwrap();
    let _written = writing.await.unwrap();
    assert!(is_busy(one.lock("shared").shared()).await);
}

async fn permits(site: &Site) {
    let [one, two, three] = site.lockers();
    let most = take(one.lock("permits").permits(2, 3)).await;
    let rest = take(two.lock("permits").permits(1, 3)).await;
    assert!(is_busy(three.lock("permits").permits(1, 3)).await);
    most.release().await.unwrap();
    let _freed = take(three.lock("permits").permits(2, 3)).await;
    assert!(rest.is_valid());
}

async fn several_locks(site: &Site) {
    let [one, two] = site.lockers();
    let both = take(one.lock_all(["several/b", "several/a"])).await;
    let listed = two.list("several/").await.unwrap().locks;
    let held: Vec<_> = listed.iter().rev().map(|it| (&*it.name, it.holders[0].token)).collect();
    let tokens: Vec<_> = both.tokens().map(|(name, token)| (name, Some(token))).collect();
    assert_eq!(held, tokens);

    assert!(is_busy(two.lock_all(["several/0", "several/b"])).await);
    assert_empties(&one, "several/0").await;
    both.release().await.unwrap();
    assert!(!is_busy(two.lock_all(["several/a", "several/b"])).await);
}

async fn reentrancy(site: &Site) {
    let locker = site.locker();
    let handle = locker.handle();
    let outer = take(handle.lock("nested")).await;
    let inner = take(handle.lock("nested")).await;
    assert_eq!(inner.token(), outer.token());
    outer.release().await.unwrap();
    assert!(locker.is_locked("nested").await.unwrap());
    inner.release().await.unwrap();
    assert!(!locker.is_locked("nested").await.unwrap());
}

async fn detached(site: &Site) {
    let [first, second] = site.lockers();
    let lease = first.lock("detached").acquire_detached(LONG_LEASE).await.unwrap();
    first.close().await;
    assert!(is_busy(second.lock("detached")).await);
    let renewed = second.renew("detached", &lease.id, Some(LONG_LEASE * 2)).await.unwrap();
    assert!(renewed.token == lease.token && renewed.expires_at > lease.expires_at);

    let resumed = second.lock("detached").resume(&lease.id).await.unwrap();
    assert_eq!(resumed.token(), lease.token);
    let again = resumed.detach(LONG_LEASE).await.unwrap();
    let stranger = second.release("detached", "another id").await;
    assert_eq!(stranger.unwrap_err().kind(), ErrorKind::NotHeld);
    second.release("detached", &again.id).await.unwrap();
    assert!(!second.is_locked("detached").await.unwrap());
}

async fn election(site: &Site) {
    let [one, two, onlooker] = site.lockers().map(|locker| locker.election("election"));
    let mut observer = onlooker.observe();
    let mut next = async || timeout(PATIENCE, observer.next()).await.unwrap().unwrap()?.tag;
    assert_eq!(next().await, None);
    let leading = take(one.campaign("one")).await;
    assert_eq!(next().await.as_deref(), Some("one"));
    let standing = site.enqueue("election", two.campaign("two")).await;
    leading.release().await.unwrap();
    assert_eq!(next().await.as_deref(), Some("two"));
    standing.await.unwrap().release().await.unwrap();
    assert_eq!(next().await, None);
}

async fn minimum_hold(site: &Site) {
    let ([one, two], hold) = (site.lockers(), Duration::from_secs(4));
    let asked = SystemTime::now();
    take(one.lock("at least").hold_at_least(hold)).await.release().await.unwrap();
    one.close().await;
    let _next = take(two.lock("at least")).await;
    assert!(asked.elapsed().unwrap() >= hold);
}

async fn maximum_hold(site: &Site) {
    let [one, two] = site.lockers();
    let lock = one.lock("at most").lease(Duration::from_secs(12));
    let hung = take(lock.hold_at_most(Duration::from_secs(2))).await;
    let next = take(two.lock("at most")).await;
    assert_eq!(hung.check().unwrap_err().reason(), LostReason::HeldTooLong);
    assert!(next.token() > hung.token());
}
