//! Generated lists and packets.

use std::{collections::BTreeMap, net::IpAddr, sync::Arc};

use bot_filter_policy::{
    list::{List, ListSpec, Origin, Role, Snapshot},
    list_set::ListSet,
    protection::precedence::{self, Class, Traffic},
};
use fastrand::Rng;
use ipnet::IpNet;
use lab::{
    Lab, Probe, UNVERIFIED_MARK, VERIFIED_MARK,
    frames::{Frame, TCP, UDP},
};

use super::{edges, holds};

const OTHERS_BIT: u32 = 0x40000;

/// Crowded around a few places, so that the lists overlap.
fn prefix(rng: &mut Rng) -> IpNet {
    let (base, spread) = (rng.usize(..4), rng.u32(4..26));
    let (address, length) = if rng.bool() {
        let bits = [0xc633_6400, 0x0aff_ff00, u32::MAX, 0x0100_0000][base] ^ rng.u32(..1 << spread);
        (IpAddr::from(bits.to_be_bytes()), rng.u8(14..=32))
    } else {
        let bits = [0x2001_0db8 << 96, 0xfdff_ffff << 96, u128::MAX, 0x2a00 << 112][base]
            ^ rng.u128(..1 << (spread * 4 + 16));
        (IpAddr::from(bits.to_be_bytes()), rng.u8(28..=128))
    };
    IpNet::new(address, length).unwrap().trunc()
}

fn lines(prefixes: &[IpNet]) -> String {
    prefixes.iter().map(IpNet::to_string).collect::<Vec<_>>().join("\n")
}

/// Some IPv4 clients come through NAT64.
fn perhaps_translated(rng: &mut Rng, source: IpAddr) -> IpAddr {
    match source {
        IpAddr::V4(source) if rng.u8(..4) == 0 => format!("64:ff9b::{source}").parse().unwrap(),
        _ => source,
    }
}

fn frame(rng: &mut Rng, source: IpAddr) -> Frame {
    let plain = Frame::from(source);
    if rng.bool() {
        return plain;
    }
    Frame {
        protocol: [TCP, TCP, UDP, UDP, 1, 58][rng.usize(..6)],
        port: [443, 443, 443, 80, 22, 443_u16.swap_bytes()][rng.usize(..6)],
        vlans: [0x88a8, 0x8100][rng.usize(..=2)..].to_vec(),
        options: rng.u8(..8),
        fragment: [None, None, Some(0), Some(1), Some(4096)][rng.usize(..5)],
        payload: vec![0; [0, 0, 1400, 8000][rng.usize(..4)]],
        ..plain
    }
}

fn is_guarded(frame: &Frame) -> bool {
    matches!((frame.protocol, frame.port), (TCP, 80 | 443) | (UDP, 443))
        && frame.fragment.unwrap_or(0) == 0
}

