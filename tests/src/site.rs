//! A stand-in for a web server, and steady traffic to it.

use std::{
    io::Write,
    net::{Shutdown, TcpListener, TcpStream, UdpSocket},
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::Duration,
};

use socket2::SockRef;

use crate::network::{Lab, server_for};

/// Serves each connection on its own thread, until it is dropped.
pub(crate) struct Listener(pub TcpListener);

impl Listener {
    pub fn new(listener: TcpListener, serve: impl Fn(TcpStream) + Clone + Send + 'static) -> Self {
        let accepting = listener.try_clone().unwrap();
        thread::spawn(move || {
            for connection in accepting.incoming().map_while(Result::ok) {
                let serve = serve.clone();
                thread::spawn(move || serve(connection));
            }
        });
        Self(listener)
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        let _ = SockRef::from(&self.0).shutdown(Shutdown::Both);
    }
}

/// Tells each TCP client its socket's mark, and echoes UDP.
pub struct Site {
    _tcp: Listener,
    udp: UdpSocket,
}

impl Site {
    pub fn open(port: u16) -> Self {
        let tcp = Listener::new(TcpListener::bind(("::", port)).unwrap(), |mut connection| {
            let mark = SockRef::from(&connection).mark().unwrap();
            let _ = connection.write_all(&mark.to_be_bytes());
        });
        let udp = UdpSocket::bind(("::", port)).unwrap();
        let echoing = udp.try_clone().unwrap();
        thread::spawn(move || {
            let mut datagram = [0; 64];
            while let Ok((length @ 1.., sender)) = echoing.recv_from(&mut datagram) {
                let _ = echoing.send_to(&datagram[..length], sender);
            }
        });
        Self { _tcp: tcp, udp }
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        // An empty datagram ends the echoing thread.
        let _ = self.udp.send_to(b"", ("::1", self.udp.local_addr().unwrap().port()));
    }
}

/// Datagrams to a `Site` on port 443. Unlike TCP, they do not hide a loss by trying again.
pub struct Traffic<'a> {
    pub lab: &'a Lab,
    pub permitted: &'a str,
    pub refused: &'a str,
}

impl Traffic<'_> {
    /// Fails if a permitted datagram is lost, or a refused one answered, while `work` runs.
    pub fn during(&self, work: impl FnOnce()) {
        let [permitted, refused] = [self.permitted, self.refused].map(|source| {
            let source = source.parse().unwrap();
            let socket = UdpSocket::from(self.lab.socket((source, 0).into(), socket2::Type::DGRAM));
            socket.connect((server_for(source), 443)).unwrap();
            socket
        });
        let done = AtomicBool::new(false);
        let send = || loop {
            refused.send(b"refused").unwrap();
            permitted.send(b"permitted").unwrap();
            permitted.recv(&mut [0; 16]).expect("a permitted datagram was lost");
            if done.load(Ordering::Relaxed) {
                break;
            }
            thread::sleep(Duration::from_micros(200));
        };
        thread::scope(|scope| {
            scope.spawn(send);
            let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
            done.store(true, Ordering::Relaxed);
            outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        });
        refused.set_nonblocking(true).unwrap();
        assert!(refused.recv(&mut [0; 16]).is_err(), "a refused datagram got through");
    }
}
