//! Each call, and the method of the library that answers it.

use std::future::pending;

use leasehold::{Lock, Locker, Token};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::holds::Holds;
use crate::options::{LockOptions, Seconds};
use crate::reply::{self, Failure, Reply};

#[derive(Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(crate) enum Call {
    Acquire {
        target: Target,
        options: Box<LockOptions>,
        wait: bool,
    },
    AcquireUpTo {
        target: Target,
        options: Box<LockOptions>,
        most: usize,
    },
    AcquireDetached {
        target: Target,
        options: Box<LockOptions>,
        wait: bool,
        lease: Seconds,
    },
    Resume {
        target: Target,
        options: Box<LockOptions>,
        id: String,
    },

    Release {
        hold: u64,
        exit_status: Option<i32>,
    },
    Abandon {
        hold: u64,
    },
    Detach {
        hold: u64,
        lease: Seconds,
    },
    Upgrade {
        hold: u64,
        timeout: Option<Seconds>,
    },
    Downgrade {
        hold: u64,
    },
    WaitLost {
        hold: u64,
        timeout: Option<Seconds>,
    },
    WaitRevoked {
        hold: u64,
        timeout: Option<Seconds>,
    },
    Get {
        holder: Holder,
    },
    Put {
        holder: Holder,
        #[serde(with = "hex")]
        hex: Vec<u8>,
    },

    Status {
        name: String,
    },
    List {
        prefix: String,
    },
    History {
        name: String,
    },
    Peek {
        name: String,
    },
    Leader {
        name: String,
    },
    NextLeader {
        name: String,
        after: Option<Token>,
    },
    RenewDetached {
        name: String,
        id: String,
        lease: Option<Seconds>,
    },
    ReleaseDetached {
        name: String,
        id: String,
    },
    ForceRelease {
        name: String,
        id: Option<String>,
        reason: Option<String>,
    },
    Close {},
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Target {
    One(String),
    All(Vec<String>),
    Any(Vec<String>),
    Campaign(String, String),
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Holder {
    Guard(u64, String),
    Detached(String, String),
}

impl Target {
    fn lock(self, locks: &Locker, options: LockOptions) -> Result<Lock, Failure> {
        options.apply(match self {
            Self::One(name) => locks.lock(name),
            Self::All(names) => locks.lock_all(names),
            Self::Any(names) => locks.lock_any(names),
            Self::Campaign(name, value) => locks.election(name).campaign(value),
        })
    }
}

impl Holder {
    async fn value(self, locks: &Locker, holds: &Holds) -> Result<leasehold::Value, Failure> {
        match self {
            Self::Detached(name, id) => Ok(locks.value_as(&name, &id).await?),
            Self::Guard(hold, name) => holds.lease(hold)?.value_of(&name).ok_or_else(|| {
                Failure::invalid(format_args!("this guard does not hold lock {name:?}"))
            }),
        }
    }
}

async fn within<T>(timeout: Option<Seconds>, wait: impl Future<Output = T>) -> Option<T> {
    let limit = async {
        match timeout {
            Some(timeout) => tokio::time::sleep(timeout.into()).await,
            None => pending().await,
        }
    };
    tokio::select! { biased; ended = wait => Some(ended), () = limit => None }
}

impl Call {
    pub(crate) async fn run(self, number: u32, locks: &Locker, holds: &Holds) -> Reply {
        let keep = |guard| holds.keep(number, guard);
        Ok(match self {
            Self::Acquire { target, options, wait } => match target.lock(locks, *options)? {
                lock if wait => keep(lock.acquire().await?),
                lock => lock.try_acquire().await?.map(keep).into(),
            },
            Self::AcquireUpTo { target, options, most } => target
                .lock(locks, *options)?
                .acquire_up_to(most)
                .await?
                .into_iter()
                .map(keep)
                .collect(),
            Self::AcquireDetached { target, options, wait, lease } => match target
                .lock(locks, *options)?
            {
                lock if wait => reply::detached(lock.acquire_detached(lease.into()).await?),
                lock => lock.try_acquire_detached(lease.into()).await?.map(reply::detached).into(),
            },
            Self::Resume { target, options, id } => {
                keep(target.lock(locks, *options)?.resume(&id).await?)
            }

            Self::Release { hold, exit_status } => match (holds.take(hold).await, exit_status) {
                (Some(guard), Some(status)) => guard.finish(status).await?.into(),
                (Some(guard), None) => guard.release().await?.into(),
                (None, _) => Value::Null,
            },
            Self::Abandon { hold } => holds.take(hold).await.map(leasehold::Guard::abandon).into(),
            Self::Detach { hold, lease } => {
                let guard = holds.take(hold).await.ok_or_else(crate::holds::released)?;
                reply::detached(guard.detach(lease.into()).await?)
            }
            Self::Upgrade { hold, timeout } => {
                let mut guard = holds.borrow(hold).await?;
                guard.upgrade(timeout.map(Into::into)).await?;
                holds.refresh(hold, &guard)
            }
            Self::Downgrade { hold } => {
                let mut guard = holds.borrow(hold).await?;
                guard.downgrade().await?;
                holds.refresh(hold, &guard)
            }
            Self::WaitLost { hold, timeout } => {
                match within(timeout, holds.lease(hold)?.lost()).await {
                    Some(lost) => return Err(lost.into()),
                    None => Value::Null,
                }
            }
            Self::WaitRevoked { hold, timeout } => {
                let lease = holds.lease(hold)?;
                let ended = async {
                    tokio::select! { () = lease.revoked() => {}, _ = lease.lost() => {} }
                };
                within(timeout, ended).await.is_some().into()
            }
            Self::Get { holder } => {
                holder.value(locks, holds).await?.get().await?.map(hex::encode).into()
            }
            Self::Put { holder, hex } => holder.value(locks, holds).await?.put(hex).await?.into(),

            Self::Status { name } => reply::status(locks.status(&name).await?),
            Self::List { prefix } => {
                let listing = locks.list(&prefix).await?;
                let unreadable: Vec<_> =
                    listing.unreadable.iter().map(ToString::to_string).collect();
                let locks: Value = listing.locks.into_iter().map(reply::status).collect();
                json!({ "locks": locks, "unreadable": unreadable })
            }
            Self::History { name } => {
                locks.history(&name).await?.into_iter().map(reply::past_hold).collect()
            }
            Self::Peek { name } => locks.peek(&name).await?.map(hex::encode).into(),
            Self::Leader { name } => locks.election(name).leader().await?.map(reply::claim).into(),
            Self::NextLeader { name, after } => {
                let mut leaders = locks.election(name).observe();
                loop {
                    let leader = leaders.next().await?;
                    if leader.as_ref().and_then(|leader| leader.token) != after {
                        break leader.map(reply::claim).into();
                    }
                }
            }
            Self::RenewDetached { name, id, lease } => {
                reply::detached(locks.renew(&name, &id, lease.map(Into::into)).await?)
            }
            Self::ReleaseDetached { name, id } => locks.release(&name, &id).await?.into(),
            Self::ForceRelease { name, id, reason } => {
                let force = id.into_iter().fold(locks.force(&name), leasehold::Force::id);
                let force = reason.into_iter().fold(force, leasehold::Force::reason);
                force.run().await?.into_iter().map(reply::claim).collect()
            }
            Self::Close {} => {
                holds.clear();
                locks.close().await;
                Value::Null
            }
        })
    }
}
