//! TCP throughput of passed traffic over veth, in each attach mode.

use std::{
    io::{Read, Write},
    net::TcpListener,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use aya::programs::{Program, SchedClassifier, TcAttachType, XdpMode};
use lab::Lab;

use crate::{
    results::{at_least, print, typical},
    rig,
};

const ROUNDS: usize = 16;
const ROUND_DURATION: Duration = Duration::from_millis(400);

#[expect(clippy::cast_precision_loss, reason = "a rate")]
fn gigabits(lab: &Lab, listener: &TcpListener) -> Result<f64> {
    let mut sender = lab.connect("203.0.113.9", 443);
    let (mut receiver, _) = listener.accept()?;
    let started = Instant::now();
    std::thread::spawn(move || {
        let block = vec![0; 1 << 18];
        while started.elapsed() < ROUND_DURATION && sender.write_all(&block).is_ok() {}
    });
    let (mut block, mut bytes) = (vec![0; 1 << 18], 0);
    while let read @ 1.. = receiver.read(&mut block)? {
        bytes += read;
    }
    Ok(bytes as f64 * 8.0 / 1e9 / started.elapsed().as_secs_f64())
}

fn attach_empty(mode: &str) -> Result<aya::Ebpf> {
    let mut object = rig::bench_object()?;
    let name = if mode == "tc" { "empty_tc" } else { "empty_frags" };
    rig::load(&mut object, name)?;
    match object.program_mut(name).context("no such program")? {
        Program::Xdp(xdp) => {
            _ =
                xdp.attach("web0", if mode == "native" { XdpMode::Driver } else { XdpMode::Skb })?;
        }
        other => {
            _ = <&mut SchedClassifier>::try_from(other)?.attach("web0", TcAttachType::Ingress)?;
        }
    }
    Ok(object)
}

pub fn run(lab: &Lab) -> Result<()> {
    let listener = TcpListener::bind("0.0.0.0:443")?;
    let mut rows = Vec::new();
    for mode in ["native", "generic", "tc"] {
        let mut rates = [const { Vec::new() }; 5];
        for _ in 0..ROUNDS {
            rates[0].push(gigabits(lab, &listener)?);
            let empty = attach_empty(mode)?;
            rates[1].push(gigabits(lab, &listener)?);
            let tagger = (mode != "tc").then(|| attach_empty("tc")).transpose()?;
            rates[4].push(gigabits(lab, &listener)?);
            drop((empty, tagger));
            for (column, options) in [(2, "--no-tag"), (3, "")] {
                let _daemon = lab.filter(&format!("--attach {mode} {options}"));
                rates[column].push(gigabits(lab, &listener)?);
            }
        }
        let ratio =
            typical(rates[3].iter().zip(&rates[1]).map(|(own, empty)| own / empty).collect());
        let [none, empty, untagged, tagged, both_empty] =
            rates.map(|rates| format!("{:.1}", typical(rates)));
        rows.push([
            mode.into(),
            none,
            empty,
            both_empty,
            untagged,
            tagged,
            format!("{ratio:.2}"),
            at_least(ratio, 0.95),
        ]);
    }
    let headings = [
        "Mode",
        "No filter",
        "Empty program",
        "And empty tagger",
        "--no-tag",
        "Tagging",
        "Tagging / empty",
        "Target",
    ];
    print("Gbit/s of one TCP stream over veth", headings, rows);
    Ok(())
}
