//! Debian's NSD on loopback, behind a relay that can count, delay, lose and misanswer queries.

use std::{
    net::{IpAddr, UdpSocket},
    sync::{Arc, Mutex},
    time::Duration,
};

use crate::{network::Lab, process::Process};

/// The address that `resolv.conf` names in a lab.
const RELAY: &str = "127.0.0.1:53";
const ZONES: [&str; 5] =
    ["com", "0.192.in-addr.arpa", "0.203.in-addr.arpa", "66.in-addr.arpa", "ip6.arpa"];
/// Addresses whose reverse look-up fails in each way. 192.0.2.0/24 and 203.0.113.0/24 are answered.
pub const SERVFAIL: &str = "198.51.100.1";
pub const REFUSED: &str = "198.18.0.1";
pub const SILENT: &str = "203.0.113.250";
pub const SLOW: &str = "203.0.113.251";

/// The daemon believes no denial from a resolver that does not know Googlebot's own address.
const GOOGLEBOT: [&str; 2] =
    ["66.249.66.1 PTR crawl.googlebot.com", "crawl.googlebot.com A 66.249.66.1"];

/// The reverse zone of `3fff::/20` never answers.
const SILENT_ZONE: &[u8] = b"\x01f\x01f\x01f\x013\x03ip6\x04arpa\0";

/// A reply with no records, as the two bytes of flags in its header.
#[derive(Clone, Copy)]
pub struct EmptyReply([u8; 2]);

impl EmptyReply {
    /// NXDOMAIN with no SOA record, as dnsmasq gives from its cache.
    pub const NXDOMAIN: Self = Self([0x81, 0x83]);
    /// NOERROR from a server that neither recurses nor has authority.
    pub const NO_RECURSION: Self = Self([0x81, 0x00]);
}

#[derive(Default)]
struct Relay {
    queries: Vec<Vec<u8>>,
    /// Each name here gets this reply to its next query.
    wrong_replies: Vec<(Vec<u8>, EmptyReply)>,
    denies_everything: bool,
}

impl Relay {
    fn wrong_reply(&mut self, query: &[u8]) -> Option<Vec<u8>> {
        let at = self.wrong_replies.iter().position(|(name, _)| query[12..].starts_with(name));
        let once = at.map(|at| self.wrong_replies.remove(at).1);
        let EmptyReply(flags) = once.or(self.denies_everything.then_some(EmptyReply::NXDOMAIN))?;
        Some([&query[..2], &flags, &query[4..]].concat())
    }
}

pub struct DnsServer {
    _nsd: Process,
    relay: Arc<Mutex<Relay>>,
}

fn reverse(address: &str) -> String {
    let labels: Vec<String> = match address.parse().unwrap() {
        IpAddr::V4(address) => {
            address.octets().iter().rev().map(u8::to_string).chain(["in-addr".into()]).collect()
        }
        IpAddr::V6(address) => format!("{:032x}", address.to_bits())
            .chars()
            .rev()
            .map(String::from)
            .chain(["ip6".into()])
            .collect(),
    };
    labels.join(".") + ".arpa"
}

fn wire_format(name: &str) -> Vec<u8> {
    name.split('.')
        .flat_map(|label| [&[u8::try_from(label.len()).unwrap()], label.as_bytes()].concat())
        .collect()
}

fn asks_about(query: &[u8], address: &str) -> bool {
    query[12..].starts_with(&wire_format(&reverse(address)))
}

impl DnsServer {
    /// Each record is `ADDRESS PTR NAME` or `NAME A ADDRESS`, and lives for a second if it ends in ` brief`.
    pub fn start(lab: &Lab, records: &[&str]) -> Self {
        let mut config = "server:\n ip-address: 127.0.0.1@5353\n username: \"\"\n database: \"\"\n zonesdir: \".\"\n pidfile: \"\"\n zonelistfile: \"zones\"\n xfrdfile: \"\"\n xfrdir: \".\"\n rrl-ratelimit: 0\nremote-control:\n control-enable: no\nzone:\n name: 51.198.in-addr.arpa\n".to_owned();
        for zone in ZONES {
            let own = records.iter().chain(&GOOGLEBOT).filter_map(|record| {
                let words: Vec<&str> = record.split(' ').collect();
                let (name, value) = if words[1] == "PTR" {
                    (reverse(words[0]), format!("{}.", words[2]))
                } else {
                    (words[0].into(), words[2].into())
                };
                let lifetime = if words.len() > 3 { 1 } else { 300 };
                name.ends_with(&format!(".{zone}"))
                    .then(|| format!("{name}. {lifetime} IN {} {value}\n", words[1]))
            });
            lab.write(
                zone,
                format!(
                    "{zone}. 300 IN SOA ns.test. h.test. 1 300 300 300 300\n{}",
                    own.collect::<String>()
                ),
            );
            config += &["zone:\n name: ", zone, "\n zonefile: ", zone, "\n"].concat();
        }
        let mut nsd =
            lab.spawn(lab.program("nsd").arg("-d").arg("-c").arg(lab.write("nsd.conf", config)));
        nsd.wait_for_log("nsd started");

        let relay = Arc::<Mutex<Relay>>::default();
        let (weak, socket) = (Arc::downgrade(&relay), Arc::new(UdpSocket::bind(RELAY).unwrap()));
        std::thread::spawn(move || {
            let mut buffer = [0; 2048];
            while let (Ok((length, asker)), Some(relay)) =
                (socket.recv_from(&mut buffer), weak.upgrade())
            {
                let (query, socket) = (buffer[..length].to_vec(), socket.clone());
                let mut relay = relay.lock().unwrap();
                relay.queries.push(query.clone());
                if let Some(reply) = relay.wrong_reply(&query) {
                    socket.send_to(&reply, asker).unwrap();
                } else if !is_lost(&query) {
                    std::thread::spawn(move || {
                        forward(&query).map(|answer| socket.send_to(&answer, asker))
                    });
                }
            }
        });
        Self { _nsd: nsd, relay }
    }

    /// Gives `reply` to the next query about this name or address.
    pub fn misanswer_once(&self, subject: &str, reply: EmptyReply) {
        let name =
            if subject.parse::<IpAddr>().is_ok() { reverse(subject) } else { subject.into() };
        self.relay.lock().unwrap().wrong_replies.push((wire_format(&name), reply));
    }

    /// While this is on, every query gets NXDOMAIN, as from a resolver that filters.
    pub fn deny_everything(&self, is_on: bool) {
        self.relay.lock().unwrap().denies_everything = is_on;
    }

    /// Distinct queries: one that is sent again keeps its id.
    pub fn queries_about(&self, address: &str) -> usize {
        let relay = self.relay.lock().unwrap();
        relay
            .queries
            .iter()
            .filter(|query| asks_about(query, address))
            .collect::<std::collections::HashSet<_>>()
            .len()
    }
}

fn is_lost(query: &[u8]) -> bool {
    asks_about(query, SILENT) || query.windows(SILENT_ZONE.len()).any(|part| part == SILENT_ZONE)
}

fn forward(query: &[u8]) -> Option<Vec<u8>> {
    if asks_about(query, SLOW) {
        std::thread::sleep(Duration::from_millis(600));
    }
    let (socket, mut answer) = (UdpSocket::bind("127.0.0.1:0").ok()?, [0; 2048]);
    socket.set_read_timeout(Some(Duration::from_secs(5))).ok()?;
    socket.send_to(query, "127.0.0.1:5353").ok()?;
    socket.recv(&mut answer).ok().map(|length| answer[..length].to_vec())
}
