//! The requests that single calls make. They are exact, so they are tests as well as figures.

use std::time::Duration;

use crate::{Error, Requests, Site};

/// Long enough for a subscription to begin, or for a hint to cause a read.
const SETTLE: Duration = Duration::from_secs(2);

/// Each includes making the `Locker`, in a namespace that has been probed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Counts {
    /// To lock and unlock a name that this `Locker` wrote last.
    pub remembered: Requests,
    /// To lock and unlock a known name in a new process.
    pub known: Requests,
    /// To lock and unlock a new name.
    pub new: Requests,
    /// To lock and unlock a new name, after this `Locker`'s last two were new.
    pub next_new: Requests,
    /// To renew.
    pub renewal: Requests,
    /// To try a held lock in a new process.
    pub failed_try: Requests,
}

impl Counts {
    /// Makes each call on `site`, which must not have been used for this before.
    pub async fn measure(site: &Site) -> Result<Self, Error> {
        let cycle_anew = async |name| {
            let locker = site.locker().await?;
            locker.lock(name).acquire().await?.release().await?;
            locker.close().await;
            Ok(())
        };
        cycle_anew("first").await?;
        let new = count(site, cycle_anew("second")).await?;
        let known = count(site, cycle_anew("second")).await?;

        let locker = site.locker().await?;
        let cycle = async |name| Ok(locker.lock(name).acquire().await?.release().await?);
        cycle("second").await?;
        let remembered = count(site, cycle("second")).await?;
        cycle("third").await?;
        cycle("fourth").await?;
        let next_new = count(site, cycle("fifth")).await?;

        let guard = locker.lock("fifth").acquire().await?;
        // By the time of a real renewal, a holder is listening for hints.
        tokio::time::sleep(SETTLE).await;
        let renewal = count(site, async {
            guard.renew().await?;
            tokio::time::sleep(SETTLE).await;
            Ok(())
        })
        .await?;
        let failed_try = count(site, async {
            match site.locker().await?.lock("fifth").try_acquire().await? {
                None => Ok(()),
                Some(_) => Err(Error::Failed("a held lock was granted".into())),
            }
        })
        .await?;
        guard.release().await?;
        Ok(Self { remembered, known, new, next_new, renewal, failed_try })
    }
}

async fn count(
    site: &Site,
    call: impl Future<Output = Result<(), Error>>,
) -> Result<Requests, Error> {
    let before = site.requests();
    call.await?;
    Ok(site.requests() - before)
}
