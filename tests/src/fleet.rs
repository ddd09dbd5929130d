//! Debian's Redis, and hosts that each reach it from a namespace of their own.

use std::{
    io,
    io::{Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    ops::Deref,
    time::Duration,
};

use crate::{
    network::{Lab, Namespace, sh},
    process::Process,
    sandbox::Sandbox,
    site::Listener,
    wait::eventually,
};

pub const PASSWORD: &str = "s3cret/@%41";

pub fn redis(lab: &Lab, options: &str) -> Process {
    let mut command = lab.program("redis-server");
    let mut server = lab.spawn(
        command.args(["--save", "", "--requirepass", PASSWORD]).args(options.split_whitespace()),
    );
    server.wait_for_log("Ready to accept");
    server
}

pub fn redis_cli(command: &str) -> String {
    sh(&format!("REDISCLI_AUTH='{PASSWORD}' redis-cli {command}")).trim().into()
}

/// A slow link to the lab's Redis, on loopback.
pub struct SlowLink(Listener);

impl SlowLink {
    /// Each connection breaks after it has carried `max_bytes` in either direction.
    pub fn open(bits_per_second: u32, max_bytes: u64) -> Self {
        let copy = move |from: &TcpStream, mut to: &TcpStream| -> io::Result<()> {
            let (mut from, mut buffer) = (from.take(max_bytes), vec![0; 16 * 1024]);
            while let count @ 1.. = from.read(&mut buffer)? {
                let bits = u64::try_from(count * 8).unwrap();
                std::thread::sleep(Duration::from_secs(bits) / bits_per_second);
                to.write_all(&buffer[..count])?;
            }
            to.shutdown(Shutdown::Both)
        };
        let relay = move |client: TcpStream| {
            let Ok(server) = TcpStream::connect("127.0.0.1:6379") else { return };
            std::thread::scope(|scope| {
                scope.spawn(|| copy(&server, &client));
                _ = copy(&client, &server);
                _ = server.shutdown(Shutdown::Both);
            });
        };
        Self(Listener::new(TcpListener::bind("127.0.0.1:0").unwrap(), relay))
    }

    pub fn url(&self) -> String {
        format!("redis://{}", self.0.0.local_addr().unwrap())
    }
}

pub struct Host {
    pub daemon: Process,
    pub namespace: Namespace,
    sandbox: Sandbox,
}

impl Deref for Host {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl Host {
    /// Starts `webN`, which filters its own link to the lab, and waits until it has joined.
    pub fn join(number: u8, options: &str) -> Self {
        let (namespace, sandbox) = (Namespace::create(), Sandbox::default());
        namespace.plug(&format!("fleet{number}"), "eth0");
        sh(&format!("ip addr add 10.98.{number}.1/24 dev fleet{number}"));
        sandbox.write("password", format!("{PASSWORD}\r\n"));
        let daemon = namespace.enter(|| {
            sh(&format!("ip addr add 10.98.{number}.2/24 dev eth0"));
            sandbox.run(&format!("--iface eth0 --offline --no-dns --fleet redis://10.98.{number}.1 --fleet-password-file password --fleet-name web{number} {options}"))
        });
        let host = Self { daemon, namespace, sandbox };
        eventually("joining", || host.daemon.log().contains("joined the fleet"));
        host
    }

    pub fn is_connected(&self) -> bool {
        self.json("status")["fleet"]["connected"] == true
    }

    /// Runs a packet through the host's kernel program.
    pub fn drops(&self, source: &str) -> bool {
        !crate::Probe::new(self, "program_id")
            .passes(&crate::frames::Frame::from(source.parse().unwrap()).bytes())
    }

    pub fn cut_off(&self) {
        let chain = |hook, side| {
            format!(
                "chain {hook}s {{ type filter hook {hook} priority 0; {side}ifname eth0 drop; }}"
            )
        };
        self.namespace.enter(|| {
            sh(&format!(
                "nft 'table inet cut {{ {}; {}; }}'",
                chain("input", "i"),
                chain("output", "o")
            ))
        });
    }

    pub fn reconnect(&self) {
        self.namespace.enter(|| sh("nft delete table inet cut"));
    }
}
