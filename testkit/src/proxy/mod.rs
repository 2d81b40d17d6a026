//! A proxy on loopback that loses, delays and refuses what passes between a client and a store.

#[cfg(feature = "http")]
mod http;
mod plan;
mod tcp;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

#[cfg(feature = "http")]
pub use self::http::Vendor;
use self::plan::Plan;
use crate::listener::Listener;

/// What befalls one request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Fault {
    /// The server never gets the request, and the connection stays open and silent.
    DropRequest,
    /// The server gets the request and answers; the connection is reset in place of the reply.
    DropReply,
    /// The server gets the request this much later, even if the client has left by then.
    Stall(Duration),
    /// The server gets the request at once, and the client gets the reply this much later.
    StallReply(Duration),
    /// The server never gets the request, and the connection is reset.
    Reset,
    /// The proxy answers with this HTTP status, and the server never gets the request.
    /// A TCP proxy has no status to give, and resets the connection.
    Status(u16),
    /// As `Status`, but the server has had the request first, as it may have before a real 5xx.
    StatusAfter(u16),
}

impl Fault {
    /// One of each fault that any network can cause.
    pub fn network(stall: Duration) -> Vec<Self> {
        let stalls = [Self::Stall(stall), Self::StallReply(stall)];
        [Self::DropRequest, Self::DropReply, Self::Reset].into_iter().chain(stalls).collect()
    }

    /// The faults of [`Fault::network`], and the statuses with which an object store says "later".
    pub fn http(stall: Duration) -> Vec<Self> {
        let statuses = [409, 429, 503].map(Self::Status);
        Self::network(stall).into_iter().chain(statuses).chain([Self::StatusAfter(503)]).collect()
    }
}

/// Forwards to one server until it is dropped. It runs on a thread of its own.
#[derive(Debug)]
pub struct Proxy {
    plan: Arc<Plan>,
    listener: Listener,
}

impl Proxy {
    /// A proxy for any protocol. Whatever one read of the client's socket yields is a request.
    pub fn tcp(server: SocketAddr) -> Self {
        Self::start(move |client, plan| tcp::relay(client, server, plan))
    }

    /// A proxy for plain HTTP/1.1, which words its errors as `vendor` does.
    #[cfg(feature = "http")]
    pub fn http(server: SocketAddr, vendor: Vendor) -> Self {
        Self::rate_limited(server, vendor, Duration::ZERO)
    }

    /// As [`Proxy::http`], but answers 429 to a `PUT` or `DELETE` that comes within `interval` of the
    /// last one that it passed on for the same path.
    #[cfg(feature = "http")]
    pub fn rate_limited(server: SocketAddr, vendor: Vendor, interval: Duration) -> Self {
        let limit = Arc::new(http::WriteLimit::new(interval));
        Self::start(move |client, plan| {
            http::relay(client, server, vendor, plan, Arc::clone(&limit))
        })
    }

    fn start<F>(relay: impl Fn(tokio::net::TcpStream, Arc<Plan>) -> F + Send + 'static) -> Self
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let plan = Arc::new(Plan::default());
        let shared = Arc::clone(&plan);
        Self { plan, listener: Listener::start(move |client| relay(client, Arc::clone(&shared))) }
    }

    /// Where clients connect.
    pub fn address(&self) -> SocketAddr {
        self.listener.address()
    }

    /// Makes `fault` befall the next request. Several calls queue up.
    pub fn inject(&self, fault: Fault) {
        self.inject_on("", fault);
    }

    /// Makes `fault` befall the next request that contains `text`, sparing handshakes and
    /// heartbeats. An HTTP request is searched as its method, a space, its target and its body.
    pub fn inject_on(&self, text: &str, fault: Fault) {
        self.plan.inject(text, fault);
    }

    /// As [`Proxy::inject_on`], for every such request until [`Proxy::heal`].
    pub fn inject_always(&self, text: &str, fault: Fault) {
        self.plan.inject_always(text, fault);
    }

    /// From now on, gives each request one of `faults` with probability `rate`.
    ///
    /// The seed fixes the sequence of faults. Which request meets which is up to the scheduler.
    pub fn mix(&self, seed: u64, rate: f64, faults: &[Fault]) {
        self.plan.mix(seed, rate, faults);
    }

    /// Resets every open connection, and then every request for `length`. Returns at once.
    pub fn outage(&self, length: Duration) {
        self.plan.spell(Fault::Reset, length);
        self.plan.cut_connections();
    }

    /// Drops every request for `length`, so that only a timeout reveals it. Returns at once.
    pub fn blackout(&self, length: Duration) {
        self.plan.spell(Fault::DropRequest, length);
    }

    /// Ends the mix, any outage and all queued faults. Stalled requests still arrive.
    pub fn heal(&self) {
        self.plan.heal();
    }

    /// How many requests clients have sent, whatever befell them.
    pub fn requests(&self) -> u64 {
        self.plan.requests()
    }

    /// How many requests `fault` has befallen, outages included.
    pub fn fired(&self, fault: Fault) -> u64 {
        self.plan.fired(fault)
    }
}

/// Closes with RST instead of FIN.
fn reset(stream: tokio::net::TcpStream) {
    stream.set_zero_linger().ok();
}
