//! Answers the control socket.

use std::sync::Arc;

use anyhow::{Context, Result};
use serde::Serialize;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{UnixListener, UnixStream},
};

use super::{Daemon, api::Request, blocking, refresh};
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
    if let Request::Update { name, force } = request {
        return success(refresh::on_request(daemon, name.as_deref(), force).await?);
    }
    blocking(daemon, move |daemon| match request {
        Request::Status | Request::Update { .. } => success(daemon.status()),
        Request::Stats => success(daemon.stats()?),
        Request::Reload => success(daemon.reload()?),
        Request::Detach => success(daemon.detach()?),
    })
    .await
}
