//! The same check, as an agent of HAProxy's stream processing offload engine.

use std::borrow::Cow;

use anyhow::{Context, Result, anyhow};
use futures_util::{SinkExt, StreamExt};
use spop::{
    MAX_FRAME_SIZE_LIMIT, SpopCodec, SpopFrame, StatusCode, TypedData,
    actions::VarScope,
    frame::{FramePayload, FrameType, Message},
    frames::{Ack, AgentDisconnect, AgentHello, HaproxyHello},
};
use tokio_util::codec::Framed;

use super::{Answer, Gate, PATIENCE, Question, Stream};

pub async fn converse(stream: Stream, gate: impl Gate) -> Result<()> {
    let mut frames = Framed::new(stream, SpopCodec::default());
    while let Some(frame) = tokio::time::timeout(PATIENCE, frames.next()).await? {
        let frame = frame?;
        let reply: Box<dyn SpopFrame> = match (frame.frame_type(), frame.payload()) {
            (FrameType::HaproxyHello, payload) => {
                let hello =
                    HaproxyHello::try_from(payload).map_err(|_| anyhow!("a malformed hello"))?;
                let version = hello.negotiate_version().context("no common version")?;
                let max_frame_size = hello
                    .negotiate_max_frame_size(MAX_FRAME_SIZE_LIMIT)
                    .ok()
                    .context("no common frame size")?;
                frames.codec_mut().set_max_frame_size(max_frame_size);
                // With no pipelining, a request that waits for DNS holds up no other.
                Box::new(AgentHello { version, max_frame_size, capabilities: Vec::new() })
            }
            (FrameType::Notify, FramePayload::ListOfMessages([message, ..])) => {
                let ack = Ack::new(frame.metadata().stream_id, frame.metadata().frame_id);
                Box::new(render(ack, &gate.ask(&question(message)).await))
            }
            _ => {
                let goodbye = AgentDisconnect {
                    status_code: StatusCode::None.to_u32(),
                    message: String::new(),
                };
                return Ok(frames.send(Box::new(goodbye)).await?);
            }
        };
        frames.send(reply).await?;
    }
    Ok(())
}

fn question(message: &Message) -> Question<'_> {
    let text =
        |name: &str| match message.args.iter().find(|(key, _)| key == name).map(|(_, value)| value)
        {
            Some(TypedData::String(text)) => Cow::from(text),
            Some(TypedData::Binary(bytes)) => String::from_utf8_lossy(bytes),
            Some(TypedData::IPv4(address)) => address.to_string().into(),
            Some(TypedData::IPv6(address)) => address.to_string().into(),
            _ => Cow::default(),
        };
    Question {
        agent: text("agent").into_owned().into_bytes().into(),
        forwarded_for: format!("{},{}", text("forwarded"), text("peer")).into(),
        host: text("host"),
        target: text("target"),
        fetch_mode: text("mode"),
    }
}

fn render(ack: Ack, Answer { verdict, crawler, refusal }: &Answer) -> Ack {
    let variables = [
        ("verdict", Some(verdict.to_string())),
        ("name", crawler.as_ref().map(|crawler| crawler.id.clone())),
        ("category", crawler.as_ref().map(|crawler| crawler.category.to_string())),
        ("status", refusal.as_ref().map(|refusal| refusal.status().as_str().into())),
        ("reason", refusal.as_ref().map(|refusal| refusal.reason.clone())),
        ("retry", refusal.as_ref().and_then(|refusal| Some(refusal.retry_seconds()?.to_string()))),
    ];
    let set = variables.into_iter().filter_map(|(name, value)| Some((name, value?)));
    set.fold(ack, |ack, (name, value)| ack.set_var(VarScope::Transaction, name, value))
}
