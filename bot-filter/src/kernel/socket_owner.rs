//! Asks the kernel which user owns a TCP socket of this network namespace, as `ss -e` does.

use std::net::{IpAddr, SocketAddr};

use super::netlink;

const PROTOCOL_TCP: u8 = 6;
const STATE_LISTEN: u8 = 10;
/// The offsets of three fields of `struct inet_diag_msg`.
const STATE_OFFSET: usize = 1;
const UID_OFFSET: usize = 64;
const INODE_OFFSET: usize = 68;

/// The id of the user who made the socket at `source` that is connected to `destination`.
///
/// Returns `None` if there is no such socket here, or if its process has closed it.
pub fn tcp_owner(source: SocketAddr, destination: SocketAddr) -> Option<u32> {
    let answer = netlink::describe_socket(&query(source, destination)).ok()?;
    let number_at = |offset| netlink::number(answer.get(offset..)?);
    // With no exact match, the kernel describes whatever listens at `source`. And it reports a closed
    // socket, which has no inode, as root's. Either would let a user pass for another.
    if *answer.get(STATE_OFFSET)? == STATE_LISTEN || number_at(INODE_OFFSET)? == 0 {
        return None;
    }
    number_at(UID_OFFSET)
}

/// A `struct inet_diag_req_v2` for one socket.
fn query(source: SocketAddr, destination: SocketAddr) -> Vec<u8> {
    const AF_INET: u8 = 2;
    const AF_INET6: u8 = 10;
    const EVERY_STATE: [u8; 4] = [0xff; 4];
    const ANY_INTERFACE: [u8; 4] = [0; 4];
    const NO_COOKIE: [u8; 8] = [0xff; 8];
    let family = if source.ip().to_canonical().is_ipv4() { AF_INET } else { AF_INET6 };
    [
        &[family, PROTOCOL_TCP, 0, 0][..],
        &EVERY_STATE,
        &source.port().to_be_bytes(),
        &destination.port().to_be_bytes(),
        &padded(source.ip()),
        &padded(destination.ip()),
        &ANY_INTERFACE,
        &NO_COOKIE,
    ]
    .concat()
}

fn padded(address: IpAddr) -> [u8; 16] {
    match address.to_canonical() {
        IpAddr::V4(address) => (u128::from(address.to_bits()) << 96).to_be_bytes(),
        IpAddr::V6(address) => address.octets(),
    }
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};

    use super::*;

    #[test]
    fn only_an_open_connected_socket_has_an_owner() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = listener.local_addr().unwrap();
        let connection = TcpStream::connect(server).unwrap();
        let client = connection.local_addr().unwrap();
        assert_eq!(tcp_owner(client, server), Some(nix::unistd::geteuid().as_raw()));
        drop(connection);
        assert_eq!(tcp_owner(client, server), None);
        assert_eq!(tcp_owner(server, "127.0.0.1:1".parse().unwrap()), None);
    }
}
