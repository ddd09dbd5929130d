//! Speaks HTTP on one connection, within limits of size and time.

use std::{convert::Infallible, time::Duration};

use anyhow::Result;
use hyper::{Response, body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::AsyncReadExt;

use super::{connections::Activity, controls::WithoutControls, listener::Stream};

/// Whatever nginx or Apache accepts by default fits in these. A larger question gets 431.
const MAX_HEADER_BYTES: usize = 128 << 10;

const MAX_HEADER_LINES: usize = 1024;

/// Caddy and Traefik accept headers of 1 MiB, and may repeat parts of them in a question.
const MAX_DISCARDED_BYTES: u64 = 8 << 20;

/// For a request's headers, and for the quiet between requests.
pub const IDLE_TIMEOUT: Duration = Duration::from_secs(30);

pub async fn speak_http<F: Future<Output = Response<String>>>(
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

pub fn plain(status: hyper::StatusCode, body: impl Into<String>) -> Response<String> {
    let mut response = Response::new(body.into());
    *response.status_mut() = status;
    response
}
