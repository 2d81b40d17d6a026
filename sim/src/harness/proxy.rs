//! One worker's way to its servers. It knows no protocol: a *request* is the bytes that a connection sends
//! between two replies.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

const CHUNK_BYTES: usize = 16 << 10;
const EXCERPT_BYTES: usize = 80;
/// Some servers drop a request whose sender has hung up, so a late one gets this long to take effect.
const LINGER: Duration = Duration::from_millis(50);
const CONNECT_WITHIN: Duration = Duration::from_secs(10);

/// What befalls a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Trap {
    /// It waits until the proxy is healed, and arrives even if its sender has gone.
    DelayRequest,
    DelayReply,
    /// It never arrives, and its connection is closed.
    LoseRequest,
    LoseReply,
    /// Nothing passes on any connection until the proxy is healed.
    Partition,
}

/// Dropping it closes all its connections.
#[derive(Debug)]
pub(crate) struct Proxy {
    /// On loopback, one for each server.
    pub(crate) addresses: Vec<SocketAddr>,
    state: watch::Sender<State>,
    _listeners: JoinSet<()>,
}

#[derive(Debug, Default)]
struct State {
    /// How many requests each server has been sent since the count began.
    requests: Vec<usize>,
    /// It springs on the request with this number, to each server.
    trap: Option<(Trap, usize)>,
    /// How the first request began that it sprang on.
    sprung: Option<Vec<u8>>,
    is_partitioned: bool,
}

/// What the two directions of one connection share.
struct Connection<'a> {
    state: &'a watch::Sender<State>,
    server: usize,
    is_answered: AtomicBool,
    reply_trap: watch::Sender<Option<Trap>>,
}

/// The address at which `HOST:PORT` answers.
pub(crate) async fn resolve(server: &str) -> io::Result<SocketAddr> {
    timeout(CONNECT_WITHIN, TcpStream::connect(server)).await??.peer_addr()
}

impl Proxy {
    pub(crate) async fn start(servers: &[SocketAddr]) -> io::Result<Self> {
        let state =
            watch::Sender::new(State { requests: vec![0; servers.len()], ..State::default() });
        let (mut addresses, mut listeners) = (Vec::new(), JoinSet::new());
        for (index, server) in servers.iter().enumerate() {
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
            addresses.push(listener.local_addr()?);
            listeners.spawn(listen(listener, (index, *server), state.clone()));
        }
        Ok(Self { addresses, state, _listeners: listeners })
    }

    /// Returns the most requests that any one server has been sent, and begins to count anew.
    pub(crate) fn take_count(&self) -> usize {
        let mut most = 0;
        self.state.send_modify(|state| {
            most = state.requests.iter_mut().map(std::mem::take).max().unwrap_or_default()
        });
        most
    }

    /// Lays a trap for the request that comes after `skipped` others.
    pub(crate) fn lay(&self, trap: Trap, skipped: usize) {
        self.take_count();
        self.state.send_modify(|state| (state.trap, state.sprung) = (Some((trap, skipped)), None));
    }

    pub(crate) fn partition(&self) {
        self.state.send_modify(|state| state.is_partitioned = true);
    }

    /// Waits until the trap has sprung, and returns how that request began.
    pub(crate) fn sprung(&self) -> impl Future<Output = Vec<u8>> + use<> {
        let mut changes = self.state.subscribe();
        async move {
            let state = changes.wait_for(|state| state.sprung.is_some()).await;
            state.ok().and_then(|state| state.sprung.clone()).unwrap_or_default()
        }
    }

    /// Takes the trap away, and lets all that was held up go on.
    pub(crate) fn heal(&self) {
        self.state.send_modify(|state| (state.trap, state.is_partitioned) = (None, false));
    }
}

async fn listen(listener: TcpListener, server: (usize, SocketAddr), state: watch::Sender<State>) {
    let mut relays = FuturesUnordered::new();
    loop {
        tokio::select! {
            accepted = listener.accept() => match accepted {
                Ok((client, _)) => relays.push(relay(client, server, &state)),
                // As when there are too many open files.
                Err(_) => sleep(LINGER).await,
            },
            Some(_) = relays.next() => {}
        }
    }
}

async fn relay(
    mut client: TcpStream,
    (server, address): (usize, SocketAddr),
    state: &watch::Sender<State>,
) -> io::Result<()> {
    let reply_trap = watch::Sender::new(None);
    let connection = Connection { state, server, is_answered: true.into(), reply_trap };
    connection.pass(None).await?;
    let mut server = TcpStream::connect(address).await?;
    client.set_nodelay(true).and(server.set_nodelay(true))?;
    let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
    let (requests, replies) =
        (connection.requests(from_client, to_server), connection.replies(from_server, to_client));
    tokio::try_join!(requests, replies).map(drop)
}

impl Connection<'_> {
    async fn requests(
        &self,
        mut client: ReadHalf<'_>,
        mut server: WriteHalf<'_>,
    ) -> io::Result<()> {
        let mut bytes = Vec::with_capacity(CHUNK_BYTES);
        while client.read_buf(&mut bytes).await.unwrap_or(0) > 0 {
            let is_new = self.is_answered.swap(false, Ordering::Relaxed);
            match is_new.then(|| self.count(&bytes)).flatten() {
                trap @ Some(Trap::DelayReply | Trap::LoseReply) => {
                    self.reply_trap.send_replace(trap);
                }
                trap => self.pass(trap).await?,
            }
            server.write_all(&bytes).await?;
            bytes.clear();
        }
        self.pass(None).await?;
        sleep(LINGER).await;
        server.shutdown().await
    }

    /// A client that has gone must not take a delayed request with it, so its errors are passed over.
    async fn replies(&self, mut server: ReadHalf<'_>, mut client: WriteHalf<'_>) -> io::Result<()> {
        let mut bytes = Vec::with_capacity(CHUNK_BYTES);
        while server.read_buf(&mut bytes).await.unwrap_or(0) > 0 {
            self.pass(self.reply_trap.send_replace(None)).await?;
            self.is_answered.store(true, Ordering::Relaxed);
            let _ = client.write_all(&bytes).await;
            bytes.clear();
        }
        self.pass(None).await?;
        client.shutdown().await
    }

    /// Counts a request, and returns the trap that it springs.
    fn count(&self, bytes: &[u8]) -> Option<Trap> {
        let mut sprung = None;
        self.state.send_modify(|state| {
            sprung = state
                .trap
                .filter(|(_, at)| *at == state.requests[self.server])
                .map(|(trap, _)| trap);
            state.requests[self.server] += 1;
            if let Some(trap) = sprung {
                state
                    .sprung
                    .get_or_insert_with(|| bytes[..bytes.len().min(EXCERPT_BYTES)].to_vec());
                state.is_partitioned |= trap == Trap::Partition;
            }
        });
        sprung
    }

    /// Waits for as long as bytes are held up, and fails if they are lost.
    async fn pass(&self, trap: Option<Trap>) -> io::Result<()> {
        if matches!(trap, Some(Trap::LoseRequest | Trap::LoseReply)) {
            return Err(io::ErrorKind::ConnectionReset.into());
        }
        let is_open = |state: &State| !state.is_partitioned && trap.and(state.trap).is_none();
        self.state.subscribe().wait_for(is_open).await.map(drop).map_err(io::Error::other)
    }
}
