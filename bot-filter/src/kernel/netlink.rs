//! Netlink requests. Attributes stay bytes, since names and aliases need not be UTF-8.

use std::io;

use netlink_packet_core::{
    DefaultNla, Emitable, NLM_F_ACK, NLM_F_DUMP, NLM_F_REQUEST, NLMSG_DONE, NLMSG_ERROR,
    NetlinkBuffer, NlasIterator,
};
use netlink_sys::{
    Socket,
    protocols::{NETLINK_ROUTE, NETLINK_SOCK_DIAG},
};

const HEADER_SIZE: usize = 16;

/// Returns the payload of each message in the answer.
pub fn dump(kind: u16, payload: &[u8]) -> io::Result<Vec<Vec<u8>>> {
    request(NETLINK_ROUTE, kind, NLM_F_DUMP, payload)
}

pub fn change(kind: u16, flags: u16, payload: &[u8]) -> io::Result<()> {
    request(NETLINK_ROUTE, kind, flags | NLM_F_ACK, payload).map(drop)
}

/// Asks `sock_diag` about one socket.
pub fn describe_socket(payload: &[u8]) -> io::Result<Vec<u8>> {
    const SOCK_DIAG_BY_FAMILY: u16 = 20;
    let mut answers = request(NETLINK_SOCK_DIAG, SOCK_DIAG_BY_FAMILY, NLM_F_ACK, payload)?;
    answers.pop().ok_or(io::ErrorKind::NotFound.into())
}

fn request(protocol: isize, kind: u16, flags: u16, payload: &[u8]) -> io::Result<Vec<Vec<u8>>> {
    let mut request = [&[0; HEADER_SIZE], payload].concat();
    let length = u32::try_from(request.len()).map_err(io::Error::other)?;
    let mut header = NetlinkBuffer::new(&mut request);
    header.set_length(length);
    header.set_message_type(kind);
    header.set_flags(NLM_F_REQUEST | flags);
    let socket = Socket::new(protocol)?;
    socket.send(&request, 0)?;

    let mut payloads = Vec::new();
    loop {
        let (bytes, _) = socket.recv_from_full()?;
        let mut rest = &bytes[..];
        while !rest.is_empty() {
            let message = NetlinkBuffer::new_checked(rest).map_err(io::Error::other)?;
            if [NLMSG_DONE, NLMSG_ERROR].contains(&message.message_type()) {
                return match number(message.payload()).unwrap_or(0).cast_signed() {
                    code if code < 0 => Err(io::Error::from_raw_os_error(-code)),
                    _ => Ok(payloads),
                };
            }
            payloads.push(message.payload().to_vec());
            rest = rest.get((message.length() as usize).next_multiple_of(4)..).unwrap_or_default();
        }
    }
}

pub fn attribute(kind: u16, value: &[u8]) -> Vec<u8> {
    let attribute = DefaultNla::new(kind, value.to_vec());
    let mut bytes = vec![0; attribute.buffer_len()];
    attribute.emit(&mut bytes);
    bytes
}

/// The value of each attribute of that kind.
pub fn values(attributes: &[u8], kind: u16) -> impl Iterator<Item = &[u8]> {
    NlasIterator::new(attributes)
        .map_while(Result::ok)
        .filter(move |attribute| attribute.kind() == kind)
        .map(|attribute| {
            let length = attribute.length().into();
            &attribute.into_inner()[4..length]
        })
}

/// The value of the first attribute of that kind, or no bytes.
pub fn value(attributes: &[u8], kind: u16) -> &[u8] {
    values(attributes, kind).next().unwrap_or_default()
}

pub fn number(bytes: &[u8]) -> Option<u32> {
    bytes.first_chunk().copied().map(u32::from_ne_bytes)
}

pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim_end_matches('\0').into()
}
