use std::time::Duration;

use leasehold::Locker;
use tokio::time::sleep;

use super::About;
use crate::args;
use crate::exit::{Failure, Outcome};
use crate::platform::Interrupts;
use crate::runtime::block_on;

const VARIABLE: &str = "LEASEHOLD_STORE";

/// One interrupt often arrives twice, so a second is obeyed only after this long.
const TIME_TO_WITHDRAW: Duration = Duration::from_secs(1);

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Store")]
pub(crate) struct StoreArgs {
    /// Where the locks are: local, file:///DIR, redis://HOST, postgres://HOST/DB, mongodb://HOST/DB,
    /// etcd://HOST, k8s://NAMESPACE, s3://BUCKET, dynamodb://TABLE, gs://BUCKET or az://CONTAINER
    #[arg(long, value_name = "URL", env = VARIABLE, hide_env_values = true)]
    store: Option<String>,

    /// Fail if the store does not answer for this long. Once it has answered, a wait for a lock
    /// goes on through any outage
    #[arg(long, value_name = "DURATION", value_parser = args::duration, default_value = "10s")]
    connect_timeout: Duration,
}

impl StoreArgs {
    /// For messages about these locks, of which there must be at least one.
    pub(crate) fn about<'a>(&self, names: &'a [String]) -> About<'a> {
        About { names, is_any: false, needs_store: self.store != std::env::var(VARIABLE).ok() }
    }

    /// Runs a command that makes no claim, and so may be killed at any point.
    pub(crate) fn using(&self, command: impl AsyncFnOnce(&Locker) -> Outcome) -> Outcome {
        block_on(async { command(&self.connect().await?).await })
    }

    /// Runs a command that makes claims, and withdraws whatever it leaves behind.
    pub(crate) fn claiming(
        &self,
        command: impl AsyncFnOnce(&Locker, &mut Interrupts) -> Outcome,
    ) -> Outcome {
        block_on(async {
            let locks = self.connect().await?;
            let mut interrupts = Interrupts::catch()?;
            let outcome = command(&locks, &mut interrupts).await;
            let insisted = async {
                sleep(TIME_TO_WITHDRAW).await;
                interrupts.next().await
            };
            tokio::select! { () = locks.close() => {}, _ = insisted => {} }
            outcome.inspect(|&exit| interrupts.pass_to_shell(exit))
        })
    }

    async fn connect(&self) -> Outcome<Locker> {
        // Fifty hosts that each fell back to a local lock would all succeed.
        let url = self.store.as_deref().filter(|url| !url.trim().is_empty()).ok_or_else(|| {
            Failure::usage(
                "no store: give --store URL or set LEASEHOLD_STORE; for one user on this host \
                 alone, use --store local",
            )
        })?;
        Ok(Locker::builder().connect_timeout(self.connect_timeout).connect(url).await?)
    }
}
