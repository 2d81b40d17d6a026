use leasehold::{ErrorKind, Lease, Locker, Token};

use super::About;
use crate::exit::{Failure, Outcome};

const VARIABLE: &str = "LEASEHOLD_HELD";

/// The names and tokens of the locks held by the `run`s that this process is inside.
#[derive(Debug)]
pub(crate) struct Enclosing(Vec<(String, u64)>);

impl Enclosing {
    pub(crate) fn from_environment() -> Self {
        let held = std::env::var(VARIABLE).ok().and_then(|json| serde_json::from_str(&json).ok());
        Self(held.unwrap_or_default())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The token with which the innermost of them holds `name`.
    pub(crate) fn token_of(&self, name: &str) -> Option<Token> {
        self.0.iter().rfind(|(held, _)| held == name).map(|(_, token)| Token::from(*token))
    }

    /// The variable for a command that also runs under `lease`.
    pub(crate) fn with(mut self, lease: &Lease) -> (&'static str, String) {
        self.0.extend(lease.tokens().map(|(name, token)| (name.to_owned(), token.get())));
        (VARIABLE, serde_json::json!(self.0).to_string())
    }

    /// The name and claim id of each of these locks that is still held in this store. Fails if waiting
    /// for the locks that the command is about would be waiting for this very process to end.
    ///
    /// The store is asked, since a name may be another store's, or that `run` may be long over.
    pub(crate) async fn refuse_to_wait_for(
        &self,
        locks: &Locker,
        About { names, is_any, .. }: About<'_>,
    ) -> Outcome<Vec<(String, String)>> {
        let mut held = Vec::new();
        for (name, token) in &self.0 {
            let status = match locks.status(name).await {
                Err(error) if error.kind() == ErrorKind::Damaged => continue,
                status => status?,
            };
            let mut holders = status.holders.iter();
            let ours = holders.find(|claim| claim.token.map(u64::from) == Some(*token));
            let Some(claim) = ours.filter(|claim| status.is_held_by(&claim.id)) else { continue };
            held.push((name.clone(), claim.id.clone()));
            let is_held = |name: &String| held.iter().any(|(held, _)| held == name);
            if names.contains(name) && (!is_any || names.iter().all(is_held)) {
                return Err(Failure::usage(format_args!(
                    "lock {name:?} is held by the `leasehold run` that this command is inside, so \
                     it would wait for itself; leave the inner call out, or name all the locks in one `run`"
                )));
            }
        }
        Ok(held)
    }
}
