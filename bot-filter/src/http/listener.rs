//! Binds a TCP or Unix socket, accepts its connections and says who made each.

use std::{fmt, net::SocketAddr, path::PathBuf, str::FromStr, sync::Arc};

use anyhow::{Context, Result};
use serde_with::{DeserializeFromStr, SerializeDisplay};
use tokio::{
    io::{AsyncRead, AsyncWrite, BufReader},
    net::{TcpListener, TcpStream, UnixListener},
};

use super::connections::{Activity, Connections};
use crate::{kernel, kernel::interface, policy::request::callers::Caller, system::sockets};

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

pub trait Connection: AsyncRead + AsyncWrite + Unpin + Send {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send> Connection for T {}

pub type Stream = BufReader<Box<dyn Connection>>;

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

    pub async fn serve<F: Future<Output: Send> + Send + 'static>(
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
