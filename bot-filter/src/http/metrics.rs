//! `/metrics` and `/healthz`, which have a listener of their own.

use std::sync::Arc;

use anyhow::Result;
use hyper::{StatusCode, header};

use super::{
    connections::Connections,
    listener::Listener,
    server::{plain, speak_http},
};

pub trait Monitor: Clone + Send + Sync + 'static {
    fn metrics(&self) -> impl Future<Output = Result<String>> + Send;
    /// Fails with what is wrong.
    fn health(&self) -> impl Future<Output = Result<()>> + Send;
}

impl Listener {
    pub async fn serve_metrics(
        self,
        connections: Arc<Connections>,
        monitor: impl Monitor,
    ) -> Result<()> {
        let respond = move |request: hyper::Request<_>| {
            let monitor = monitor.clone();
            async move {
                let (body, kind) = match request.uri().path() {
                    "/metrics" => (
                        monitor.metrics().await,
                        "application/openmetrics-text; version=1.0.0; charset=utf-8",
                    ),
                    "/healthz" => (monitor.health().await.map(|()| "ok\n".into()), "text/plain"),
                    _ => return plain(StatusCode::NOT_FOUND, "Ask /metrics or /healthz.\n"),
                };
                let (mut response, kind) = match body {
                    Ok(body) => (plain(StatusCode::OK, body), kind),
                    Err(error) => (
                        plain(StatusCode::SERVICE_UNAVAILABLE, format!("{error:#}\n")),
                        "text/plain",
                    ),
                };
                response
                    .headers_mut()
                    .insert(header::CONTENT_TYPE, header::HeaderValue::from_static(kind));
                response
            }
        };
        self.serve(&connections, move |stream, activity, _| {
            speak_http(stream, activity, respond.clone())
        })
        .await
    }
}
