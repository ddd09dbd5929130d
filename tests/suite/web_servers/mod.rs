//! One suite for every web server, each with exactly the printed snippet in a site that has
//! passwords, address rules, a sign-on, internal locations and error pages.

mod callers;
mod challenges;
mod evasion;
mod hints;
mod nginx_setup;
mod outdated;
mod printing;
mod stops;
mod transparency;
mod unasked;

use lab::{Lab, Outcome, Process, application::Application, proxy::Proxy, sh};

const CRAWLER: &str = "192.0.2.5";
const STRANGER: &str = "203.0.113.9";
/// With this header, the application answers with the `X-Bot-` headers that reached it.
const SHOW_VERDICT: &str = "Show: verdict";
/// What the application shows for the real Googlebot.
const VERIFIED: &str = "x-bot-category: search\nx-bot-name: googlebot\nx-bot-verdict: verified";

/// The options of curl for each way to reach the site.
const TRANSPORTS: [(&str, &str); 3] =
    [("http", "--http1.1"), ("https", "--http1.1"), ("https", "--http2")];

/// Prepares the site's files, and starts its application.
fn start_application(lab: &Lab) -> Application {
    lab::proxy::make_a_certificate(lab);
    // The password is "secret".
    lab.write("passwords", "user:{SHA}5en6G6MezRroT3XKqkdPOmY/BfQ=\n");
    // curl can send only from an address that its host has.
    lab.outside
        .enter(|| sh(&format!("for a in {CRAWLER} {STRANGER}; do ip addr add $a dev lo; done")));
    Application::start()
}

fn start_server(lab: &Lab, proxy: Proxy, snippet: Option<&str>) -> Process {
    let site = match proxy {
        Proxy::Nginx | Proxy::NginxWithoutLua => include_str!("sites/nginx.conf"),
        Proxy::Apache => include_str!("sites/apache.conf"),
        Proxy::Caddy => include_str!("sites/Caddyfile"),
        Proxy::Traefik => include_str!("sites/traefik.yml"),
        Proxy::Haproxy => include_str!("sites/haproxy.cfg"),
    };
    lab::proxy::serving(proxy.start_site(lab, snippet, site), 443)
}

/// The daemon, the application and the web server with its snippet.
fn start_all(lab: &Lab, proxy: Proxy, options: &str) -> (Process, Application, Process) {
    let daemon = lab.listen(&format!("--no-dns {options}"));
    let direct = if options.contains("--trusted-proxy") { "" } else { "--direct" };
    (daemon, start_application(lab), start_server(lab, proxy, Some(direct)))
}

/// Returns the response as it came, with its head.
fn curl(
    lab: &Lab,
    (scheme, version): (&str, &str),
    source: &str,
    target: &str,
    more: &[&str],
) -> String {
    let mut curl = lab.program("curl");
    curl.args(["--silent", "--insecure", "--include", "--path-as-is", "--max-time", "20", version])
        .args(["--interface", source, "--connect-to", "::10.99.0.1:"])
        .args(more)
        .arg(format!("{scheme}://example.com{target}"));
    lab.outside.enter(|| Outcome::of(&mut curl, b"")).stdout
}

/// How many requests the daemon has counted.
pub fn asked(lab: &Lab) -> u64 {
    let stats = lab.json("stats");
    let rows = stats["requests"].as_array().unwrap().iter();
    rows.map(|row| row["requests"].as_u64().unwrap()).sum()
}

pub fn warnings(lab: &Lab) -> String {
    lab.json("status")["warnings"].to_string()
}

macro_rules! for_each_server {
    ($($test:ident),+ $(,)?) => {
        $crate::web_servers::for_each_server!(@module nginx Nginx $($test)+);
        $crate::web_servers::for_each_server!(@module nginx_without_lua NginxWithoutLua $($test)+);
        $crate::web_servers::for_each_server!(@module apache Apache $($test)+);
        $crate::web_servers::for_each_server!(@module caddy Caddy $($test)+);
        $crate::web_servers::for_each_server!(@module traefik Traefik $($test)+);
        $crate::web_servers::for_each_server!(@module haproxy Haproxy $($test)+);
    };
    (@module $module:ident $proxy:ident $($test:ident)+) => {
        mod $module {$(
            #[test]
            #[ignore = "needs root"]
            fn $test() {
                super::$test(lab::proxy::Proxy::$proxy);
            }
        )+}
    };
}
pub(crate) use for_each_server;
