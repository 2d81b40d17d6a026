//! Relays one connection of any protocol.

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::time::sleep;

use super::{Fault, Plan, reset};

const CHUNK: usize = 64 * 1024;

/// The fault that awaits the next reply.
type ReplyFault = Mutex<Option<Fault>>;

pub(super) async fn relay(mut client: TcpStream, server: SocketAddr, plan: Arc<Plan>) {
    let outcome = tokio::select! {
        outcome = exchange(&mut client, server, &plan) => outcome,
        () = plan.cut() => Err(io::ErrorKind::ConnectionReset.into()),
    };
    if outcome.is_err() {
        reset(client);
    }
}

async fn exchange(client: &mut TcpStream, server: SocketAddr, plan: &Plan) -> io::Result<()> {
    let mut server = TcpStream::connect(server).await?;
    server.set_nodelay(true)?;
    let (from_client, to_client) = client.split();
    let (from_server, to_server) = server.split();
    let awaiting = ReplyFault::default();
    tokio::try_join!(
        forward_requests(from_client, to_server, plan, &awaiting),
        forward_replies(from_server, to_client, &awaiting),
    )
    .map(drop)
}

async fn forward_requests(
    mut client: ReadHalf<'_>,
    mut server: WriteHalf<'_>,
    plan: &Plan,
    awaiting: &ReplyFault,
) -> io::Result<()> {
    let mut request = Vec::with_capacity(CHUNK);
    while client.read_buf(&mut request).await? > 0 {
        match plan.draw(&request) {
            None => {}
            Some(Fault::Stall(delay)) => sleep(delay).await,
            Some(Fault::Reset | Fault::Status(_)) => {
                return Err(io::ErrorKind::ConnectionReset.into());
            }
            Some(Fault::DropRequest) => {
                // TCP leaves no gaps, so nothing after a lost request arrives either.
                tokio::io::copy(&mut client, &mut tokio::io::sink()).await?;
                break;
            }
            Some(fault) => *awaiting.lock().expect("no panic under the lock") = Some(fault),
        }
        server.write_all(&request).await?;
        request.clear();
    }
    server.shutdown().await
}

async fn forward_replies(
    mut server: ReadHalf<'_>,
    mut client: WriteHalf<'_>,
    awaiting: &ReplyFault,
) -> io::Result<()> {
    let mut reply = Vec::with_capacity(CHUNK);
    while server.read_buf(&mut reply).await? > 0 {
        let fault = awaiting.lock().expect("no panic under the lock").take();
        match fault {
            None => {}
            Some(Fault::StallReply(delay)) => sleep(delay).await,
            Some(_) => return Err(io::ErrorKind::ConnectionReset.into()),
        }
        client.write_all(&reply).await?;
        reply.clear();
    }
    client.shutdown().await
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use tokio::sync::mpsc;

    use super::*;
    use crate::listener::Listener;
    use crate::proxy::Proxy;

    const LONG: Duration = Duration::from_secs(3600);

    /// A proxy to a server that echoes each byte, and reports it.
    struct Echo {
        proxy: Proxy,
        received: mpsc::UnboundedReceiver<u8>,
        _server: Listener,
    }

    impl Echo {
        fn start() -> Self {
            let (report, received) = mpsc::unbounded_channel();
            let server = Listener::start(move |mut stream| {
                let report = report.clone();
                async move {
                    while let Ok(byte) = stream.read_u8().await {
                        report.send(byte).ok();
                        stream.write_u8(byte).await.ok();
                    }
                }
            });
            Self { proxy: Proxy::tcp(server.address()), received, _server: server }
        }

        async fn send(&self, byte: u8) -> TcpStream {
            let mut stream = TcpStream::connect(self.proxy.address()).await.unwrap();
            stream.write_u8(byte).await.unwrap();
            stream
        }

        async fn ask(&self, byte: u8) -> Option<u8> {
            self.send(byte).await.read_u8().await.ok()
        }
    }

    #[tokio::test]
    async fn a_dropped_reply_reaches_the_server_and_a_reset_does_not() {
        let mut echo = Echo::start();
        echo.proxy.inject_on("b", Fault::Reset);
        echo.proxy.inject_on("c", Fault::DropReply);
        let replies = [echo.ask(b'a').await, echo.ask(b'b').await, echo.ask(b'c').await];
        assert_eq!(replies, [Some(b'a'), None, None]);
        assert_eq!(echo.received.recv().await, Some(b'a'));
        assert_eq!(echo.received.recv().await, Some(b'c'));
        assert_eq!((echo.proxy.requests(), echo.proxy.fired(Fault::DropReply)), (3, 1));
    }

    #[tokio::test]
    async fn a_stalled_request_arrives_after_its_client_left_and_a_dropped_one_never() {
        let mut echo = Echo::start();
        echo.proxy.inject_on("a", Fault::DropRequest);
        echo.proxy.inject_on("b", Fault::Stall(Duration::from_millis(100)));
        drop(echo.send(b'a').await);
        drop(echo.send(b'b').await);
        assert_eq!(echo.received.recv().await, Some(b'b'));
    }

    #[tokio::test]
    async fn an_outage_cuts_open_connections_and_lasts_until_healed() {
        let echo = Echo::start();
        let mut open = echo.send(1).await;
        assert_eq!(open.read_u8().await.unwrap(), 1);
        echo.proxy.outage(LONG);
        assert!(open.read_u8().await.is_err());
        assert_eq!(echo.ask(2).await, None);
        echo.proxy.heal();
        assert_eq!(echo.ask(3).await, Some(3));
    }
}
