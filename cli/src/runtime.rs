//! The async runtime of a command.

use crate::exit::Outcome;

/// Runs `command` on this thread.
pub(crate) fn block_on<T>(command: impl Future<Output = Outcome<T>>) -> Outcome<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(command);
    // Dropping it would wait for a request that was given up, such as a read of a hung mount.
    runtime.shutdown_background();
    outcome
}
