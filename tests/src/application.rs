//! An application that tells each client what reached it.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
};

use crate::site::Listener;

/// The sample key of RFC 6455. The application gives every client the answer to this one.
pub const WEBSOCKET_KEY: &str = "Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==";

/// It serves until it is dropped.
pub struct Application(#[expect(dead_code, reason = "dropping it ends the server")] Listener);

struct Request {
    method: String,
    target: String,
    /// Sorted, each as `name: value` with the name in lower case.
    headers: Vec<String>,
    body: String,
}

impl Application {
    /// Starts it on port 8080.
    pub fn start() -> Self {
        Self::serve("127.0.0.1:8080", respond)
    }

    /// Starts a stand-in for the daemon, which answers every question with these bytes.
    pub fn answering(address: &str, answer: &'static str) -> Self {
        Self::serve(address, move |_, connection| connection.get_mut().write_all(answer.as_bytes()))
    }

    fn serve(
        address: &str,
        respond: impl Fn(&Request, &mut BufReader<TcpStream>) -> io::Result<()> + Clone + Send + 'static,
    ) -> Self {
        let listener = TcpListener::bind(address).unwrap();
        socket2::SockRef::from(&listener).listen(1024).unwrap();
        Self(Listener::new(listener, move |connection| {
            let mut connection = BufReader::new(connection);
            // A web server may hang up at any time.
            let _ = read(&mut connection).and_then(|request| respond(&request, &mut connection));
        }))
    }
}

impl Request {
    fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }
}

fn read_line(connection: &mut impl BufRead) -> io::Result<String> {
    let mut line = Vec::new();
    connection.read_until(b'\n', &mut line)?;
    Ok(String::from_utf8_lossy(&line).trim_end_matches(['\r', '\n']).into())
}

fn read(connection: &mut BufReader<TcpStream>) -> io::Result<Request> {
    let start = read_line(connection)?;
    let mut words = start.split(' ').map(String::from);
    let (method, target) = (words.next().unwrap_or_default(), words.next().unwrap_or_default());
    let mut request = Request { method, target, headers: Vec::new(), body: String::new() };
    while let Some((name, value)) = read_line(connection)?.split_once(':') {
        request.headers.push(format!("{}: {}", name.to_ascii_lowercase(), value.trim()));
    }
    request.headers.sort();
    if request.header("transfer-encoding").is_some() {
        while let Ok(size @ 1..) = u64::from_str_radix(&read_line(connection)?, 16) {
            connection.take(size).read_to_string(&mut request.body)?;
            read_line(connection)?;
        }
        read_line(connection)?;
    } else if let Some(length) = request.header("content-length") {
        connection.take(length.parse().unwrap()).read_to_string(&mut request.body)?;
    }
    Ok(request)
}

fn respond(request: &Request, connection: &mut BufReader<TcpStream>) -> io::Result<()> {
    if request.header("upgrade") == Some("websocket") {
        return open_websocket(request, connection);
    }
    let (status, header) = match &*request.target {
        "/sign-on" if request.header("cookie") == Some("session=good") => (200, "X-User: ada\r\n"),
        "/sign-on" => (401, ""),
        "/file" => (200, "X-Accel-Redirect: /internal/file\r\n"),
        target => (target.strip_prefix("/status/").map_or(200, |code| code.parse().unwrap()), ""),
    };
    // The verdict is shown only on request, so that other pages can be compared with a plain site's.
    let shows_the_verdict = request.header("show") == Some("verdict");
    let is_shown = |line: &&String| {
        let name = line.split(':').next().unwrap_or_default();
        // Whether a proxy sends a small body in chunks depends on timing.
        let is_framing = ["content-length", "transfer-encoding"].contains(&name);
        !is_framing && name.contains("bot") == shows_the_verdict
    };
    let headers: Vec<&str> = request.headers.iter().filter(is_shown).map(String::as_str).collect();
    let page = if shows_the_verdict {
        headers.join("\n")
    } else {
        format!("{} {}\n{}\n\n{}", request.method, request.target, headers.join("\n"), request.body)
    };
    let head = format!(
        "HTTP/1.1 {status} Status\r\nContent-Type: text/plain\r\nContent-Length: {}\r\nConnection: close\r\n{header}\r\n",
        page.len()
    );
    let page = if request.method == "HEAD" { "" } else { &page };
    connection.get_mut().write_all((head + page).as_bytes())
}

/// At `/socket/echo` it sends one line back before it closes.
fn open_websocket(request: &Request, connection: &mut BufReader<TcpStream>) -> io::Result<()> {
    let head = "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\
        Sec-WebSocket-Accept: s3pPLMBiTxaQ9kYGzzhZRbK+xOo=\r\n\r\n";
    connection.get_mut().write_all(head.as_bytes())?;
    if request.target != "/socket/echo" {
        return Ok(());
    }
    let line = read_line(connection)?;
    connection.get_mut().write_all(format!("{line}\n").as_bytes())
}
