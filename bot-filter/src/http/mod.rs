//! The listeners that web servers ask. One socket speaks both HTTP and HAProxy's SPOP.

mod answer;
mod check;
mod connections;
mod controls;
mod metrics;
mod spoe;

use std::{
    convert::Infallible, fmt, net::SocketAddr, path::PathBuf, str::FromStr, sync::Arc,
    time::Duration,
};

pub use answer::{Answer, MAX_PAGE_BYTES, STOP_HEADERS, Stop, StopKind, VERDICT_HEADERS};
use anyhow::{Context, Result};
pub use check::PAGE_IN_A_HEADER;
use connections::Activity;
pub use connections::Connections;
use controls::WithoutControls;
use hyper::{Response, body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
pub use metrics::Monitor;
use serde_with::{DeserializeFromStr, SerializeDisplay};
pub use spoe::spoe_variable;
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, BufReader},
    net::{TcpListener, TcpStream, UnixListener},
};

use crate::{
    kernel::{self, interface},
    policy::request::{Request, callers::Caller},
    system::sockets,
};

/// Whatever nginx or Apache accepts by default fits in these. A larger question gets 431.
const MAX_HEADER_BYTES: usize = 128 << 10;
const MAX_HEADER_LINES: usize = 1024;
/// Caddy and Traefik accept headers of 1 MiB, and may repeat parts of them in a question.
const MAX_DISCARDED_BYTES: u64 = 8 << 20;
/// For a request's headers, and for the quiet between requests.
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);

pub trait Gate: Clone + Send + Sync + 'static {
    fn check(&self, request: Request, caller: Caller) -> impl Future<Output = Answer> + Send;

    /// A snippet that an earlier version printed is asking.
    fn note_outdated_snippet(&self);
}

#[derive(Clone, Debug, PartialEq, Eq, DeserializeFromStr, SerializeDisplay)]
pub enum Endpoint {
    Tcp(SocketAddr),
    Unix(PathBuf),
}

impl FromStr for Endpoint {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        if let Some(path) = text.strip_prefix("unix:") {
            return Ok(Self::Unix(path.into()));
        }
        let address = text.to_ascii_lowercase().replace("localhost", "127.0.0.1").parse().ok();
        address.map(Self::Tcp).with_context(|| {
            format!(
                "{text:?} is no place to listen; write 127.0.0.1:9811 or \
                 unix:/run/bot-filter/check.sock"
            )
        })
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Tcp(address) => address.fmt(out),
            Self::Unix(path) => write!(out, "unix:{}", path.display()),
        }
    }
}

pub enum Listener {
    Tcp(std::net::TcpListener),
    Unix(std::os::unix::net::UnixListener),
}

trait Connection: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Connection for T {}
type Stream = BufReader<Box<dyn Connection>>;

impl Listener {
    pub fn bind(endpoint: &Endpoint) -> Result<Self> {
        let bind = |address| {
            let listener = std::net::TcpListener::bind(address)?;
            nix::sys::socket::listen(&listener, nix::sys::socket::Backlog::MAXCONN)?;
            listener.set_nonblocking(true).map(|()| listener)
        };
        Ok(match endpoint {
            Endpoint::Tcp(address) => {
                Self::Tcp(bind(address).with_context(|| {
                    format!("cannot listen on {address}; choose another address")
                })?)
            }
            // As on a loopback port, anyone may ask, and the kernel says who does.
            Endpoint::Unix(path) => Self::Unix(sockets::bind(path, 0o666)?),
        })
    }

    async fn serve<F: Future<Output: Send> + Send + 'static>(
        self,
        connections: &Arc<Connections>,
        serve_connection: impl Fn(Stream, Activity, Caller) -> F,
    ) -> Result<()> {
        let start = |connection: Box<dyn Connection>, caller| {
            let stream = BufReader::with_capacity(64, connection);
            connections.serve(|activity| serve_connection(stream, activity, caller));
        };
        match self {
            Self::Tcp(listener) => {
                let listener = TcpListener::from_std(listener)?;
                loop {
                    let connection = connections.accept(|| listener.accept()).await;
                    let _ = connection.set_nodelay(true);
                    let caller = tcp_caller(&connection);
                    start(Box::new(connection), caller);
                }
            }
            Self::Unix(listener) => {
                let listener = UnixListener::from_std(listener)?;
                loop {
                    let connection = connections.accept(|| listener.accept()).await;
                    let owner = connection.peer_cred().map(|peer| Caller::User(peer.uid()));
                    start(Box::new(connection), owner.unwrap_or(Caller::Unknown));
                }
            }
        }
    }

    pub async fn serve_checks(self, connections: Arc<Connections>, gate: impl Gate) -> Result<()> {
        let serve_connection = move |mut stream: Stream, activity, caller| {
            let gate = gate.clone();
            async move {
                // A SPOP frame starts with its length, whose first byte is zero.
                if tokio::time::timeout(IDLE_TIMEOUT, stream.fill_buf()).await??.starts_with(&[0]) {
                    return spoe::serve_connection(stream, activity, caller, gate).await;
                }
                speak_http(stream, activity, move |request| {
                    check::respond(request, caller, gate.clone())
                })
                .await
            }
        };
        self.serve(&connections, serve_connection).await
    }
}

fn tcp_caller(connection: &TcpStream) -> Caller {
    let (Ok(peer), Ok(listener)) = (connection.peer_addr(), connection.local_addr()) else {
        return Caller::Unknown;
    };
    if let Some(user) = kernel::tcp_owner(peer, listener) {
        return Caller::User(user);
    }
    let address = peer.ip().to_canonical();
    if address.is_loopback() || interface::own_addresses().contains(&address) {
        Caller::Unknown
    } else {
        Caller::Remote
    }
}

async fn speak_http<F: Future<Output = Response<String>>>(
    mut stream: Stream,
    activity: Activity,
    respond: impl Fn(hyper::Request<Incoming>) -> F,
) -> Result<()> {
    let service = service_fn(move |request| {
        activity.touch();
        futures_util::FutureExt::map(respond(request), Ok::<_, Infallible>)
    });
    let mut server = http1::Builder::new();
    server
        .timer(TokioTimer::new())
        .header_read_timeout(IDLE_TIMEOUT)
        .max_header_size(MAX_HEADER_BYTES)
        .max_headers(MAX_HEADER_LINES)
        .half_close(true)
        .title_case_headers(true);
    let outcome =
        server.serve_connection(TokioIo::new(WithoutControls(&mut stream)), service).await;
    if outcome.as_ref().is_err_and(hyper::Error::is_parse_too_large) {
        // Closing with unread input would reset the connection. The web server could then miss the
        // 431, take the daemon for dead, and let the request pass.
        let (mut rest, mut nowhere) = (stream.take(MAX_DISCARDED_BYTES), tokio::io::sink());
        tokio::time::timeout(IDLE_TIMEOUT, tokio::io::copy(&mut rest, &mut nowhere)).await??;
    }
    Ok(outcome?)
}

fn plain(status: hyper::StatusCode, body: impl Into<String>) -> Response<String> {
    let mut response = Response::new(body.into());
    *response.status_mut() = status;
    response
}
