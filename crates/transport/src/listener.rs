//! A port that speaks TLS or not, for tonic and for axum.

use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use futures::{Stream, stream};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;
use tokio_util::either::Either;
use tonic::transport::server::Connected;

use crate::tls::{HTTP1, HTTP2, ServerTls};

const HANDSHAKE_WITHIN: Duration = Duration::from_secs(10);
const MOST_HANDSHAKES: usize = 1024;
/// A renewed certificate is used after this long, with no restart.
const REREAD_AFTER: Duration = Duration::from_secs(10);

pub struct Listener {
    tcp: TcpListener,
    tls: Option<Tls>,
    /// They run side by side, so that a client that stalls in one holds up no other.
    handshakes: JoinSet<io::Result<Connection>>,
}

struct Tls {
    files: ServerTls,
    protocol: &'static [u8],
    acceptor: TlsAcceptor,
    read_at: Instant,
}

impl Tls {
    fn acceptor(&mut self) -> &TlsAcceptor {
        if self.read_at.elapsed() > REREAD_AFTER {
            self.read_at = Instant::now();
            match self.files.acceptor(self.protocol) {
                Ok(acceptor) => self.acceptor = acceptor,
                Err(error) => {
                    tracing::warn!(error = format!("{error:#}"), "keeping the old certificate")
                }
            }
        }
        &self.acceptor
    }
}

impl Listener {
    pub fn grpc(tcp: TcpListener, tls: Option<&ServerTls>) -> anyhow::Result<Self> {
        Self::new(tcp, tls, HTTP2)
    }

    pub fn http(tcp: TcpListener, tls: Option<&ServerTls>) -> anyhow::Result<Self> {
        Self::new(tcp, tls, HTTP1)
    }

    fn new(
        tcp: TcpListener,
        tls: Option<&ServerTls>,
        protocol: &'static [u8],
    ) -> anyhow::Result<Self> {
        let read = |files: &ServerTls| {
            anyhow::Ok(Tls {
                acceptor: files.acceptor(protocol)?,
                files: files.clone(),
                protocol,
                read_at: Instant::now(),
            })
        };
        Ok(Self {
            tcp,
            tls: tls.map(read).transpose()?,
            handshakes: JoinSet::new(),
        })
    }

    /// The connections, as tonic takes them.
    pub fn incoming(self) -> impl Stream<Item = io::Result<Connection>> {
        stream::unfold(self, |mut listener| async {
            Some((Ok(listener.next().await), listener))
        })
    }

    async fn next(&mut self) -> Connection {
        loop {
            tokio::select! {
                // axum's `accept` waits out errors, such as a lack of file descriptors.
                (tcp, peer) = axum::serve::Listener::accept(&mut self.tcp),
                    if self.handshakes.len() < MOST_HANDSHAKES =>
                {
                    let _ = tcp.set_nodelay(true);
                    let Some(tls) = &mut self.tls else {
                        return Connection { stream: Either::Left(tcp), peer };
                    };
                    let handshake = timeout(HANDSHAKE_WITHIN, tls.acceptor().accept(tcp));
                    self.handshakes.spawn(async move {
                        Ok(Connection { stream: Either::Right(handshake.await??), peer })
                    });
                }
                Some(Ok(shaken)) = self.handshakes.join_next() => match shaken {
                    Ok(connection) => return connection,
                    Err(error) => tracing::debug!(%error, "a TLS handshake failed"),
                },
            }
        }
    }
}

impl axum::serve::Listener for Listener {
    type Io = Connection;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Connection, SocketAddr) {
        let connection = self.next().await;
        let peer = connection.peer;
        (connection, peer)
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.tcp.local_addr()
    }
}

pub struct Connection {
    stream: Either<TcpStream, TlsStream<TcpStream>>,
    peer: SocketAddr,
}

/// Each gRPC request carries its peer's `SocketAddr` as an extension.
impl Connected for Connection {
    type ConnectInfo = SocketAddr;

    fn connect_info(&self) -> SocketAddr {
        self.peer
    }
}

impl AsyncRead for Connection {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl AsyncWrite for Connection {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
