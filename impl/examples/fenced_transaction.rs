//! A PostgreSQL transaction that a stale holder cannot commit.
//!
//! `LEASEHOLD_STORE=postgres://localhost/db cargo run -p leasehold --features postgres --example fenced_transaction`
//!
//! It makes the table `example_accounts`, and drops it again.

use std::error::Error;
use std::time::Duration;

use leasehold::{Locker, Token};
use tokio_postgres::{Client, NoTls};

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

/// Adds to the balance, unless a later holder has been here. Returns whether it did.
async fn deposit(database: &mut Client, token: Token, amount: i64) -> Outcome<bool> {
    let transaction = database.transaction().await?;
    // The fence comes first. It locks the row until the commit, so no successor can slip in between.
    let fence = "UPDATE example_accounts SET token = $1 WHERE token <= $1";
    if transaction.execute(fence, &[&i64::try_from(token.get())?]).await? == 0 {
        return Ok(false);
    }
    transaction.execute("UPDATE example_accounts SET balance = balance + $1", &[&amount]).await?;
    transaction.commit().await?;
    Ok(true)
}

pub(crate) async fn run(url: &str) -> Outcome {
    let (mut database, connection) = tokio_postgres::connect(url, NoTls).await?;
    tokio::spawn(connection);
    let table = "CREATE TABLE example_accounts AS SELECT 0::bigint AS balance, 0::bigint AS token";
    database.batch_execute(table).await?;

    // The first holder stalls until its time is over, and a second takes the lock.
    let locks = Locker::connect(url).await?;
    let lock = locks.lock("examples/account");
    let stalled = lock.clone().hold_at_most(Duration::from_millis(200)).await?;
    let successor = lock.await?;
    assert!(deposit(&mut database, successor.token(), 100).await?);

    assert!(!deposit(&mut database, stalled.token(), 1).await?, "the late deposit is refused");
    let balance: i64 =
        database.query_one("SELECT balance FROM example_accounts", &[]).await?.get(0);
    println!("the balance is {balance}");
    assert_eq!(balance, 100);

    successor.release().await?;
    locks.close().await;
    Ok(database.batch_execute("DROP TABLE example_accounts").await?)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Outcome {
    run(&std::env::var("LEASEHOLD_STORE")
        .map_err(|_| "set LEASEHOLD_STORE to a postgres:// URL")?)
    .await
}
