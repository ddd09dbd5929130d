//! Stands in for the daemon, and does no work: nginx answers HTTP, and a few lines answer HAProxy.

use std::{
    io::{self, BufReader, BufWriter, Read, Write},
    net::{TcpListener, TcpStream},
    thread,
};

use lab::{Lab, Process, proxy::nginx};

pub const HTTP: &str = "127.0.0.1:9813";
pub const SPOP: &str = "127.0.0.1:9814";

/// The part for HAProxy lasts as long as the benchmark does.
pub fn start(lab: &Lab) -> Process {
    let listener = TcpListener::bind(SPOP).unwrap();
    thread::spawn(move || {
        for connection in listener.incoming().flatten() {
            thread::spawn(move || answer_haproxy(&connection));
        }
    });
    nginx(lab, "empty", "", &format!("server {{ listen {HTTP}; return 200; }}"), 9813)
}

/// Acknowledges each question with no action, and all those of one read in one write.
fn answer_haproxy(connection: &TcpStream) -> io::Result<()> {
    const HAPROXY_HELLO: u8 = 1;
    const NOTIFY: u8 = 3;
    const ACK: u8 = 103;
    /// Version 2.0, frames of up to 16,380 bytes, and pipelining.
    const AGENT_HELLO: &[u8] = b"\x65\0\0\0\x01\0\0\x07version\x08\x032.0\
        \x0emax-frame-size\x03\xfc\xf0\x06\x0ccapabilities\x08\x0apipelining";
    /// A frame's type and flags come before its two ids.
    const IDS_OFFSET: usize = 5;
    connection.set_nodelay(true)?;
    let (mut input, mut output) = (BufReader::new(connection), BufWriter::new(connection));
    let (mut length, mut frame) = ([0; 4], Vec::new());
    loop {
        input.read_exact(&mut length)?;
        frame.resize(u32::from_be_bytes(length) as usize, 0);
        input.read_exact(&mut frame)?;
        let answer = match frame[0] {
            HAPROXY_HELLO => AGENT_HELLO,
            NOTIFY => {
                frame[0] = ACK;
                &frame[..end_of_number(&frame, end_of_number(&frame, IDS_OFFSET))]
            }
            _ => return Ok(()),
        };
        output.write_all(&u32::try_from(answer.len()).unwrap().to_be_bytes())?;
        output.write_all(answer)?;
        if input.buffer().is_empty() {
            output.flush()?;
        }
    }
}

/// A number under 240 takes one byte. A larger one goes on until a byte under 128.
fn end_of_number(frame: &[u8], start: usize) -> usize {
    if frame[start] < 240 {
        return start + 1;
    }
    start + 2 + frame[start + 1..].iter().take_while(|byte| **byte >= 128).count()
}
