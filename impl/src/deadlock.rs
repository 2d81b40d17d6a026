//! Looks for a deadlock while a claim that holds other locks waits.

use std::sync::Arc;
use std::time::Duration;

use leasehold_protocol::{Backoff, DeadlockSearch, Link, SearchStep};

use crate::ticket::Ticket;
use crate::{Error, ErrorKind};

/// Ends only if this claim is the one that has to give way.
pub(crate) async fn detect(ticket: &Ticket) -> Error {
    let host = &ticket.context.host;
    // A search reads several records, so it runs no more often than this whatever the poll.
    let backoff = Backoff::up_to(ticket.terms.backoff.max.max(Duration::from_secs(1)));
    let mut round = 0u32;
    loop {
        host.sleep(backoff.delay(round, host.random())).await;
        round = round.saturating_add(1);
        if let Some(cycle) = search(ticket).await {
            return describe(&cycle);
        }
    }
}

/// A search that the store cuts short finds nothing, and the next one starts over.
async fn search(ticket: &Ticket) -> Option<Vec<Link>> {
    let mut search = DeadlockSearch::new(ticket.name.clone(), ticket.id.clone());
    loop {
        match search.step() {
            SearchStep::Read(name) => {
                let record = ticket.context.read_record(&name).await.ok()?;
                search.saw(name, record.map(Arc::new));
            }
            SearchStep::CarryOn => return None,
            SearchStep::GiveWay(cycle) => return Some(cycle),
        }
    }
}

fn describe(cycle: &[Link]) -> Error {
    let holders = cycle.iter().skip(1).map(|link| {
        let label = link.claim.label.as_deref().cloned().unwrap_or_default();
        format!("{:?} on {:?} (pid {}), which waits for", label.owner, label.host, label.pid)
    });
    let holders = holders.chain(["this handle".to_owned()]);
    let chain: Vec<String> = cycle
        .iter()
        .zip(holders)
        .map(|(link, holder)| format!("{:?}, held by {holder}", link.name.as_str()))
        .collect();
    Error::new(
        ErrorKind::Deadlock,
        format_args!("deadlock: this handle waits for {}", chain.join(" ")),
    )
}
