//! Takeover passwords. Only a salted Argon2id hash is ever stored.

use std::fmt;
use std::sync::Arc;

use argon2::{Argon2, Params, PasswordHash, PasswordHasher, PasswordVerifier};
use tokio::sync::oneshot;

use super::host::Host;
use crate::types::Error;

/// A hash in a record sets the cost of checking it, so costlier ones are taken not to match.
const MAX_MEMORY_KIB: u32 = 64 * 1024;
const MAX_PASSES: u32 = 8;

#[derive(Clone)]
pub(crate) struct Password(Arc<str>);

impl Password {
    pub(crate) fn new(password: &str) -> Self {
        Self(password.into())
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    pub(crate) async fn hash(&self, host: &dyn Host) -> Result<String, Error> {
        let salt = [host.random().to_le_bytes(), host.random().to_le_bytes()].concat();
        let params = Params::new(host.password_cost(), Params::DEFAULT_T_COST, 1, None)
            .map_err(Error::invalid)?;
        let (password, (sender, hashed)) = (self.clone(), oneshot::channel());
        host.compute(Box::new(move || {
            // The call may have been cancelled while this waited its turn.
            if sender.is_closed() {
                return;
            }
            let hash = Argon2::from(params).hash_password_with_salt(password.0.as_bytes(), &salt);
            let _ = sender.send(hash.map(|hash| hash.to_string()));
        }));
        hashed.await.map_err(|_| Error::closed())?.map_err(Error::invalid)
    }

    /// Slow by design.
    pub(crate) fn matches(&self, hash: &str) -> bool {
        let Ok(hash) = PasswordHash::new(hash) else { return false };
        let affordable =
            |params: Params| params.m_cost() <= MAX_MEMORY_KIB && params.t_cost() <= MAX_PASSES;
        Params::try_from(&hash).is_ok_and(affordable)
            && Argon2::default().verify_password(self.0.as_bytes(), &hash).is_ok()
    }
}

impl fmt::Debug for Password {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Password(..)")
    }
}
