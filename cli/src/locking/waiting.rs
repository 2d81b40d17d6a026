use std::convert::Infallible;
use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use leasehold::Locker;
use tokio::time::{sleep, timeout};

use super::view;
use crate::{platform, progress};

/// Most locks are free, and are taken in silence.
const FIRST_LOOK: Duration = Duration::from_millis(500);
const LOOK_EVERY: Duration = Duration::from_secs(2);

/// Awaits `wait`, and meanwhile tells a person at the terminal for whom and for how long.
pub(crate) async fn announced<T>(
    locks: &Locker,
    names: &[String],
    wait: impl Future<Output = T>,
) -> T {
    tokio::select! {
        biased;
        done = wait => done,
        never = announce(locks, names), if io::stderr().is_terminal() => match never {},
    }
}

async fn announce(locks: &Locker, names: &[String]) -> Infallible {
    sleep(FIRST_LOOK).await;
    let (start, mut spinner) = (Instant::now(), None);
    loop {
        let message = match timeout(LOOK_EVERY, view::obstacle(locks, names)).await {
            Ok(Ok(Some(status))) => format!("waiting for {}", view::headline(&status)),
            Ok(Ok(None)) => "waiting for a turn".to_owned(),
            _ => "waiting for the store, which is not answering".to_owned(),
        };
        // A job in the background must not draw over the prompt.
        if platform::is_in_foreground() {
            let new = || progress::spinner().with_elapsed(start.elapsed());
            spinner.get_or_insert_with(new).set_message(message);
        } else {
            spinner = None;
        }
        sleep(LOOK_EVERY).await;
    }
}
