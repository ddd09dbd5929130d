//! The same check, as an agent of HAProxy's stream processing offload engine.

use std::borrow::Cow;

use anyhow::{Context, Result, anyhow};
use futures_util::{FutureExt, SinkExt, StreamExt, stream::FuturesUnordered};
use spop::{
    MAX_FRAME_SIZE_LIMIT, SpopCodec, StatusCode, TypedData,
    actions::VarScope,
    decode_varint,
    frame::{FramePayload, FrameType, Message},
    frames::{Ack, AgentDisconnect, AgentHello, FrameCapabilities, HaproxyHello},
};
use tokio_util::codec::Framed;

use super::{
    answer::{Answer, Asker, Gate},
    connections::Activity,
    listener::Stream,
    server::IDLE_TIMEOUT,
};
use crate::policy::request::{callers::Caller, forwarded, forwarded::CLIENT_HEADERS};

/// A connection is not read while this many of its questions wait for their answers.
const MAX_IN_PROGRESS: usize = 1024;

/// A header's name and its value.
type Line = (&'static str, Vec<u8>);

pub async fn serve_connection(
    stream: Stream,
    activity: Activity,
    caller: Caller,
    gate: impl Gate,
) -> Result<()> {
    let mut frames = Framed::new(stream, SpopCodec::default());
    // Answers go out as they are ready, so a request that waits for DNS holds up no other.
    let mut in_progress = FuturesUnordered::new();
    loop {
        while let Some(Some(ack)) = in_progress.next().now_or_never() {
            frames.feed(Box::new(ack)).await?;
        }
        let has_room = in_progress.len() < MAX_IN_PROGRESS;
        // The answers to all the questions of one read go out in one write.
        let frame = if has_room && let Some(frame) = frames.next().now_or_never() {
            frame
        } else {
            frames.flush().await?;
            let next_frame = tokio::time::timeout(IDLE_TIMEOUT, frames.next());
            tokio::select! {
                biased;
                Some(ack) = in_progress.next() => {
                    frames.feed(Box::new(ack)).await?;
                    continue;
                }
                frame = next_frame, if has_room => frame?,
            }
        };
        let Some(Ok(frame)) = frame else { return Ok(frames.flush().await?) };
        activity.touch();
        match (frame.frame_type(), frame.payload()) {
            (FrameType::HaproxyHello, payload) => {
                let hello = greet(payload)?;
                frames.codec_mut().set_max_frame_size(hello.max_frame_size);
                frames.send(Box::new(hello)).await?;
            }
            (FrameType::Notify, FramePayload::ListOfMessages([message, ..])) => {
                // The snippets of earlier versions send each header as an argument of its own.
                let is_outdated = !message.args.iter().any(|(name, _)| name == "headers");
                let asker = Asker { caller, is_outdated };
                let ack = Ack::new(frame.metadata().stream_id, frame.metadata().frame_id);
                in_progress.push(answer(ack, lines_of(message), asker, &gate));
            }
            _ => {
                let goodbye = AgentDisconnect {
                    status_code: StatusCode::None.to_u32(),
                    message: String::new(),
                };
                return Ok(frames.send(Box::new(goodbye)).await?);
            }
        }
    }
}

fn greet(payload: FramePayload) -> Result<AgentHello> {
    let hello = HaproxyHello::try_from(payload).map_err(|_| anyhow!("a malformed hello"))?;
    Ok(AgentHello {
        version: hello.negotiate_version().context("no common version")?,
        max_frame_size: hello
            .negotiate_max_frame_size(MAX_FRAME_SIZE_LIMIT)
            .ok()
            .context("no common frame size")?,
        // Without this, HAProxy 2.6 leaves some requests of a burst waiting until they time out.
        capabilities: vec![FrameCapabilities::Pipelining],
    })
}

async fn answer(ack: Ack, lines: Vec<Line>, asker: Asker, gate: &impl Gate) -> Ack {
    let request = forwarded::read(|| lines.iter().map(|(name, value)| (*name, &**value)));
    render(ack, gate.check(request, asker).await)
}

/// The header lines that another web server would have sent for the same request.
fn lines_of(message: &Message) -> Vec<Line> {
    let (mut lines, mut own_lines) = (Vec::new(), Vec::new());
    for (argument, value) in &message.args {
        let value = bytes_of(value);
        let own = |name, value: &[u8]| (name, value.to_vec());
        match &**argument {
            "headers" => lines.extend(unpack(&value).filter_map(client_line)),
            "peer" => own_lines.push(own("x-forwarded-for", &value)),
            "target" => own_lines.push(own("x-forwarded-uri", &value)),
            "method" => own_lines.push(own("x-forwarded-method", &value)),
            "tls" if *value == *b"true" => own_lines.push(own("x-forwarded-proto", b"https")),
            "tls" => own_lines.push(own("x-forwarded-proto", b"http")),
            header => lines.extend(client_line((unabbreviated(header).as_bytes(), &value))),
        }
    }
    // HAProxy's own entry ends each chain, whatever the order of the arguments.
    lines.extend(own_lines);
    lines
}

fn unabbreviated(argument: &str) -> &str {
    match argument {
        "agent" => "user-agent",
        "forwarded" => "x-forwarded-for",
        "proto" => "x-forwarded-proto",
        "mode" => "sec-fetch-mode",
        "site" => "sec-fetch-site",
        "dest" => "sec-fetch-dest",
        "purpose" => "sec-purpose",
        header => header,
    }
}

/// HAProxy can give repeated lines only by giving all headers, so the table is applied here.
fn client_line((name, value): (&[u8], &[u8])) -> Option<Line> {
    if name.eq_ignore_ascii_case(b"host") {
        return Some(("x-forwarded-host", value.to_vec()));
    }
    let mut known = CLIENT_HEADERS.iter().chain(&["X-Forwarded-For", "X-Forwarded-Proto"]);
    let name = known.find(|known| name.eq_ignore_ascii_case(known.as_bytes()))?;
    Some((name, value.to_vec()))
}

/// The names and values of `req.hdrs_bin`, each of which follows its length.
fn unpack(mut packed: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    let mut next_text = move || {
        let (rest, length) = decode_varint(packed).ok()?;
        let (text, rest) = rest.split_at_checked(length.try_into().ok()?)?;
        packed = rest;
        Some(text)
    };
    std::iter::from_fn(move || Some((next_text()?, next_text()?)))
}

fn bytes_of(value: &TypedData) -> Cow<'_, [u8]> {
    match value {
        TypedData::String(text) => text.as_bytes().into(),
        TypedData::Binary(bytes) => bytes.into(),
        TypedData::IPv4(address) => address.to_string().into_bytes().into(),
        TypedData::IPv6(address) => address.to_string().into_bytes().into(),
        TypedData::Bool(value) => value.to_string().into_bytes().into(),
        _ => Cow::default(),
    }
}

/// The name below `txn.bot` of the variable that carries a header of the answer.
pub fn spoe_variable(header: &str) -> String {
    let name = header.trim_start_matches("X-Bot-").trim_end_matches("-After");
    name.to_ascii_lowercase().replace('-', "_")
}

fn render(ack: Ack, Answer { verdict, crawler, stop, .. }: Answer) -> Ack {
    let mut variables = vec![("verdict".to_owned(), verdict.to_string())];
    if let Some(crawler) = crawler {
        variables.push(("name".into(), crawler.id.clone()));
        variables.push(("category".into(), crawler.category.to_string()));
    }
    if let Some(stop) = stop {
        variables.push(("status".into(), stop.status().as_str().into()));
        let headers = stop.headers().into_iter();
        variables.extend(headers.map(|(name, value)| (spoe_variable(name), value.into())));
        variables.push(("body".into(), stop.into_line()));
    }
    variables
        .into_iter()
        .fold(ack, |ack, (name, value)| ack.set_var(VarScope::Transaction, &name, value))
}
