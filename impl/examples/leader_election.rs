//! Three nodes stand for election. Each leads for a term and resigns, while an observer follows.
//!
//! `cargo run -p leasehold --example leader_election`, on `LEASEHOLD_STORE` or else in memory.

use std::error::Error;
use std::sync::Arc;

use leasehold::{Locker, stores};
use tokio::sync::Notify;
use tokio::task::JoinSet;

const ELECTION: &str = "examples/scheduler";

async fn node(locks: Locker, address: &str, resign: Arc<Notify>) -> Result<(), leasehold::Error> {
    // `with` drops the leader's work if its lease is lost. A real node would then stand again.
    let campaign = locks.election(ELECTION).campaign(address);
    campaign.with(|_term| resign.notified()).await?;
    locks.close().await;
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let url = std::env::var("LEASEHOLD_STORE").unwrap_or("memory://".into());
    let store = stores::open(&url).await?;
    let connect = || Locker::builder().build(Arc::clone(&store));
    let addresses = ["node-1:8080", "node-2:8080", "node-3:8080"];

    let (mut nodes, resign) = (JoinSet::new(), Arc::new(Notify::new()));
    for address in addresses {
        nodes.spawn(node(connect()?, address, Arc::clone(&resign)));
    }

    let mut observer = connect()?.election(ELECTION).observe();
    let (mut leaders, mut last_term) = (Vec::new(), None);
    while leaders.len() < addresses.len() {
        let Some(leader) = observer.next().await? else { continue };
        let (address, term) = leader.tag.zip(leader.token).ok_or("a leader has both")?;
        println!("{address} leads in term {term}");
        assert!(last_term.replace(term) < Some(term));
        leaders.push(address);
        resign.notify_one();
    }

    nodes.join_all().await.into_iter().collect::<Result<(), _>>()?;
    leaders.sort();
    assert_eq!(leaders, addresses);
    Ok(())
}
