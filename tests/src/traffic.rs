//! Made-up traffic, and a table of networks to go with it. All randomness is seeded.

use std::{fmt::Write, net::Ipv4Addr};

use fastrand::Rng;

use crate::fixtures::{BROWSER, GOOGLEBOT};

/// The documentation ranges, with made-up owners apart from the AS numbers that the catalog knows.
pub const NETWORKS: &str = "\
192.0.2.0\t192.0.2.127\t14061\tNL\tExample Cloud
192.0.2.128\t192.0.2.255\t32934\tUS\tExample Social
198.51.100.0\t198.51.100.255\t64500\tDE\tExample Broadband
203.0.113.0\t203.0.113.127\t16509\tUS\tExample Web Services
203.0.113.128\t203.0.113.255\t0\tNone\tNot routed
2001:db8::\t2001:db8:ffff:ffff:ffff:ffff:ffff:ffff\t14061\tNL\tExample Cloud
";

/// One request, at a number of seconds after the start of 2026-12-01.
#[derive(Clone, Debug)]
pub struct Hit {
    pub second: u32,
    pub address: String,
    pub target: String,
    pub status: u16,
    pub bytes: u64,
    pub agent: String,
    pub referer: String,
}

impl Hit {
    pub fn new(second: u32, address: &str, target: &str, agent: &str) -> Self {
        let [address, target, agent, referer] = [address, target, agent, "-"].map(String::from);
        Self { second, address, target, status: 200, bytes: 100, agent, referer }
    }

    pub fn combined(&self) -> String {
        let Self { second, address, target, status, bytes, agent, referer } = self;
        let (day, hour) = (1 + second / 86_400, second / 3600 % 24);
        let time =
            format!("{day:02}/Dec/2026:{hour:02}:{:02}:{:02}", second / 60 % 60, second % 60);
        format!(
            "{address} - - [{time} +0000] \"GET {target} HTTP/1.1\" {status} {bytes} \"{referer}\" \"{agent}\"\n"
        )
    }

    /// With the headers that a browser sends, and that a site answers with.
    pub fn caddy(&self) -> String {
        let Self { second, address, target, status, bytes, agent, .. } = self;
        let time = 1_796_083_200 + u64::from(*second);
        format!(
            r#"{{"level":"info","ts":{time}.2942985,"logger":"http.log.access.log0","msg":"handled request","request":{{"remote_ip":"{address}","remote_port":"44790","client_ip":"{address}","proto":"HTTP/2.0","method":"GET","host":"example.com","uri":"{target}","headers":{{"Accept":["text/html,*/*;q=0.8"],"Accept-Encoding":["gzip, br"],"Accept-Language":["en-US,en;q=0.5"],"User-Agent":["{agent}"]}},"tls":{{"resumed":false,"version":772,"cipher_suite":4865,"proto":"h2","server_name":"example.com"}}}},"bytes_read":0,"user_id":"","duration":0.017557019,"size":{bytes},"status":{status},"resp_headers":{{"Server":["Caddy"],"Content-Type":["text/html; charset=utf-8"],"Vary":["Accept-Encoding"]}}}}"#
        ) + "\n"
    }
}

/// A week of requests. A tenth are Googlebot's or its impostors', a tenth come from 20 heavy
/// addresses, and the others from `addresses` quiet ones.
pub fn week(requests: u32, addresses: u32) -> impl Iterator<Item = Hit> {
    let mut rng = Rng::with_seed(1);
    (0..requests).map(move |index| {
        // Multiplying by an odd number spreads the addresses, and keeps them distinct.
        let quiet = Ipv4Addr::from(
            0x2000_0000 + rng.u32(..addresses).wrapping_mul(2_654_435_761) % (1 << 29),
        );
        let rank = rng.u32(1..=20).min(rng.u32(1..=20));
        let (address, agent) = match rng.u8(..20) {
            0 => (format!("192.0.2.{rank}"), GOOGLEBOT.into()),
            1 => (quiet.to_string(), GOOGLEBOT.into()),
            2 | 3 => (format!("203.0.113.{rank}"), BROWSER.into()),
            _ => (quiet.to_string(), format!("{BROWSER}.{}", rng.u32(..500).min(rng.u32(..500)))),
        };
        let page = if rng.bool() { rank } else { rng.u32(..addresses) };
        Hit {
            second: u32::try_from(u64::from(index) * 7 * 86_400 / u64::from(requests)).unwrap(),
            address,
            target: format!("/articles/{page}?from=home"),
            status: [200, 200, 200, 200, 304, 404][rng.usize(..6)],
            bytes: rng.u64(..50_000),
            agent,
            referer: "https://example.com/".into(),
        }
    })
}

/// A table with as many ranges as the real one, and 75,000 networks.
pub fn large_networks() -> String {
    let (mut table, mut rng) = (String::new(), Rng::with_seed(2));
    for block in 0..500_000_u32 {
        let [first, last] = [0, 4095].map(|offset| Ipv4Addr::from((block + 4096) * 4096 + offset));
        let asn = rng.u32(1..75_000);
        writeln!(table, "{first}\t{last}\t{asn}\tNL\tExample Network Number {asn}").unwrap();
    }
    for block in 0..150_000_u32 {
        let (start, asn) =
            (format!("{:x}:{:x}", 0x2a00 + (block >> 16), block & 0xffff), rng.u32(1..75_000));
        writeln!(table, "{start}::\t{start}:ffff::\t{asn}\tNL\tExample Network Number {asn}")
            .unwrap();
    }
    table
}
