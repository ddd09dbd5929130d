//! Speaks HTTP on one connection, within limits of size and time.
//!
//! A web server asks about each of its requests, so a question takes one read and one write, and
//! nothing is allocated or copied for its headers.

use std::{pin::pin, time::Duration};

use anyhow::Result;
use http::StatusCode;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    time::{sleep, timeout},
};

use super::{
    connections::Activity,
    listener::Stream,
    question::{Afterwards, MAX_HEAD_BYTES, Manner, Question, blank_controls, has_an_empty_line},
    reply::Reply,
};

/// Caddy and Traefik accept headers of 1 MiB, and may repeat parts of them in a question.
const MAX_DISCARDED_BYTES: u64 = 8 << 20;
const READ_BYTES: usize = 4096;
/// A buffer that has grown past this is given back, so that idle connections take little memory.
const KEPT_BYTES: usize = 16 << 10;

/// For a request's headers, and for the quiet between requests.
pub const IDLE_TIMEOUT: Duration = Duration::from_secs(30);

pub trait Responder: Send + Sync {
    fn respond(&self, question: &Question, reply: Reply) -> impl Future<Output = ()> + Send;
}

pub async fn speak_http(
    mut stream: Stream,
    activity: Activity,
    responder: impl Responder,
) -> Result<()> {
    let (mut input, mut output) = (Vec::new(), Vec::new());
    // No empty line starts before this offset. So a head that trickles in is still parsed once.
    let mut searched = 0;
    let mut idle = pin!(sleep(IDLE_TIMEOUT));
    loop {
        let head = &input[..input.len().min(MAX_HEAD_BYTES)];
        let reading =
            if has_an_empty_line(&head[searched..]) { Question::read(head) } else { Ok(None) };
        let question = match reading {
            Ok(Some(ref question)) => question,
            Ok(None) if head.len() < MAX_HEAD_BYTES => {
                drop(reading);
                let known = input.len();
                searched = known.saturating_sub(2);
                input.reserve(READ_BYTES);
                let length = tokio::select! {
                    biased;
                    length = stream.read_buf(&mut input) => length?,
                    () = &mut idle => 0,
                };
                if length == 0 {
                    return Ok(());
                }
                blank_controls(&mut input[known..]);
                continue;
            }
            Ok(None) => return refuse(stream, StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE).await,
            Err(status) => return refuse(stream, status).await,
        };
        idle.as_mut().reset((activity.touch() + IDLE_TIMEOUT).into());
        let Question { manner, length, .. } = *question;
        responder.respond(question, Reply { output: &mut output, manner }).await;
        drop(reading);
        stream.write_all(&output).await?;
        if manner.afterwards == Afterwards::Closes {
            return close(stream).await;
        }
        input.drain(..length);
        output.clear();
        searched = 0;
        for buffer in [&mut input, &mut output] {
            buffer.shrink_to(KEPT_BYTES);
        }
    }
}

async fn refuse(mut stream: Stream, status: StatusCode) -> Result<()> {
    let mut output = Vec::new();
    let manner = Manner { wants_a_body: false, afterwards: Afterwards::Closes };
    Reply { output: &mut output, manner }.status(status).finish("");
    stream.write_all(&output).await?;
    close(stream).await
}

/// Closing with unread input would reset the connection. The web server could then miss the answer,
/// take the daemon for dead, and let the request pass.
async fn close(mut stream: Stream) -> Result<()> {
    stream.shutdown().await?;
    let (mut rest, mut nowhere) = (stream.take(MAX_DISCARDED_BYTES), tokio::io::sink());
    timeout(IDLE_TIMEOUT, tokio::io::copy(&mut rest, &mut nowhere)).await??;
    Ok(())
}
