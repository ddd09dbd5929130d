//! The listeners that web servers ask. One socket speaks both HTTP and HAProxy's SPOP.

mod answer;
mod check;
mod connections;
mod listener;
mod metrics;
mod question;
mod reply;
mod server;
mod spoe;

use std::sync::Arc;

pub use answer::{
    Answer, Asker, Gate, MAX_PAGE_BYTES, Page, STOP_HEADERS, Stop, StopKind, VERDICT_HEADERS,
};
use anyhow::Result;
pub use check::PAGE_IN_A_HEADER;
pub use connections::Connections;
pub use listener::{Endpoint, Listener};
pub use metrics::Monitor;
pub use spoe::spoe_variable;
use tokio::io::AsyncBufReadExt;

use self::{
    check::Checks,
    listener::Stream,
    server::{IDLE_TIMEOUT, speak_http},
};

impl Listener {
    pub async fn serve_checks(self, connections: Arc<Connections>, gate: impl Gate) -> Result<()> {
        let serve_connection = move |mut stream: Stream, activity, caller| {
            let gate = gate.clone();
            async move {
                // A SPOP frame starts with its length, whose first byte is zero.
                if tokio::time::timeout(IDLE_TIMEOUT, stream.fill_buf()).await??.starts_with(&[0]) {
                    return spoe::serve_connection(stream, activity, caller, gate).await;
                }
                speak_http(stream, activity, Checks { caller, gate }).await
            }
        };
        self.serve(&connections, serve_connection).await
    }
}