#[test]
#[ignore = "needs root"]
fn generated_lists_and_packets_agree_with_the_model() {
    let lab = Lab::enter();
    for (seed, mode, unverified) in
        [(1, "native", "tag"), (2, "tc", "tag"), (3, "native", "drop"), (4, "tc", "drop")]
    {
        let mut rng = Rng::with_seed(seed);
        let lists = [
            ("allowed", Role::Allow, 15),
            ("google-common", Role::Crawler, 40),
            ("first", Role::Block, 150),
            ("second", Role::Block, 150),
        ];
        let mut prefixes = Vec::new();
        let lists = ListSet::from(Vec::from(lists.map(|(name, role, size)| {
            let list: Vec<IpNet> = (0..size).map(|_| prefix(&mut rng)).collect();
            lab.write(name, lines(&list));
            prefixes.extend(list.clone());
            let snapshot = Snapshot::local(Arc::new(list.into_iter().collect()), Origin::File);
            List::new(Arc::new(ListSpec::new(name, role, Vec::new())), Some(snapshot))
        })));
        let _daemon = lab.filter(&format!(
            "--attach {mode} --unverified {unverified} --allow allowed --list google-common=google-common --block first --block second"
        ));
        let wanted: Vec<IpNet> = (0..20).map(|_| prefix(&mut rng)).collect();
        lab.cli("unban 0.0.0.0/0 ::/0").success();
        // It turns down those that a trusted list holds whole.
        lab::Outcome::of(&mut lab.command("ban -"), lines(&wanted).as_bytes());
        let bans: Vec<IpNet> =
            crate::bans::banned(&lab).iter().map(|ban| ban.parse().unwrap()).collect();
        let filter = Probe::new(&lab, "program_id");
        let tagger = (mode != "tc").then(|| Probe::new(&lab, "tagger_id"));
        let mut expected = BTreeMap::<_, (u64, u64)>::new();
        for source in prefixes.iter().chain(&bans).flat_map(edges).flat_map(|source| [source; 2]) {
            let sent_from = perhaps_translated(&mut rng, source);
            let mut frame = frame(&mut rng, sent_from);
            // A test run gives tc at most a page.
            frame.payload.truncate(if mode == "tc" { 1400 } else { usize::MAX });
            let (name, action, tag) =
                match precedence::class(source, &lists, holds(&bans, source), Traffic::Packets) {
                    Class::Trusted(list) if list.spec.role == Role::Allow => ("allowed", "pass", 0),
                    Class::Trusted(list) => (&*list.spec.name, "pass", VERIFIED_MARK),
                    Class::Banned => ("banned", "drop", 0),
                    Class::Blocked(list) => (&*list.spec.name, "drop", 0),
                    Class::Unverified => ("unverified", unverified, UNVERIFIED_MARK),
                };
            let (bytes, guarded) = (frame.bytes(), is_guarded(&frame));
            let mark = (!guarded || action != "drop")
                .then_some(OTHERS_BIT | if guarded { tag } else { 0 });
            match &tagger {
                None => assert_eq!(filter.mark(&bytes, OTHERS_BIT), mark, "seed {seed}: {frame:?}"),
                Some(tagger) => {
                    assert_eq!(filter.passes(&bytes), mark.is_some(), "seed {seed}: {frame:?}");
                    if mark.is_some() && bytes.len() < 2000 {
                        assert_eq!(tagger.mark(&bytes, OTHERS_BIT), mark, "seed {seed}: {frame:?}");
                    }
                }
            }
            if guarded {
                let count = expected.entry((name.to_owned(), action.to_owned())).or_default();
                *count = (count.0 + 1, count.1 + bytes.len() as u64);
            }
        }
        assert_eq!(expected.len(), 6, "seed {seed} misses a source");
        assert_eq!(counters(&lab), expected, "seed {seed}");
    }
}

fn counters(lab: &Lab) -> BTreeMap<(String, String), (u64, u64)> {
    let row = |counter: &serde_json::Value| {
        let [source, action] =
            ["source", "action"].map(|key| counter[key].as_str().unwrap().to_owned());
        ((source, action), ["packets", "bytes"].map(|key| counter[key].as_u64().unwrap()).into())
    };
    lab.json("stats")["counters"].as_array().unwrap().iter().map(row).collect()
}

#[test]
#[ignore = "needs root"]
fn a_large_blocklist_holds_exactly_its_addresses() {
    let lab = Lab::enter();
    let mut rng = Rng::with_seed(5);
    let host = |index: u32| match index % 4 {
        0 => IpAddr::from(
            (0x2001_0db8_u128 << 96 | u128::from(rng.u32(..1 << 20)) << rng.u32(..70))
                .to_be_bytes(),
        ),
        _ => IpAddr::from(rng.u32(0x0b00_0000..0x0b80_0000).to_be_bytes()),
    };
    // Their table is larger than the 4 MB that kernels before 6.0 allow.
    let hosts: std::collections::BTreeSet<IpAddr> = (0..1_000_000).map(host).collect();
    lab.write("large", hosts.iter().map(IpAddr::to_string).collect::<Vec<_>>().join("\n"));
    let _daemon = lab.filter("--block large --list google-common=192.0.2.0/27");
    let filter = Probe::new(&lab, "program_id");
    for source in hosts.iter().step_by(200).flat_map(|host| edges(&(*host).into())) {
        assert_eq!(
            filter.passes(&Frame::from(source).bytes()),
            !hosts.contains(&source),
            "{source}"
        );
    }
}

