//! What one packet costs, with real lists.

use std::net::IpAddr;

use anyhow::Result;
use ipnet::IpNet;
use lab::Lab;

use crate::{
    results::{at_most, print},
    rig::{Rig, Subject},
    samples::{Family, Lists},
};

#[derive(Clone, Copy)]
pub enum Target {
    BesideTrie,
    OfXdpFilter(f64),
    OfTrie(f64),
}

pub struct Sheet<'a> {
    lab: &'a Lab,
    rig: Rig,
    xdp_filter: Subject,
    rows: Vec<[String; 9]>,
}

impl<'a> Sheet<'a> {
    pub fn new(lab: &'a Lab) -> Result<Self> {
        Ok(Self { lab, rig: Rig::new()?, xdp_filter: Subject::xdp_filter(&[])?, rows: Vec::new() })
    }

    /// Measures the running daemon, and returns its cost and the trie's.
    pub fn measure(
        &mut self,
        case: &str,
        sources: &[IpAddr],
        trie: &Subject,
        target: Target,
    ) -> Result<[f64; 2]> {
        let frame = lab::frames::Frame::from(sources[0]).bytes();
        let is_passed = lab::Probe::new(self.lab, "program_id").passes(&frame);
        let subjects =
            [&Subject::filter(self.lab)?, &Subject::tagger(self.lab)?, &self.xdp_filter, trie];
        let [own, tagger, peer, trie] = self.rig.costs(sources, subjects)?;
        let (ratio, target) = match target {
            Target::BesideTrie => (format!("{:.2} trie", own / trie), String::new()),
            Target::OfXdpFilter(max) => {
                (format!("{:.2} xdp-filter", own / peer), at_most(own / peer, max))
            }
            Target::OfTrie(max) => (format!("{:.2} trie", own / trie), at_most(own / trie, max)),
        };
        let family = if sources[0].is_ipv4() { "4" } else { "6" };
        let shown = |cost: f64| format!("{cost:.1}");
        self.rows.push([
            case.into(),
            family.into(),
            shown(own),
            // A dropped packet never meets the tagger.
            if is_passed { shown(tagger) } else { String::new() },
            if is_passed { shown(own + tagger) } else { String::new() },
            shown(peer),
            shown(trie),
            ratio,
            target,
        ]);
        Ok([own, trie])
    }

    pub fn print(self) {
        let headings = [
            "Case",
            "IP",
            "XDP",
            "Tagger",
            "Both",
            "xdp-filter",
            "Bare trie",
            "XDP's ratio",
            "Target",
        ];
        print("Nanoseconds a packet above an empty program", headings, self.rows);
    }
}

pub fn ban(lab: &Lab, family: Family, count: usize, length: u8) -> Vec<IpNet> {
    let mut rng = fastrand::Rng::with_seed(7);
    let hosts: Vec<_> =
        (0..count).map(|_| IpNet::new_assert(family.address(&mut rng), length).trunc()).collect();
    // One that a crawler's list happens to hold is refused, and the rest are banned.
    lab::Outcome::of(&mut lab.command("ban - --for 1h"), super::samples::lines(&hosts).as_bytes());
    assert!(lab.json("status")["bans"]["in_force"].as_u64().unwrap() * 100 >= count as u64 * 99);
    hosts
}

pub fn run(lab: &Lab, lists: &Lists) -> Result<()> {
    let mut sheet = Sheet::new(lab)?;
    let google = lists.google(lab);
    with_googles_list(&mut sheet, &google)?;
    with_every_list(&mut sheet, lists)?;
    with_blocklists(&mut sheet, lists, google)?;
    sheet.print();
    Ok(())
}

fn with_googles_list(sheet: &mut Sheet, google: &[IpNet]) -> Result<()> {
    let (lab, trie) = (sheet.lab, Subject::bare_trie(google)?);
    for (case, options) in [
        ("Google's list: visitor passed", ""),
        ("Google's list: visitor dropped", "--unverified drop"),
    ] {
        let _daemon = lab.filter(options);
        for family in Family::BOTH {
            sheet.measure(case, &family.random(), &trie, Target::OfXdpFilter(0.3))?;
        }
    }
    let _daemon = lab.filter("");
    for family in Family::BOTH {
        sheet.measure(
            "Google's list: crawler",
            &family.within(google),
            &trie,
            Target::OfXdpFilter(2.0),
        )?;
    }
    Ok(())
}

fn with_every_list(sheet: &mut Sheet, lists: &Lists) -> Result<()> {
    let lab = sheet.lab;
    let (mirrors, crawlers) = lists.crawlers(lab);
    let (_daemon, trie) = (lab.filter(&mirrors), Subject::bare_trie(&crawlers)?);
    for family in Family::BOTH {
        sheet.measure(
            "Every list: crawler",
            &family.within(&crawlers),
            &trie,
            Target::OfXdpFilter(0.75),
        )?;
        let [host, subnet] = if family == Family::IPv4 { [32, 24] } else { [64, 48] };
        for (count, length, who, target) in [
            (1000, host, "visitor", 0.33),
            (100_000, host, "visitor", 0.5),
            (10_000, host, "banned source", 0.5),
            (10_000, subnet, "source in a banned subnet", 1.0),
        ] {
            let banned = ban(lab, family, count, length);
            // xdp-filter knows only whole addresses, so the flood comes from the first of each ban.
            let hosts: Vec<IpNet> = banned.iter().map(|ban| ban.addr().into()).collect();
            let sources = if who == "visitor" { family.random() } else { family.within(&hosts) };
            sheet.xdp_filter = Subject::xdp_filter(&hosts)?;
            sheet.measure(
                &format!("Every list, {count} bans: {who}"),
                &sources,
                &trie,
                Target::OfXdpFilter(target),
            )?;
            lab.cli("unban 0.0.0.0/0 ::/0").success();
        }
        sheet.xdp_filter = Subject::xdp_filter(&[])?;
    }
    Ok(())
}

fn with_blocklists(sheet: &mut Sheet, lists: &Lists, google: Vec<IpNet>) -> Result<()> {
    let lab = sheet.lab;
    let blocked = lists.blocklists(lab);
    let trie = Subject::bare_trie(&[google, blocked.clone()].concat())?;
    let daemon = lab.filter("--block ipsum --block datacentres");
    for family in Family::BOTH {
        sheet.measure(
            "Two blocklists: visitor",
            &family.random(),
            &trie,
            Target::OfXdpFilter(0.5),
        )?;
        sheet.measure(
            "Two blocklists: blocked",
            &family.within(&blocked),
            &trie,
            Target::OfXdpFilter(if family == Family::IPv4 { 1.5 } else { 0.75 }),
        )?;
    }
    drop(daemon);
    if let Some(ranges) = lists.countries(lab) {
        let (trie, _daemon) = (Subject::bare_trie(&ranges)?, lab.filter("--block countries"));
        let case = "The US, Brazil and China: blocked";
        sheet.measure(case, &Family::IPv6.within(&ranges), &trie, Target::OfTrie(0.25))?;
    }
    Ok(())
}
