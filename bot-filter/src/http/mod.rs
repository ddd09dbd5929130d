//! The listeners that web servers ask. One socket speaks both HTTP and HAProxy's SPOP.

mod check;
mod metrics;
mod spoe;

use std::{
    borrow::Cow, convert::Infallible, fmt, net::SocketAddr, path::PathBuf, str::FromStr, sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result};
use hyper::{Request, Response, body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
pub use metrics::Monitor;
use serde_with::{DeserializeFromStr, SerializeDisplay};
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncWrite, BufReader},
    net::{TcpListener, UnixListener},
    sync::Semaphore,
};

use crate::{
    policy::{catalog::Crawler, verdict::Verdict},
    sockets::{self, accepted},
};

const MOST_HEADER_BYTES: usize = 32 << 10;
const MOST_CONNECTIONS: usize = 4096;
/// For a request's headers, and for the quiet between requests.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Question<'a> {
    pub agent: Cow<'a, [u8]>,
    /// Ends with the web server's TCP peer.
    pub forwarded_for: Cow<'a, str>,
    pub host: Cow<'a, str>,
    pub target: Cow<'a, str>,
    pub fetch_mode: Cow<'a, str>,
}

pub struct Answer {
    pub verdict: Verdict,
    pub crawler: Option<Arc<Crawler>>,
    pub refusal: Option<Refusal>,
}

pub struct Refusal {
    /// For the client to read. It holds nothing that the client or its DNS wrote.
    pub reason: String,
    /// Makes it a 429 instead of a 403.
    pub retry_after: Option<Duration>,
}

impl Refusal {
    fn status(&self) -> hyper::StatusCode {
        self.retry_after
            .map_or(hyper::StatusCode::FORBIDDEN, |_| hyper::StatusCode::TOO_MANY_REQUESTS)
    }

    fn retry_seconds(&self) -> Option<u64> {
        self.retry_after.map(|wait| wait.as_secs() + u64::from(wait.subsec_nanos() > 0))
    }
}

pub trait Gate: Clone + Send + Sync + 'static {
    fn ask(&self, question: &Question) -> impl Future<Output = Answer> + Send;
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
            // As open to local users as a loopback port is.
            Endpoint::Unix(path) => Self::Unix(sockets::bind(path, 0o666)?),
        })
    }

    async fn serve<F: Future<Output: Send> + Send + 'static>(
        self,
        converse: impl Fn(Stream) -> F,
    ) -> Result<()> {
        let places = Arc::new(Semaphore::new(MOST_CONNECTIONS));
        let start = async |connection: Box<dyn Connection>| {
            let place = places.clone().acquire_owned().await;
            let conversation = converse(BufReader::with_capacity(64, connection));
            tokio::spawn(async move { drop((conversation.await, place)) });
        };
        match self {
            Self::Tcp(listener) => {
                let listener = TcpListener::from_std(listener)?;
                loop {
                    let connection = accepted(|| listener.accept()).await;
                    let _ = connection.set_nodelay(true);
                    start(Box::new(connection)).await;
                }
            }
            Self::Unix(listener) => {
                let listener = UnixListener::from_std(listener)?;
                loop {
                    start(Box::new(accepted(|| listener.accept()).await)).await;
                }
            }
        }
    }

    pub async fn serve_checks(self, gate: impl Gate) -> Result<()> {
        let converse = move |mut stream: Stream| {
            let gate = gate.clone();
            async move {
                // A SPOP frame starts with its length, whose first byte is zero.
                if tokio::time::timeout(PATIENCE, stream.fill_buf()).await??.starts_with(&[0]) {
                    return spoe::converse(stream, gate).await;
                }
                speak_http(stream, move |request| check::respond(request, gate.clone())).await
            }
        };
        self.serve(converse).await
    }
}

async fn speak_http<F: Future<Output = Response<String>>>(
    stream: Stream,
    respond: impl Fn(Request<Incoming>) -> F,
) -> Result<()> {
    let service = service_fn(move |request| {
        futures_util::FutureExt::map(respond(request), Ok::<_, Infallible>)
    });
    let mut server = http1::Builder::new();
    server
        .timer(TokioTimer::new())
        .header_read_timeout(PATIENCE)
        .max_header_size(MOST_HEADER_BYTES)
        .half_close(true);
    Ok(server.title_case_headers(true).serve_connection(TokioIo::new(stream), service).await?)
}

fn plain(status: hyper::StatusCode, body: impl Into<String>) -> Response<String> {
    let mut response = Response::new(body.into());
    *response.status_mut() = status;
    response
}
