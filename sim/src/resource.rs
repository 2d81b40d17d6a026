use std::sync::Arc;

use leasehold::Token;

use crate::Client;
use crate::history::{Access, Event};

/// One client's visit to what a lock protects: a number, at first 0, that checks tokens.
///
/// It records the highest token on reads as well as writes, and refuses any lower one. A request
/// with no token always gets through. If a visit reads and then writes over a write that it has not
/// seen, [`Sim::check`](crate::Sim::check) reports a lost update.
#[derive(Debug)]
pub struct Resource {
    client: Client,
    name: Arc<str>,
    visit: u64,
}

/// The resource has seen a higher token, so the lock has passed to somebody else.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the resource has seen a higher token")]
#[non_exhaustive]
pub struct StaleToken;

#[derive(Debug, Default)]
pub(crate) struct Cell {
    value: u64,
    highest: Option<Token>,
}

impl Resource {
    pub(crate) fn new(client: Client, name: &str) -> Self {
        let visit = client.world.state().number();
        Self { client, name: name.into(), visit }
    }

    /// Reads the number. If this is cancelled, nothing has happened.
    pub async fn read(&self, token: impl Into<Option<Token>>) -> Result<u64, StaleToken> {
        self.access(token.into(), None).await
    }

    /// Writes the number. If this is cancelled, nothing has happened.
    pub async fn write(
        &self,
        token: impl Into<Option<Token>>,
        value: u64,
    ) -> Result<(), StaleToken> {
        self.access(token.into(), Some(value)).await.map(drop)
    }

    async fn access(&self, token: Option<Token>, write: Option<u64>) -> Result<u64, StaleToken> {
        let (world, machine) = (&self.client.world, self.client.machine);
        let way = world.state().one_way(machine);
        world.sleep(None, way).await;
        let mut state = world.state();
        let cell = state.resources.entry(Arc::clone(&self.name)).or_default();
        let accepted = token.is_none() || token >= cell.highest;
        if accepted {
            (cell.highest, cell.value) = (cell.highest.max(token), write.unwrap_or(cell.value));
        }
        let result = accepted.then_some(cell.value).ok_or(StaleToken);
        let (resource, token) = (Arc::clone(&self.name), token.map(Token::get));
        let access =
            Access { resource, visit: self.visit, token, write: write.is_some(), accepted };
        state.record(Some(machine), Event::Accessed(Box::new(access)));
        result
    }
}
