//! Two network namespaces with no uplink, joined by a veth pair: the server's `web0` and everyone else's `peer0`.

use std::{
    fs,
    fs::File,
    io,
    io::Read,
    net::{IpAddr, SocketAddr, TcpStream, UdpSocket},
    ops::Deref,
    os::fd::AsRawFd,
    process::Command,
    time::Duration,
};

use nix::{
    mount::{MsFlags, mount},
    sched::{CloneFlags, setns, unshare},
};
use socket2::{Domain, Socket, Type};

use crate::{
    process::Process,
    sandbox::{Outcome, Sandbox},
};

/// Long enough for a busy machine. Only a failing test waits this long.
const REPLY_TIMEOUT: Duration = Duration::from_secs(20);
/// How long silence must last to count as a drop.
const DROP_TIMEOUT: Duration = Duration::from_millis(300);

/// Runs a script in the calling thread's namespaces.
#[track_caller]
pub fn sh(script: &str) -> String {
    Outcome::of(
        Command::new("sh").args(["-ec", &format!("PATH=$PATH:/usr/sbin:/sbin\n{script}")]),
        b"",
    )
    .success()
}

pub struct Namespace(File);

impl Namespace {
    pub fn create() -> Self {
        let create = || {
            unshare(CloneFlags::CLONE_NEWNET).expect("making a network namespace takes root");
            sh("ip link set lo up; echo 0 > /proc/sys/net/ipv6/conf/default/accept_dad");
            Self(File::open("/proc/thread-self/ns/net").unwrap())
        };
        std::thread::spawn(create).join().unwrap()
    }

    /// Sockets and processes that `work` makes stay in this namespace.
    pub fn enter<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        let inside = || {
            setns(&self.0, CloneFlags::CLONE_NEWNET).unwrap();
            work()
        };
        std::thread::scope(|scope| scope.spawn(inside).join().unwrap())
    }

    /// Joins it to the calling thread's namespace.
    pub fn plug(&self, here: &str, there: &str) {
        let path = format!("/proc/{}/fd/{}", std::process::id(), self.0.as_raw_fd());
        sh(&format!(
            "ip link add {here} type veth peer name {there} netns {path}; ip link set {here} up"
        ));
        self.enter(|| sh(&format!("ip link set {there} up")));
    }
}

pub fn server_for(source: IpAddr) -> IpAddr {
    if source.is_ipv4() { "10.99.0.1" } else { "fd99::1" }.parse().unwrap()
}

pub struct Lab {
    sandbox: Sandbox,
    pub outside: Namespace,
}

impl Deref for Lab {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl Lab {
    /// Moves the calling thread into the server's namespaces, for good.
    pub fn enter() -> Self {
        setns(&Namespace::create().0, CloneFlags::CLONE_NEWNET).unwrap();
        unshare(CloneFlags::CLONE_NEWNS).unwrap();
        let none = None::<&str>;
        mount(none, "/", none, MsFlags::MS_REC | MsFlags::MS_PRIVATE, none).unwrap();
        mount(Some("bpf"), "/sys/fs/bpf", Some("bpf"), MsFlags::empty(), none).unwrap();
        let lab = Self { sandbox: Sandbox::default(), outside: Namespace::create() };
        let resolvers = lab.write("resolv.conf", "nameserver 127.0.0.1\n");
        if fs::exists("/etc/resolv.conf").unwrap() {
            mount(Some(&resolvers), "/etc/resolv.conf", none, MsFlags::MS_BIND, none).unwrap();
        }
        fs::write("/proc/sys/net/ipv4/tcp_fwmark_accept", "1").unwrap();
        lab.outside.enter(|| {
            sh("for v in 4 6; do ip -$v route add local default dev lo table 9; ip -$v rule add iif peer0 table 9; done")
        });
        lab.plug();
        lab
    }

    /// Creates `web0`. The far side answers for every address in the world.
    pub fn plug(&self) {
        self.outside.plug("web0", "peer0");
        self.outside.enter(|| {
            sh("ip addr add 10.99.0.2/24 dev peer0; ip addr add fd99::2/64 dev peer0 nodad")
        });
        sh("ip addr add 10.99.0.1/24 dev web0; ip addr add fd99::1/64 dev web0 nodad
            ip route add default via 10.99.0.2; ip -6 route add default via fd99::2");
    }

    /// Makes every program outside reach the server from this IPv4 address.
    pub fn send_from(&self, source: &str) {
        let route = format!(
            "ip addr add {source}/32 dev peer0; ip route add 10.99.0.1 dev peer0 src {source}"
        );
        self.outside.enter(|| sh(&route));
    }

    /// A socket outside, with any address.
    pub fn socket(&self, source: SocketAddr, kind: Type) -> Socket {
        let socket =
            self.outside.enter(|| Socket::new(Domain::for_address(source), kind, None).unwrap());
        if source.is_ipv4() {
            socket.set_ip_transparent_v4(true)
        } else {
            socket.set_ip_transparent_v6(true)
        }
        .unwrap();
        socket.bind(&source.into()).unwrap();
        socket.set_read_timeout(Some(REPLY_TIMEOUT)).unwrap();
        socket
    }

    pub fn connect_within(&self, source: &str, port: u16, wait: Duration) -> io::Result<TcpStream> {
        let source: IpAddr = source.parse().unwrap();
        let socket = self.socket((source, 0).into(), Type::STREAM);
        socket.connect_timeout(&SocketAddr::new(server_for(source), port).into(), wait)?;
        Ok(socket.into())
    }

    #[track_caller]
    pub fn connect(&self, source: &str, port: u16) -> TcpStream {
        self.connect_within(source, port, REPLY_TIMEOUT)
            .unwrap_or_else(|error| panic!("{source} to port {port}: {error}"))
    }

    /// Connects to a `Site`, and returns the mark that its accepted socket had.
    #[track_caller]
    pub fn visit(&self, source: &str, port: u16) -> u32 {
        let mut mark = [0; 4];
        self.connect(source, port).read_exact(&mut mark).unwrap();
        u32::from_be_bytes(mark)
    }

    pub fn is_dropped(&self, source: &str, port: u16) -> bool {
        self.connect_within(source, port, DROP_TIMEOUT)
            .is_err_and(|error| error.kind() == io::ErrorKind::TimedOut)
    }

    fn echoes_within(&self, source: &str, port: u16, wait: Duration) -> bool {
        let source: IpAddr = source.parse().unwrap();
        let socket = UdpSocket::from(self.socket((source, 0).into(), Type::DGRAM));
        socket.set_read_timeout(Some(wait)).unwrap();
        socket.send_to(b"hello", (server_for(source), port)).unwrap();
        socket.recv(&mut [0; 8]).is_ok()
    }

    pub fn echoes(&self, source: &str, port: u16) -> bool {
        self.echoes_within(source, port, REPLY_TIMEOUT)
    }

    pub fn is_udp_dropped(&self, source: &str, port: u16) -> bool {
        !self.echoes_within(source, port, DROP_TIMEOUT)
    }

    /// Starts the daemon on `web0`, with downloads off.
    #[track_caller]
    pub fn filter(&self, arguments: &str) -> Process {
        self.run(&format!("--iface web0 --offline {arguments}"))
    }
}