#[test]
#[ignore = "needs root"]
fn with_every_feature_on_the_verifier_has_room_to_spare() {
    const VERIFIER_LIMIT: u32 = 1_000_000;
    let lab = Lab::enter();
    // Too long to share a table with the short list, and long enough for both hash tables.
    let hosts = (1..=10_500_u16).map(|n| format!("11.0.{}.{}\n", n >> 7, n % 128 * 2));
    let subnets =
        (0..70_000_u32).map(|n| format!("3fff:{:x}:{:x}::/48\n", n >> 15, n * 2 % 65_536));
    lab.write("long", hosts.chain(subnets).collect::<String>() + "2001:db8:5::1\n12.0.0.16/28");
    lab.write("short", "203.0.113.9\n2001:db8:ffff::9\n13.0.0.16/28");
    for mode in ["native", "tc"] {
        let _daemon = lab.filter(&format!(
            "--attach {mode} --unverified limit --block long --block short --allow 198.51.100.1 --log-drops"
        ));
        let filter = Probe::new(&lab, "program_id");
        let passes = |source: &str| filter.passes(&Frame::from(source.parse().unwrap()).bytes());
        let blocked =
            ["11.0.1.2", "3fff:1:4:ffff::1", "2001:db8:5::1", "203.0.113.9", "2001:db8:ffff::9"];
        assert_eq!(blocked.map(passes), [false; 5]);
        assert_eq!(["12.0.0.31", "13.0.0.16"].map(passes), [false; 2]);
        assert_eq!(["11.0.1.3", "3fff:1:5::", "12.0.0.32", "13.0.0.15"].map(passes), [true; 4]);
        let checked = lab::program(&lab, "program_id").verified_instruction_count().unwrap();
        assert!(checked < VERIFIER_LIMIT / 2, "{mode}: the verifier took {checked} instructions");
    }
}

#[test]
#[ignore = "needs root"]
fn a_packet_with_no_readable_port_passes_unless_its_source_would_be_dropped() {
    let lab = Lab::enter();
    let _daemon = lab.filter("--block 203.0.113.9 --block 2001:db8:99::9");
    let filter = Probe::new(&lab, "program_id");
    for (source, passes) in [
        ("203.0.113.9", false),
        ("203.0.113.8", true),
        ("2001:db8:99::9", false),
        ("2001:db8:10::5", true),
    ] {
        let whole = Frame::from(source.parse().unwrap());
        let bytes = whole.bytes();
        assert_eq!(filter.passes(&bytes[..bytes.len() - 17]), passes, "{source} cut short");
        if whole.source.is_ipv6() {
            assert_eq!(
                filter.passes(&Frame { options: 12, ..whole }.bytes()),
                passes,
                "{source} behind many headers"
            );
        }
    }
    assert_eq!([lab.packets("unparsed", "pass"), lab.packets("unparsed", "drop")], [3, 3]);
}

#[test]
#[ignore = "needs root"]
fn icmp_that_quotes_a_guarded_port_passes() {
    let lab = Lab::enter();
    let _daemon = lab.filter("--unverified drop");
    let filter = Probe::new(&lab, "program_id");
    // The "port" is where ICMP has its checksum.
    for (source, protocol) in [("203.0.113.9", 1), ("2001:db8:99::9", 58)] {
        let quoted = Frame::from(source.parse().unwrap());
        assert!(
            filter.passes(
                &Frame { protocol, payload: quoted.bytes()[14..].to_vec(), ..quoted }.bytes()
            )
        );
    }
}
