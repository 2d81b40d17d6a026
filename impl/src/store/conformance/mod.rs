//! The tests that every [`Store`] must pass.
//!
//! ```
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! use leasehold::store::conformance;
//! use leasehold::stores::MemoryStore;
//!
//! let report = conformance::run(&MemoryStore::new()).await?;
//! assert!(report.safe_deletes);
//! # Ok(())
//! # }
//! ```

mod checks;
mod subject;

use futures_util::future::join;

use self::subject::Subject;
use super::Store;

/// What a store that passed was found to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// Whether it refuses a delete that names an old version, and a write that names a version of a
    /// missing key. If not, it is still safe to lock on, but the records of free locks are never
    /// removed from it.
    pub safe_deletes: bool,
}

/// The first check that a store failed.
#[derive(Clone, Debug, thiserror::Error)]
#[error("the store failed the check `{check}`: {detail}")]
pub struct Failed {
    check: &'static str,
    detail: String,
}

impl Failed {
    /// The name of the check, such as `racing writers`.
    pub fn check(&self) -> &'static str {
        self.check
    }
}

/// Runs every check against `store`, in about 2,500 requests.
///
/// The suite writes only keys that begin with `conformance-` or `probe-` and a random number, so
/// it can run beside live locks. It removes them whether it passes or fails, and so needs the
/// permission to delete. It keeps to the store's write interval and repeats a request that was not
/// applied; a write whose outcome is unknown fails the check.
///
/// # Cancel safety
///
/// Cancelling leaves the suite's keys behind.
pub async fn run(store: &dyn Store) -> Result<Report, Failed> {
    let subject = Subject::new(store);
    let report = run_checks(&subject).await;
    let cleaned = named("cleanup", subject.clean().await);
    report.and_then(|report| cleaned.map(|()| report))
}

async fn run_checks(subject: &Subject<'_>) -> Result<Report, Failed> {
    named("dropped first request", checks::dropped_first_request(subject).await)?;
    let safe_deletes = named("conditions", checks::conditions(subject).await)?;
    named("bodies", checks::bodies(subject).await)?;
    named("stale versions", checks::stale_versions(subject).await)?;
    named("identical bodies", checks::identical_bodies(subject).await)?;
    named("missing key", checks::missing_key(subject, safe_deletes).await)?;
    let rest = async {
        if safe_deletes {
            named("safe deletes", checks::safe_deletes(subject).await)?;
        }
        named("dropped requests", checks::dropped_requests(subject).await)?;
        named("awkward names", checks::awkward_names(subject).await)?;
        named("paged listing", checks::paged_listing(subject).await)
    };
    // A server can spend a long time idle over a race.
    let (races, rest) = join(checks::racing_writers(subject), rest).await;
    named("racing writers", races).and(rest)?;
    Ok(Report { safe_deletes })
}

fn named<T>(check: &'static str, outcome: Result<T, String>) -> Result<T, Failed> {
    outcome.map_err(|detail| Failed { check, detail })
}
