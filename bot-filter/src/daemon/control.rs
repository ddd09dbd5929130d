//! Answers the control socket.

use std::sync::Arc;

use anyhow::{Context, Result};
use serde::Serialize;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{UnixListener, UnixStream},
};

use super::{
    Daemon,
    api::{Request, Site},
    blocking, refresh, why,
};
use crate::sockets::accepted;

const MOST_REQUEST_BYTES: u64 = 64 << 20;

pub async fn serve(daemon: Arc<Daemon>, listener: UnixListener) {
    loop {
        let connection = accepted(|| listener.accept()).await;
        tokio::spawn(converse(daemon.clone(), connection));
    }
}

async fn converse(daemon: Arc<Daemon>, mut connection: UnixStream) -> Result<()> {
    let mut line = String::new();
    BufReader::new((&mut connection).take(MOST_REQUEST_BYTES)).read_line(&mut line).await?;
    let request = serde_json::from_str(&line)
        .context("the daemon does not know this request; restart it after an upgrade");
    let stops = matches!(request, Ok(Request::Detach));
    let reply = async { answer(&daemon, request?).await }.await;
    let reply =
        reply.or_else(|error| serde_json::to_string(&Err::<(), _>(format!("{error:#}"))))?;
    let sent = connection.write_all((reply + "\n").as_bytes()).await;
    if stops {
        daemon.stop.notify_one();
    }
    Ok(sent?)
}

fn success(value: impl Serialize) -> Result<String> {
    Ok(serde_json::to_string(&Ok::<_, ()>(value))?)
}

async fn answer(daemon: &Arc<Daemon>, request: Request) -> Result<String> {
    match request {
        Request::Update { name, force } => {
            success(refresh::on_request(daemon, name.as_deref(), force).await?)
        }
        Request::Why { address, user_agent } => {
            success(why::explain(daemon, address, user_agent).await?)
        }
        Request::Site => success(Site::from(&*daemon.view.load().settings)),
        Request::Status => blocking(daemon, |daemon| success(daemon.status())).await,
        Request::Stats => blocking(daemon, |daemon| success(daemon.stats()?)).await,
        Request::Reload => blocking(daemon, |daemon| success(daemon.reload()?)).await,
        Request::Detach => blocking(daemon, |daemon| success(daemon.detach()?)).await,
        Request::Entries { most } => {
            blocking(daemon, move |daemon| success(daemon.entries(most))).await
        }
        Request::Lift { kind, prefixes } => {
            blocking(daemon, move |daemon| success(daemon.lift(kind, &prefixes)?)).await
        }
        Request::Add { kind, prefixes, period, note } => {
            blocking(daemon, move |daemon| {
                success(daemon.add(kind, prefixes, period.map(|period| period.0), &note)?)
            })
            .await
        }
    }
}
