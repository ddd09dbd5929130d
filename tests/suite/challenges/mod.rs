//! Challenges and budgets with real browsers, real tools and the real daemon.

mod browsers;
mod daemon;
mod tools;

use lab::{Lab, Process, application::Application, proxy::Proxy};

const PERSON: &str = "203.0.113.20";
const CHALLENGE: &str = "[[rule]]\nname = 'pages'\npath = '/page'\naction = 'challenge'\n";
const BUDGET: &str = "[[rule]]\nname = 'pages'\npath = '/page'\naction = 'budget 300/m'\n";

/// Besides the site itself, it has what may stand before one: on port 81 a strict policy for
/// content, on 82 a CDN that removes cookies, and on 83 a cache that is told to keep everything.
const NGINX: &str = r#"@http@
    proxy_cache_path @folder@/cache keys_zone=pages:1m;
    proxy_set_header Host $host;
    proxy_set_header X-Forwarded-For $remote_addr;
    server {
        listen 80; listen 443 ssl http2; access_log @folder@/access.log;
        ssl_certificate @folder@/certificate.pem; ssl_certificate_key @folder@/key.pem;
        location / { proxy_pass http://127.0.0.1:8080; }
    }
    server {
        listen 81; add_header Content-Security-Policy "default-src 'none'" always;
        location / { proxy_pass http://127.0.0.1:8080; }
    }
    server {
        listen 82; server_rewrite_by_lua_block { }
        location / {
            proxy_pass http://127.0.0.1; proxy_set_header Cookie "";
            proxy_set_header Host $host; proxy_set_header X-Forwarded-For $remote_addr;
        }
    }
    server {
        listen 83; server_rewrite_by_lua_block { }
        location / {
            proxy_pass http://127.0.0.1; proxy_cache pages; proxy_cache_valid any 1h;
            add_header X-Cache $upstream_cache_status always;
        }
    }"#;

/// The daemon with these rules, an application and nginx.
fn start_site(lab: &Lab, rules: &str) -> (Process, Application, Process) {
    lab.configure(rules);
    lab.send_from(PERSON);
    lab::proxy::make_a_certificate(lab);
    let daemon = lab.listen("--no-dns --trusted-proxy 127.0.0.1");
    (daemon, Application::start(), Proxy::Nginx.start_site(lab, Some(""), NGINX))
}

/// How often the first rule has done this.
fn count(lab: &Lab, action: &str) -> u64 {
    let stats = lab.json("stats");
    let row = stats["rules"].as_array().unwrap().iter().find(|row| row["action"] == action);
    row.map_or(0, |row| row["count"].as_u64().unwrap())
}
