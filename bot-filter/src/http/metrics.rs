//! `/metrics` and `/healthz`, which have a listener of their own.

use std::sync::Arc;

use anyhow::Result;
use http::StatusCode;

use super::{
    connections::Connections,
    listener::Listener,
    question::Question,
    reply::Reply,
    server::{Responder, speak_http},
};

pub trait Monitor: Clone + Send + Sync + 'static {
    fn metrics(&self) -> impl Future<Output = Result<String>> + Send;
    /// Fails with what is wrong.
    fn health(&self) -> impl Future<Output = Result<()>> + Send;
}

struct Monitoring<M>(M);

impl<M: Monitor> Responder for Monitoring<M> {
    async fn respond(&self, question: &Question<'_>, reply: Reply<'_>) {
        const METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
        let (body, media_type) = match question.path {
            "/metrics" => (self.0.metrics().await, METRICS),
            "/healthz" => (self.0.health().await.map(|()| "ok".into()), "text/plain"),
            _ => return reply.status(StatusCode::NOT_FOUND).finish("Ask /metrics or /healthz."),
        };
        let (status, media_type, body) = match body {
            Ok(body) => (StatusCode::OK, media_type, body),
            Err(error) => (StatusCode::SERVICE_UNAVAILABLE, "text/plain", format!("{error:#}")),
        };
        let mut headers = reply.status(status);
        headers.add("Content-Type", media_type);
        headers.finish(body.trim_end());
    }
}

impl Listener {
    pub async fn serve_metrics(
        self,
        connections: Arc<Connections>,
        monitor: impl Monitor,
    ) -> Result<()> {
        self.serve(&connections, move |stream, activity, _| {
            speak_http(stream, activity, Monitoring(monitor.clone()))
        })
        .await
    }
}
