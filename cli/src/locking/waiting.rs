//! Says why a wait is taking long.

use std::cell::RefCell;
use std::convert::Infallible;
use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use indicatif::ProgressBar;
use leasehold::{Error, Locker};
use tokio::time::{sleep, timeout};

use super::view;
use crate::output::Output;
use crate::{platform, progress};

/// Most locks are free, and are taken in silence.
const FIRST_LOOK: Duration = Duration::from_millis(500);
const LOOK_EVERY: Duration = Duration::from_secs(2);
/// Trouble with the store is reported once it has been seen this often in a row, so that one failed
/// request is no news, and then again after so many more.
const CHECK_STORE_EVERY: Duration = Duration::from_millis(250);
const CHECKS_TO_WARN: u32 = 4;
const CHECKS_TO_REPEAT: u32 = 240;

type Spinner = RefCell<Option<ProgressBar>>;

/// Awaits `wait`. Meanwhile it reports trouble with the store and, unless it is `quiet`, tells a person
/// at the terminal for whom and for how long.
pub(crate) async fn announced<T>(
    locks: &Locker,
    names: &[String],
    quiet: bool,
    wait: impl Future<Output = T>,
) -> T {
    let spinner = RefCell::new(None);
    tokio::select! {
        biased;
        done = wait => done,
        never = report_store(locks, names, &spinner) => match never {},
        never = announce(locks, names, &spinner), if !quiet && io::stderr().is_terminal() => match never {},
    }
}

fn store_error(locks: &Locker, names: &[String]) -> Option<Error> {
    names.iter().find_map(|name| locks.store_error(name))
}

async fn report_store(locks: &Locker, names: &[String], spinner: &Spinner) -> Infallible {
    let mut checks = 0;
    loop {
        sleep(CHECK_STORE_EVERY).await;
        let error = store_error(locks, names);
        checks = if error.is_some() { checks % CHECKS_TO_REPEAT + 1 } else { 0 };
        if let Some(error) = error.filter(|_| checks == CHECKS_TO_WARN) {
            // The next look draws it again, below the warning.
            spinner.take();
            Output::new(false)
                .warn(format_args!("still waiting for {}: {error}", names.join(", ")));
        }
    }
}

async fn announce(locks: &Locker, names: &[String], spinner: &Spinner) -> Infallible {
    sleep(FIRST_LOOK).await;
    let start = Instant::now();
    loop {
        let message = match timeout(LOOK_EVERY, view::obstacle(locks, names)).await {
            Ok(Ok(Some(status))) => format!("waiting for {}", view::headline(&status)),
            Ok(Ok(None)) if store_error(locks, names).is_some() => {
                "waiting for the store".to_owned()
            }
            Ok(Ok(None)) => "waiting for a turn".to_owned(),
            _ => "waiting for the store, which is not answering".to_owned(),
        };
        // A job in the background must not draw over the prompt.
        if platform::is_in_foreground() {
            let new = || progress::spinner().with_elapsed(start.elapsed());
            spinner.borrow_mut().get_or_insert_with(new).set_message(message);
        } else {
            spinner.take();
        }
        sleep(LOOK_EVERY).await;
    }
}
