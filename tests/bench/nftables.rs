//! Bans beside an nftables set at the input hook, where fail2ban and `CrowdSec` put theirs.

use std::{
    net::IpAddr,
    sync::atomic::{AtomicBool, Ordering},
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use aya::programs::{SchedClassifier, TcAttachType};
use ipnet::IpNet;
use lab::{
    BROWSER, Lab,
    frames::Frame,
    proxy::{Proxy, backend},
    sh,
};

use crate::{
    packets::ban,
    requests::wrk,
    results::{at_most, print, typical},
    rig::{Rig, bench_object},
    samples::Family,
};

const BANS: usize = 16_384;
const FLOOD_PER_SECOND: u32 = 300_000;
const BURST: u32 = 300;

#[derive(Clone, Copy, PartialEq)]
enum Defence {
    None,
    DropsEverything,
    Nftables,
    BotFilter,
}

struct Flood<'a> {
    lab: &'a Lab,
    rig: Rig,
    syn: Vec<u8>,
    interface: u32,
}

impl Flood<'_> {
    /// Nanoseconds for each packet.
    fn send_all_at_once(&mut self) -> Result<f64> {
        self.lab.outside.enter(|| self.rig.send(&self.syn, self.interface, 1 << 18))
    }

    /// Sends at a steady rate while `work` runs, for ten seconds at the most. Returns the work's
    /// result and the packets a second that were really sent.
    fn during(&mut self, work: impl FnOnce() -> f64) -> Result<[f64; 2]> {
        let (lab, is_done, started) = (self.lab, AtomicBool::new(false), Instant::now());
        let send = || {
            let mut sent = 0;
            while !is_done.load(Ordering::Relaxed) && started.elapsed().as_secs() < 10 {
                self.rig.send(&self.syn, self.interface, BURST)?;
                sent += BURST;
                let due = Duration::from_secs(1) * sent / FLOOD_PER_SECOND;
                std::thread::sleep(due.saturating_sub(started.elapsed()));
            }
            anyhow::Ok(f64::from(sent) / started.elapsed().as_secs_f64())
        };
        std::thread::scope(|scope| {
            let sender = scope.spawn(|| lab.outside.enter(send));
            let result = work();
            is_done.store(true, Ordering::Relaxed);
            Ok([result, sender.join().expect("the sender does not panic")?])
        })
    }
}

/// Runs `work` with this filter on `web0`, and no other.
fn with<T>(lab: &Lab, filter: Defence, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let _daemon = (filter == Defence::BotFilter).then(|| lab.filter("--attach tc"));
    let mut object = bench_object()?;
    if filter == Defence::DropsEverything {
        let program: &mut SchedClassifier =
            object.program_mut("drop_all").context("no program")?.try_into()?;
        program.load()?;
        program.attach("web0", TcAttachType::Ingress)?;
    }
    if filter == Defence::Nftables {
        sh(&format!("nft -f {}", lab.path("bans.nft").display()));
    }
    let result = work();
    sh("nft flush ruleset");
    result
}

/// Stores the same bans for both filters.
fn store_bans(lab: &Lab) -> Vec<IpNet> {
    let _daemon = lab.filter("");
    let mut bans = ban(lab, Family::IPv4, BANS, 32);
    // The few that are local were not banned.
    let filter = lab::Probe::new(lab, "program_id");
    bans.retain(|ban| !filter.passes(&Frame::from(ban.addr()).bytes()));
    let elements: Vec<String> = bans.iter().map(|ban| ban.addr().to_string()).collect();
    let table = format!(
        "table inet bans {{
            set banned {{ type ipv4_addr; elements = {{ {} }}; }}
            chain input {{ type filter hook input priority -1; tcp dport {{ 80, 443 }} ip saddr @banned drop; }}
        }}\n",
        elements.join(",")
    );
    lab.write("bans.nft", table);
    bans
}

pub fn run(lab: &Lab) -> Result<()> {
    sh("ip link set web0 address 02:00:00:00:00:01");
    let sources: Vec<IpAddr> = Family::IPv4.within(&store_bans(lab));
    let mut flood = Flood {
        lab,
        rig: Rig::new()?,
        syn: Frame { port: 80, ..Frame::from(sources[0]) }.bytes(),
        interface: lab.outside.enter(|| nix::net::if_::if_nametoindex("peer0"))?,
    };
    flood.rig.set_sources(&sources)?;
    receive_path(lab, &mut flood)?;
    visitors(lab, &mut flood)
}

fn receive_path(lab: &Lab, flood: &mut Flood) -> Result<()> {
    let mut costs = [const { Vec::new() }; 2];
    for _ in 0..12 {
        for (filter, costs) in [Defence::BotFilter, Defence::Nftables].into_iter().zip(&mut costs) {
            let cost = with(lab, filter, || flood.send_all_at_once())?;
            costs.push(cost - with(lab, Defence::DropsEverything, || flood.send_all_at_once())?);
        }
    }
    let [own, peer] = costs.map(typical);
    print(
        "Nanoseconds for a banned packet through the receive path, above a hook that drops everything",
        ["bot-filter in tc mode", "nftables at input", "Ratio", "Target"],
        [[
            format!("{own:.0}"),
            format!("{peer:.0}"),
            format!("{:.3}", own / peer),
            at_most(own / peer, 0.125),
        ]],
    );
    Ok(())
}

fn visitors(lab: &Lab, flood: &mut Flood) -> Result<()> {
    let _servers = (backend(lab), Proxy::Nginx.start(lab, None));
    let rate = || {
        lab.outside.enter(|| wrk(lab, "http://[fd99::1]/", 2, &[&format!("User-Agent: {BROWSER}")]))
    };
    let cases = [
        ("No filter", Defence::None),
        ("nftables", Defence::Nftables),
        ("bot-filter", Defence::BotFilter),
    ];
    let (mut quiet, mut rounds) = (Vec::new(), [const { Vec::new() }; 3]);
    for _ in 0..6 {
        quiet.push(rate());
        for ((_, filter), rounds) in cases.iter().zip(&mut rounds) {
            rounds.push(with(lab, *filter, || flood.during(rate))?);
        }
    }
    let quiet = typical(quiet);
    let rows = cases.iter().zip(rounds).map(|((name, _), rounds)| {
        let [rate, sent] =
            [0, 1].map(|figure| typical(rounds.iter().map(|round| round[figure]).collect()));
        [(*name).into(), format!("{sent:.0}"), format!("{rate:.0}"), format!("{:.2}", rate / quiet)]
    });
    print(
        "Visitors' requests a second through nginx, during a SYN flood from banned addresses",
        ["Filter", "SYNs a second", "Rate", "Share of the quiet rate"],
        rows,
    );
    Ok(())
}
