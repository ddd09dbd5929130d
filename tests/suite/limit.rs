//! `--unverified limit`.

use std::net::IpAddr;

use lab::{
    Lab, Probe, Site, UNVERIFIED_MARK,
    frames::{Frame, UDP},
};

fn syn(source: &str) -> Frame {
    Frame::from(source.parse().unwrap())
}

fn quic(source: &str, start: &[u8]) -> Frame {
    Frame { protocol: UDP, payload: start.into(), ..syn(source) }
}

#[test]
#[ignore = "needs root"]
fn only_new_connections_from_unverified_public_sources_are_capped() {
    let lab = Lab::enter();
    let _daemon = lab
        .filter("--unverified limit --limit-rate 1 --no-dns --limit-burst 20 --allow 198.51.100.1");
    let filter = Probe::new(&lab, "program_id");
    let passed = |frame: &[u8]| (0..200).filter(|_| filter.passes(frame)).count();
    for opening in [
        syn("203.0.113.1"),
        syn("2001:db8:99::1"),
        quic("203.0.113.2", &[0xc3, 0, 0, 0, 1]),
        quic("203.0.113.3", &[0xd3, 0x6b, 0x33, 0x43, 0xcf]),
    ] {
        assert!((20..30).contains(&passed(&opening.bytes())), "{opening:?}");
    }
    assert!(passed(&syn("2001:db8:99::2").bytes()) < 10, "a /64 shares its limit");
    assert_eq!(lab.json("why 203.0.113.3")["undo"], "bot-filter allow 203.0.113.3");
    let mut ack = syn("203.0.113.1").bytes();
    ack[47] = 0x10;
    let spared = [
        quic("203.0.113.2", &[0x43, 0, 0, 0, 1]),
        syn("192.0.2.5"),
        syn("198.51.100.1"),
        syn("10.1.2.3"),
    ];
    assert!(spared.iter().map(Frame::bytes).chain([ack]).all(|frame| passed(&frame) == 200));
    // More sources than the map holds: each still gets in.
    assert!((0..150_000_u32).all(|host| {
        filter.passes(&Frame::from(IpAddr::from((0x0b00_0000 + host).to_be_bytes())).bytes())
    }));
}

#[test]
#[ignore = "needs root"]
fn a_browsers_burst_never_meets_the_default() {
    let (lab, _site) = (Lab::enter(), Site::open(443));
    let _daemon = lab.filter("--unverified limit");
    assert!((0..300).all(|_| lab.visit("203.0.113.9", 443) == UNVERIFIED_MARK));
    assert_eq!(lab.packets("unverified", "drop"), 0);
}
