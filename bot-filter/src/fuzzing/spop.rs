//! Plays HAProxy's side of a connection to the real listener.

use std::{
    io::{Read, Write},
    net::Shutdown,
    os::{
        linux::net::SocketAddrExt,
        unix::net::{SocketAddr, UnixListener, UnixStream},
    },
    sync::LazyLock,
    thread,
};

use spop::{TypedData, decode_varint};

use crate::{
    http::{Answer, Asker, Gate, Listener, Stop, StopKind},
    policy::{identity::verdict::Verdict, request::Request},
};

const HAPROXY_HELLO: u8 = 1;
const NOTIFY: u8 = 3;
const AGENT_HELLO: u8 = 101;
const AGENT_DISCONNECT: u8 = 102;
const ACK: u8 = 103;
/// A frame's type and flags come before its ids.
const IDS_OFFSET: usize = 5;
/// HAProxy's default.
const MAX_FRAME_BYTES: u32 = 16_380;

/// Refuses every request, and names the last address of its chain as the reason.
#[derive(Clone)]
struct NamesTheLastHop;

impl Gate for NamesTheLastHop {
    fn check(&self, request: Request, _: Asker) -> impl Future<Output = Answer> + Send {
        let last_hop = request.forwarded_for.rsplit(", ").next().unwrap_or_default();
        let reason = format!("from {last_hop:.40}.").into();
        let stop = Some(Stop { kind: StopKind::Refused, reason, page: None });
        std::future::ready(Answer { verdict: Verdict::None, crawler: None, stop, hint: None })
    }
}

/// The listener has a thread of its own. A panic there ends the fuzzer like any other.
static LISTENER: LazyLock<SocketAddr> = LazyLock::new(|| {
    let name = format!("bot-filter-fuzz/{}", std::process::id());
    let address = SocketAddr::from_abstract_name(name).unwrap();
    let listener = UnixListener::bind_addr(&address).unwrap();
    listener.set_nonblocking(true).unwrap();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let serving = Listener::Unix(listener).serve_checks(<_>::default(), NamesTheLastHop);
    thread::spawn(move || runtime.block_on(serving).unwrap());
    address
});

/// The bytes are tried as a whole connection, and then at each depth of a well-formed one.
pub fn spop(bytes: &[u8]) {
    let bytes = &bytes[..bytes.len().min(MAX_FRAME_BYTES as usize / 4)];
    // A connection that starts with any other byte speaks HTTP.
    converse(&[&[0], bytes].concat());
    converse(&frame(HAPROXY_HELLO, bytes));
    converse(&[&hello(), bytes].concat());
    converse(&[hello(), frame(NOTIFY, bytes)].concat());

    // Whatever a client puts in its headers, it gets an answer, and HAProxy's peer is the last hop.
    let arguments = pairs([
        ("peer", TypedData::IPv4([192, 0, 2, 77].into())),
        ("headers", TypedData::Binary(bytes.into())),
        ("target", TypedData::Binary(bytes.into())),
    ]);
    let message = [&b"\x05check\x03"[..], &arguments].concat();
    let reply = converse(&[hello(), frame(NOTIFY, &message)].concat());
    assert!(memchr::memmem::find(&reply, b"from 192.0.2.77.").is_some());
}

/// Returns the listener's reply, which must be whole frames that answer the questions in order.
fn converse(sent: &[u8]) -> Vec<u8> {
    let (mut connection, mut reply) = (UnixStream::connect_addr(&LISTENER).unwrap(), Vec::new());
    // The listener hangs up on what it cannot read, which fails either of these.
    _ = connection.write_all(sent).and_then(|()| connection.shutdown(Shutdown::Write));
    _ = connection.read_to_end(&mut reply);

    let (questions, answers) = (frames(sent), frames(&reply));
    assert_eq!(answers.iter().map(|frame| 4 + frame.len()).sum::<usize>(), reply.len());
    assert!(answers.iter().all(|frame| [AGENT_HELLO, AGENT_DISCONNECT, ACK].contains(&frame[0])));
    assert!(ids(&questions, NOTIFY).starts_with(&ids(&answers, ACK)));
    reply
}

/// Each frame follows its length. One that is cut short is left out.
fn frames(mut bytes: &[u8]) -> Vec<&[u8]> {
    let next = || {
        let (length, rest) = bytes.split_first_chunk()?;
        let (frame, rest) = rest.split_at_checked(u32::from_be_bytes(*length) as usize)?;
        bytes = rest;
        Some(frame)
    };
    std::iter::from_fn(next).collect()
}

/// The stream's and the frame's id, of each frame of one type.
fn ids(frames: &[&[u8]], frame_type: u8) -> Vec<(u64, u64)> {
    let read = |frame: &&[u8]| {
        let (rest, stream_id) = decode_varint(frame.get(IDS_OFFSET..)?).ok()?;
        Some((stream_id, decode_varint(rest).ok()?.1))
    };
    frames.iter().filter(|frame| frame.first() == Some(&frame_type)).filter_map(read).collect()
}

/// Its flags say that it is complete. A hello's ids are zero.
fn frame(frame_type: u8, payload: &[u8]) -> Vec<u8> {
    let id = u8::from(frame_type == NOTIFY);
    let body = [&[frame_type, 0, 0, 0, 1, id, id], payload].concat();
    [&u32::try_from(body.len()).unwrap().to_be_bytes()[..], &body].concat()
}

fn hello() -> Vec<u8> {
    let payload = pairs([
        ("supported-versions", "2.0".into()),
        ("max-frame-size", MAX_FRAME_BYTES.into()),
        ("capabilities", "pipelining".into()),
    ]);
    frame(HAPROXY_HELLO, &payload)
}

fn pairs<const N: usize>(pairs: [(&str, TypedData); N]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for (name, value) in pairs {
        bytes.push(name.len().try_into().unwrap());
        bytes.extend(name.as_bytes());
        value.to_bytes(&mut bytes);
    }
    bytes
}
