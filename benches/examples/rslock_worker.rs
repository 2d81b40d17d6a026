//! Answers `leasehold audit` for the rslock crate. The check is the lock's own `validity_time`.

use std::env::var;
use std::error::Error;
use std::io::stdin;
use std::time::{Duration, Instant};

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let (name, lease) = (var("LOCK_NAME")?, Duration::from_secs_f64(var("LOCK_LEASE")?.parse()?));
    let servers = var("LOCK_SERVERS")?.split(',').map(|it| format!("redis://{it}")).collect();
    let mut manager = rslock::LockManager::new(servers);
    manager.set_retry(1, Duration::from_millis(1));
    let mut held = None;
    println!("ready");
    for question in stdin().lines() {
        let answer = match question?.as_str() {
            "acquire" => {
                held =
                    manager.lock(name.as_bytes(), lease).await.ok().map(|it| (it, Instant::now()));
                if held.is_some() { "acquired" } else { "busy" }.to_owned()
            }
            "check" => held
                .as_ref()
                .and_then(|(lock, since)| {
                    Duration::from_millis(lock.validity_time as u64).checked_sub(since.elapsed())
                })
                .map_or("lost".to_owned(), |left| format!("held {}", left.as_secs_f64())),
            _ => {
                if let Some((lock, _)) = held.take() {
                    manager.unlock(&lock).await;
                }
                "released".to_owned()
            }
        };
        println!("{answer}");
    }
    Ok(())
}
