//! The JSON logs of nginx, Caddy and Traefik.

use std::borrow::Cow;

use serde_json::Value;

use super::{Record, target_of};
use crate::policy::address::address;

const ADDRESS: &[&str] = &[
    "request.client_ip",
    "request.remote_ip",
    "request.remote_addr",
    "ClientHost",
    "remote_addr",
    "client_ip",
    "ip",
    "remote_ip",
];
const AGENT: &[&str] =
    &["request.headers.User-Agent", "request_User-Agent", "http_user_agent", "user_agent", "agent"];
const FORWARDED_FOR: &[&str] = &[
    "request.headers.X-Forwarded-For",
    "request_X-Forwarded-For",
    "http_x_forwarded_for",
    "x_forwarded_for",
];
const TARGET: &[&str] = &["request.uri", "RequestPath", "request_uri", "uri", "path"];
const STATUS: &[&str] = &["status", "DownstreamStatus"];
const BYTES: &[&str] = &["size", "DownstreamContentSize", "body_bytes_sent", "bytes_sent", "bytes"];
const TIME: &[&str] =
    &["ts", "StartUTC", "time_iso8601", "time_local", "time", "timestamp", "@timestamp", "msec"];

#[derive(clap::Args, Default)]
pub struct Keys {
    /// The JSON key that holds the client's address; dots lead into objects
    #[arg(long, value_name = "KEY")]
    ip_key: Option<String>,
    /// The JSON key that holds the User-Agent
    #[arg(long, value_name = "KEY")]
    user_agent_key: Option<String>,
}

fn member<'a>(object: &'a Value, key: &str) -> Option<&'a Value> {
    object
        .as_object()?
        .iter()
        .find_map(|(name, value)| name.eq_ignore_ascii_case(key).then_some(value))
}

fn text(line: &Value, key: &str) -> Option<String> {
    let value = member(line, key).or_else(|| key.split('.').try_fold(line, member))?;
    match value.get(0).unwrap_or(value) {
        Value::String(text) => Some(text.clone()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    }
}

pub fn parse(line: &[u8], keys: &Keys) -> Option<Record<'static>> {
    let line = String::from_utf8_lossy(line);
    // Without `escape=json`, nginx writes `\x22`.
    let line: Value = serde_json::from_str(&line)
        .or_else(|_| serde_json::from_str(&line.replace("\\x", "\\u00")))
        .ok()?;
    let usual = |keys: &[&str]| keys.iter().find_map(|key| text(&line, key));
    let chosen = |key: &Option<String>, keys| {
        key.as_ref().map_or_else(|| usual(keys), |key| text(&line, key))
    };
    let bytes = |text: String| Cow::Owned(text.into_bytes());

    let chain = chosen(&keys.ip_key, ADDRESS)?;
    let (earlier, peer) = chain.rsplit_once(',').unwrap_or(("", &chain));
    let from_request = || Some(target_of(text(&line, "request")?.as_bytes()).to_vec().into());
    Some(Record {
        peer: address(peer)?,
        forwarded_for: bytes(
            usual(FORWARDED_FOR).filter(|_| earlier.is_empty()).unwrap_or(earlier.into()),
        ),
        agent: chosen(&keys.user_agent_key, AGENT).map(bytes),
        target: usual(TARGET).map(bytes).or_else(from_request).unwrap_or_default(),
        status: usual(STATUS)
            .and_then(|status| status.trim_end_matches(".0").parse().ok())
            .unwrap_or(0),
        bytes: usual(BYTES)
            .and_then(|bytes| bytes.trim_end_matches(".0").parse().ok())
            .unwrap_or(0),
        time: usual(TIME).map(bytes).unwrap_or_default(),
    })
}
