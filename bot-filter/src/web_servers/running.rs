//! Finds the web servers that are running, from `/proc`. Those in containers are left out.

use std::{
    collections::{BTreeSet, HashMap},
    fs,
    net::{IpAddr, SocketAddr},
};

use super::snippets::program::Program;

pub const WEB_PORTS: [u16; 2] = [80, 443];

/// A web server's first process, with those that it started.
pub struct Running {
    pub program: Program,
    pub process: u32,
}

impl Running {
    fn all() -> Vec<Self> {
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        let processes = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        let first = |process| {
            let program = program_of(process)?;
            let is_first = program_of(number(process, "PPid:")?) != Some(program);
            let is_here = ["pid", "net"].iter().all(|kind| {
                let namespace = |whose| fs::read_link(format!("/proc/{whose}/ns/{kind}")).ok();
                namespace(process) == namespace(std::process::id())
            });
            (is_first && is_here).then_some(Self { program, process })
        };
        processes.filter_map(first).collect()
    }

    /// Root's foremost one of that kind. Only root's is believed about its own configuration.
    pub fn of(program: Program) -> Option<Self> {
        let all = Self::all().into_iter();
        all.filter(|server| server.program == program && server.is_roots()).min_by_key(Self::depth)
    }

    /// The one that visitors reach first, if it can be told. Behind it, another would be asked about
    /// the same requests again.
    pub fn in_front() -> Option<Self> {
        Self::all().into_iter().min_by_key(Self::depth)
    }

    /// It is least for the server that visitors most likely reach first.
    fn depth(&self) -> (bool, bool, bool) {
        let ports = self.outward_ports();
        (!ports.contains(&443), !ports.contains(&80), ports.is_empty())
    }

    /// The ports on which other hosts can reach it.
    pub fn outward_ports(&self) -> Vec<u16> {
        let outward = self.addresses().into_iter().filter(|address| !address.ip().is_loopback());
        outward.map(|address| address.port()).collect()
    }

    /// Any user can start a web server, and give it any options.
    pub fn is_roots(&self) -> bool {
        number(self.process, "Uid:") == Some(0)
    }

    /// The systemd service that it is a part of.
    pub fn unit(&self) -> Option<String> {
        let groups = read(self.process, "cgroup");
        let last_names = groups.lines().filter_map(|line| line.rsplit('/').next());
        last_names.map(String::from).find(|name| name.ends_with(".service"))
    }

    pub fn command_line(&self) -> String {
        read(self.process, "cmdline").replace('\0', " ")
    }

    pub fn environment(&self) -> HashMap<String, String> {
        let variables = read(self.process, "environ");
        let pairs = variables.split('\0').filter_map(|variable| variable.split_once('='));
        pairs.map(|(name, value)| (name.into(), value.into())).collect()
    }

    pub fn workers(&self) -> BTreeSet<u32> {
        let children = read(self.process, &format!("task/{}/children", self.process));
        let children = children.split_whitespace().filter_map(|child| child.parse().ok());
        children.filter(|child| program_of(*child) == Some(self.program)).collect()
    }

    /// The ids of the users that its workers run as.
    pub fn users(&self) -> BTreeSet<u32> {
        self.workers().into_iter().filter_map(|worker| number(worker, "Uid:")).collect()
    }

    /// The TCP addresses that it listens on.
    pub fn addresses(&self) -> Vec<SocketAddr> {
        let mut open = BTreeSet::new();
        for process in [self.process].into_iter().chain(self.workers().first().copied()) {
            let files = fs::read_dir(format!("/proc/{process}/fd")).into_iter().flatten().flatten();
            open.extend(files.filter_map(|file| fs::read_link(file.path()).ok()));
        }
        let tables = read(self.process, "net/tcp") + &read(self.process, "net/tcp6");
        let own = tables
            .lines()
            .filter_map(listener)
            .filter(|(_, inode)| open.contains(std::path::Path::new(&format!("socket:[{inode}]"))));
        own.map(|(address, _)| address).collect::<BTreeSet<_>>().into_iter().collect()
    }
}

fn read(process: u32, file: &str) -> String {
    String::from_utf8_lossy(&fs::read(format!("/proc/{process}/{file}")).unwrap_or_default()).into()
}

/// The first number of a line in the process's `status`.
fn number(process: u32, label: &str) -> Option<u32> {
    let status = read(process, "status");
    status
        .lines()
        .find_map(|line| line.strip_prefix(label))?
        .split_whitespace()
        .next()?
        .parse()
        .ok()
}

fn program_of(process: u32) -> Option<Program> {
    let file = fs::read_link(format!("/proc/{process}/exe")).ok()?;
    // An upgrade replaces the file under a running server.
    match file.file_name()?.to_str()?.trim_end_matches(" (deleted)") {
        "nginx" => Some(Program::Nginx),
        "apache2" | "httpd" => Some(Program::Apache),
        "caddy" => Some(Program::Caddy),
        "traefik" => Some(Program::Traefik),
        "haproxy" => Some(Program::Haproxy),
        _ => None,
    }
}

/// The address and the inode in a line of `/proc/net/tcp` or `tcp6`, if that socket listens.
fn listener(line: &str) -> Option<(SocketAddr, &str)> {
    const LISTENING: &str = "0A";
    let fields: Vec<&str> = line.split_whitespace().collect();
    if *fields.get(3)? != LISTENING {
        return None;
    }
    let (address, port) = fields[1].split_once(':')?;
    // The kernel prints each four bytes of the address as a number in the machine's own order.
    let mut bytes = Vec::new();
    for start in (0..address.len()).step_by(8) {
        bytes.extend(u32::from_str_radix(address.get(start..start + 8)?, 16).ok()?.to_ne_bytes());
    }
    let v4 = <[u8; 4]>::try_from(&*bytes).map(IpAddr::from);
    let address = v4.or_else(|_| <[u8; 16]>::try_from(&*bytes).map(IpAddr::from)).ok()?;
    Some((SocketAddr::new(address, u16::from_str_radix(port, 16).ok()?), fields.get(9)?))
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};

    use super::*;

    #[test]
    fn a_processs_listening_addresses_are_read_and_its_connections_are_not() {
        let socket = TcpListener::bind("127.0.0.2:0").unwrap();
        let client = TcpStream::connect(socket.local_addr().unwrap()).unwrap();
        let addresses =
            Running { program: Program::Nginx, process: std::process::id() }.addresses();
        assert!(addresses.contains(&socket.local_addr().unwrap()), "{addresses:?}");
        assert!(!addresses.contains(&client.local_addr().unwrap()), "{addresses:?}");
    }
}
