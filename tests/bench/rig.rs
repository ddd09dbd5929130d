//! Times kernel programs under `BPF_PROG_TEST_RUN`. A driver rewrites the source and tail-calls each.

use std::net::IpAddr;

use anyhow::{Context, Result, ensure};
use aya::{
    Ebpf, EbpfLoader,
    maps::{Array, LpmTrie, PerCpuHashMap, PerCpuValues, ProgramArray, lpm_trie::Key},
    programs::{Program, ProgramFd, SchedClassifier, TestRun, TestRunOptions, Xdp},
};
use ipnet::IpNet;
use lab::{Lab, frames::Frame};

use crate::results::typical;

pub const SAMPLES: u32 = 1 << 20;
const SAMPLES_PER_PAGE: usize = 1024;
const ROUNDS: usize = 9;

/// A program, with the kind of driver that can call it: `xdp`, `frags` or `tc`.
pub struct Subject(&'static str, ProgramFd);

impl Subject {
    pub fn filter(lab: &Lab) -> Result<Self> {
        Ok(Self("frags", lab::program(lab, "program_id").fd()?))
    }

    pub fn tagger(lab: &Lab) -> Result<Self> {
        Ok(Self("tc", lab::program(lab, "tagger_id").fd()?))
    }

    /// Drops the first 10,000 of these sources, which is as many as it holds.
    pub fn xdp_filter(hosts: &[IpNet]) -> Result<Self> {
        const AS_SOURCE: u64 = 1;
        let pins = tempfile::Builder::new().prefix("peer").tempdir_in("/sys/fs/bpf")?;
        let mut object =
            EbpfLoader::new().default_map_pin_directory(&pins).load_file(lab::xdp_filter())?;
        let cpus = aya::util::nr_cpus().map_err(|(_, error)| error)?;
        for host in hosts.iter().take(10_000) {
            let flags = PerCpuValues::try_from(vec![AS_SOURCE; cpus])?;
            let map = object
                .map_mut(if host.addr().is_ipv4() { "filter_ipv4" } else { "filter_ipv6" })
                .context("no map")?;
            match host.addr() {
                IpAddr::V4(host) => {
                    PerCpuHashMap::<_, [u8; 4], u64>::try_from(map)?.insert(host.octets(), flags, 0)
                }
                IpAddr::V6(host) => PerCpuHashMap::<_, [u8; 16], u64>::try_from(map)?.insert(
                    host.octets(),
                    flags,
                    0,
                ),
            }?;
        }
        Ok(Self("xdp", load(&mut object, "xdpfilt_alw_ip")?))
    }

    pub fn bare_trie(prefixes: &[IpNet]) -> Result<Self> {
        let mut object = bench_object()?;
        let mut v4 =
            LpmTrie::<_, [u8; 4], u8>::try_from(object.take_map("TRIE_V4").context("no trie")?)?;
        let mut v6 =
            LpmTrie::<_, [u8; 16], u8>::try_from(object.take_map("TRIE_V6").context("no trie")?)?;
        for prefix in prefixes {
            match prefix.addr() {
                IpAddr::V4(first) => {
                    v4.insert(&Key::new(prefix.prefix_len().into(), first.octets()), 1, 0)?;
                }
                IpAddr::V6(first) => {
                    v6.insert(&Key::new(prefix.prefix_len().into(), first.octets()), 1, 0)?;
                }
            }
        }
        Ok(Self("xdp", load(&mut object, "bare_trie")?))
    }
}

pub fn bench_object() -> Result<Ebpf> {
    let path = std::env::var_os("LAB_BENCH_OBJECT").context("run `cargo xtask bench`")?;
    Ok(Ebpf::load_file(path)?)
}

pub fn load(object: &mut Ebpf, name: &str) -> Result<ProgramFd> {
    let program = object.program_mut(name).context("no such program")?;
    if program.fd().is_err() {
        match program {
            Program::Xdp(xdp) => xdp.load()?,
            other => <&mut SchedClassifier>::try_from(other)?.load()?,
        }
    }
    Ok(object.program(name).context("no such program")?.fd()?.try_clone()?)
}

pub struct Rig(Ebpf);

impl Rig {
    pub fn new() -> Result<Self> {
        bench_object().map(Self)
    }

    pub fn set_sources(&mut self, sources: &[IpAddr]) -> Result<()> {
        let mut pages = Array::<_, [[u8; 16]; SAMPLES_PER_PAGE]>::try_from(
            self.0.map_mut("SOURCES").context("no map")?,
        )?;
        for (index, page) in (0..).zip(sources.as_chunks::<SAMPLES_PER_PAGE>().0) {
            let octets = page.map(|source| match source {
                IpAddr::V4(source) => (u128::from(source.to_bits()) << 96).to_be_bytes(),
                IpAddr::V6(source) => source.octets(),
            });
            pages.set(index, octets, 0)?;
        }
        Ok(())
    }

    /// Sends copies of an IPv4 frame on an interface of this thread's namespace, each from the next
    /// source. Returns the nanoseconds for each, which over veth include the receiver's work.
    pub fn send(&mut self, frame: &[u8], interface: u32, count: u32) -> Result<f64> {
        load(&mut self.0, "send")?;
        Array::try_from(self.0.map_mut("SEND_ON").context("no map")?)?.set(0, interface, 0)?;
        let sender = <&SchedClassifier>::try_from(self.0.program("send").context("no sender")?)?;
        let options =
            TestRunOptions { data_in: Some(frame), repeat: count, ..TestRunOptions::new() };
        Ok(sender.test_run(options)?.duration.as_secs_f64() * 1e9)
    }

    /// Each subject's nanoseconds a packet above an empty program. Rounds alternate between them.
    pub fn costs<const N: usize>(
        &mut self,
        sources: &[IpAddr],
        subjects: [&Subject; N],
    ) -> Result<[f64; N]> {
        self.set_sources(sources)?;
        let frame = Frame::from(sources[0]).bytes();
        let mut rounds = [const { Vec::new() }; N];
        for _ in 0..ROUNDS {
            for (Subject(kind, program), costs) in subjects.iter().zip(&mut rounds) {
                let empty = load(&mut self.0, &format!("empty_{kind}"))?;
                costs.push(self.time(kind, program, &frame)? - self.time(kind, &empty, &frame)?);
            }
        }
        Ok(rounds.map(typical))
    }

    fn time(&mut self, kind: &str, program: &ProgramFd, frame: &[u8]) -> Result<f64> {
        let driver = format!("drive_{kind}");
        load(&mut self.0, &driver)?;
        let next = self.0.map_mut(&format!("NEXT_{}", kind.to_uppercase())).context("no map")?;
        ProgramArray::try_from(next)?.set(0, program, 0)?;
        let options =
            TestRunOptions { data_in: Some(frame), repeat: SAMPLES, ..TestRunOptions::new() };
        let result = match self.0.program(&driver).context("no driver")? {
            Program::Xdp(driver) => Xdp::test_run(driver, options)?,
            other => <&SchedClassifier>::try_from(other)?.test_run(options)?,
        };
        ensure!(result.return_value != 0, "the driver did not reach the program");
        Ok(result.duration.as_secs_f64() * 1e9)
    }
}
