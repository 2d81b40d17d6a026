//! A holder can stall between checking its guard and writing. Only the token stops its late write.
//!
//! `cargo run -p leasehold --example fenced_write`, on `LEASEHOLD_STORE` or else in memory.

use std::error::Error;
use std::time::Duration;

use leasehold::{Locker, Token};

/// Stands for a database row with a `token` column, where each method is one atomic statement.
#[derive(Default)]
struct Account {
    balance: u64,
    highest: u64,
}

impl Account {
    fn admit(&mut self, token: Token) -> Result<(), String> {
        if token.get() < self.highest {
            return Err(format!("token {token} is below {}", self.highest));
        }
        self.highest = token.get();
        Ok(())
    }

    /// A read records its token too. Otherwise a late write could land between a successor's read and
    /// its write, and be overwritten.
    fn read(&mut self, token: Token) -> Result<u64, String> {
        self.admit(token).map(|()| self.balance)
    }

    fn write(&mut self, token: Token, balance: u64) -> Result<(), String> {
        self.admit(token).map(|()| self.balance = balance)
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let url = std::env::var("LEASEHOLD_STORE").unwrap_or("memory://".into());
    let locks = Locker::connect(&url).await?;
    let mut account = Account::default();

    // The first holder reads, and then stalls until its lease is over.
    let lock = locks.lock("examples/account");
    let stalled = lock.clone().hold_at_most(Duration::from_millis(200)).acquire().await?;
    let stale_balance = account.read(stalled.token())?;

    let successor = lock.acquire().await?;
    let balance = account.read(successor.token())?;
    assert!(!stalled.is_valid() && successor.after_unclean());

    let refusal = account.write(stalled.token(), stale_balance + 1).unwrap_err();
    println!("the late write was refused: {refusal}");
    account.write(successor.token(), balance + 100)?;
    assert_eq!(account.balance, 100);

    successor.release().await?;
    locks.close().await;
    Ok(())
}
