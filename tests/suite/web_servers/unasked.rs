//! With both `--listen` and `--follow`, the log takes over for a site that has no snippet.

use lab::{
    BROWSER, Lab, eventually,
    proxy::{Proxy, backend},
};

use super::warnings;
use crate::bans::banned;

/// The second site's hook takes the place of the snippet's.
const SITES: &str = r#"@http@
    log_format hosts '$host:80 $remote_addr - - [$time_local] "$request" $status 0 "-" "$http_user_agent"';
    server {
        listen 80 default_server;
        access_log access.log hosts;
        location / { proxy_pass http://127.0.0.1:8080; }
    }
    server {
        listen 80;
        server_name forgotten.example;
        server_rewrite_by_lua_block { return }
        access_log access.log hosts;
        location / { proxy_pass http://127.0.0.1:8080; }
    }"#;

#[test]
#[ignore = "needs root"]
fn each_request_counts_once_and_status_names_the_site_that_does_not_ask() {
    let lab = Lab::enter();
    lab.write("access.log", "");
    lab.configure("[[rule]]\nname = 'cap'\naction = 'ban 1h'\nafter = '30/h'");
    let _daemon = lab.listen("--no-dns --follow access.log");
    let _servers = (backend(&lab), Proxy::Nginx.start_site(&lab, Some("--direct"), SITES));
    let send = |source, host: &str, count| {
        for number in 0..count {
            lab.get(source, &format!("/{number}"), BROWSER, &[&format!("Host: {host}")]);
        }
    };
    // Twice any of these would be over the cap.
    send("203.0.113.1", "example.com", 25);
    send("203.0.113.2", "forgotten.example", 25);
    send("203.0.113.3", "example.com", 12);
    send("203.0.113.3", "forgotten.example", 12);
    // Both sites' requests add up.
    send("203.0.113.4", "example.com", 20);
    send("203.0.113.4", "forgotten.example", 20);
    send("203.0.113.5", "forgotten.example", 40);
    eventually("the last client is banned", || banned(&lab).contains(&"203.0.113.5/32".into()));
    assert_eq!(banned(&lab), ["203.0.113.4/32", "203.0.113.5/32"]);

    let warned = warnings(&lab);
    assert!(warned.contains("forgotten.example") && !warned.contains("example.com"), "{warned}");
    assert!(lab.cli("doctor --no-dns").stdout.contains("forgotten.example"));
}
