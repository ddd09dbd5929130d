//! A page of the operator's site, to send probes to.

use std::{
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    time::Duration,
};

use anyhow::{Context, Result};
use reqwest::{Client, StatusCode, header, redirect};
use url::Url;

use super::running::WEB_PORTS;

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_NAMES: usize = 3;
const MAX_TRIES: usize = 16;

#[derive(Clone, Debug)]
pub struct Page {
    pub url: Url,
    /// The web server's own socket, if the request goes straight there and DNS is not asked.
    socket: Option<SocketAddr>,
    /// What it answered before anything was changed.
    pub usual_status: Option<StatusCode>,
}

impl Page {
    /// A page that is reached as a visitor reaches it.
    pub fn public(url: Url) -> Self {
        Self { url, socket: None, usual_status: None }
    }

    /// The first front page that a web server on this host serves from one of its sockets.
    pub fn find(sockets: &[SocketAddr], host_names: &[&str]) -> Option<Self> {
        let mut answering = candidates(sockets, host_names).into_iter().flat_map(Self::visited);
        // A request for the wrong scheme, or with no client certificate, ends before any check.
        answering.find(|page| page.usual_status != Some(StatusCode::BAD_REQUEST))
    }

    /// Asks for the page once, and remembers its answer.
    pub fn visited(self) -> Result<Self> {
        let request =
            self.client()?.get(self.url.clone()).header(header::USER_AGENT, "Mozilla/5.0");
        let response = tokio::runtime::Runtime::new()?.block_on(async { request.send().await });
        let response = response
            .map_err(reqwest::Error::without_url)
            .with_context(|| format!("cannot fetch {}", self.url))?;
        Ok(Self { usual_status: Some(response.status()), ..self })
    }

    pub fn client(&self) -> Result<Client> {
        let mut client =
            Client::builder().redirect(redirect::Policy::none()).no_proxy().timeout(TIMEOUT);
        if let Some(socket) = self.socket {
            // The request never leaves this host, and a site behind a CDN often has a certificate
            // that only the CDN trusts.
            client = client.tls_danger_accept_invalid_certs(true);
            client = client.resolve(self.url.host_str().unwrap_or_default(), socket);
        }
        Ok(client.build()?)
    }
}

/// Each socket under its own address, and then under the sites' names, since many servers hang up
/// on a request for no site of theirs.
fn candidates(sockets: &[SocketAddr], host_names: &[&str]) -> Vec<Page> {
    let mut sockets = sockets.to_vec();
    sockets.sort_by_key(|socket| !WEB_PORTS.contains(&socket.port()));
    let mut pages = Vec::new();
    for mut socket in sockets {
        match socket.ip() {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => socket.set_ip(Ipv4Addr::LOCALHOST.into()),
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => socket.set_ip(Ipv6Addr::LOCALHOST.into()),
            _ => {}
        }
        let schemes: &[&str] = match socket.port() {
            80 => &["http"],
            443 => &["https"],
            _ => &["http", "https"],
        };
        let named =
            host_names.iter().take(MAX_NAMES).map(|name| format!("{name}:{}", socket.port()));
        for host in [socket.to_string()].into_iter().chain(named) {
            let urls = schemes.iter().flat_map(|scheme| format!("{scheme}://{host}/").parse());
            pages.extend(urls.map(|url| Page { url, socket: Some(socket), usual_status: None }));
        }
    }
    pages.truncate(MAX_TRIES);
    pages
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_web_ports_are_tried_first_and_every_request_stays_on_this_host() {
        let sockets = ["127.0.0.1:8080", "[::]:443"].map(|socket| socket.parse().unwrap());
        let pages = candidates(&sockets, &["example.org"]);
        let urls: Vec<&str> = pages.iter().map(|page| page.url.as_str()).collect();
        assert_eq!(urls[..3], ["https://[::1]/", "https://example.org/", "http://127.0.0.1:8080/"]);
        assert!(pages.iter().all(|page| page.socket.unwrap().ip().is_loopback()));
    }
}
