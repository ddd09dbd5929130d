//! Only a trusted account's questions can earn someone a ban, or use up their limits.

use std::os::unix::process::CommandExt;

use lab::{BROWSER, Lab, Outcome, eventually, http::CHECKS, proxy::backend};

use super::{STRANGER, warnings};
use crate::bans::banned;

const NOBODY: u32 = 65534;
const WWW_DATA: u32 = 33;
const A_PERSON: u32 = 4321;
const OPTIONS: &str = "--offline --no-dns --recipe probes --policy 'seo=limit 1/h'";

/// Asks as a user would from a shell, and returns the status. `route` is curl's way to the daemon.
fn ask_as(
    lab: &Lab,
    user: u32,
    route: &str,
    (client, agent, target): (&str, &str, &str),
) -> String {
    let mut curl = lab.program("curl");
    curl.uid(user).gid(user).args(route.split(' '));
    curl.args(["--silent", "--output", "/dev/null", "--write-out", "%{http_code}", "-A", agent]);
    curl.args(["-H", &format!("X-Forwarded-For: {client}")]);
    curl.args(["-H", &format!("X-Forwarded-Uri: {target}")]);
    Outcome::of(&mut curl, b"").success()
}

fn only_trusted_accounts_count(lab: &Lab, listen: &str, route: &str) {
    let _daemon = lab.run(&format!("{OPTIONS} --listen {listen}"));
    let probe = |user, client| ask_as(lab, user, route, (client, BROWSER, "/.env"));
    let crawl = |user| ask_as(lab, user, route, (STRANGER, "MJ12bot/1", "/"));
    assert_eq!([probe(NOBODY, STRANGER), probe(A_PERSON, STRANGER)], ["403"; 2]);
    assert_eq!([NOBODY, NOBODY, WWW_DATA, WWW_DATA].map(crawl), ["200", "429", "200", "429"]);
    // Bans are made in order, so the first two would have come by now.
    probe(WWW_DATA, "203.0.113.1");
    eventually("only the web server's word counts", || banned(lab) == ["203.0.113.1/32"]);
    assert_eq!(lab.json(&format!("why {STRANGER}"))["blocked"], false);
    let warned = warnings(lab);
    assert!(warned.contains("user nobody asked") && warned.contains("--check-user"), "{warned}");

    lab.configure(&format!("check-user = ['nobody', '{A_PERSON}']"));
    lab.cli("reload").success();
    probe(NOBODY, "203.0.113.2");
    probe(A_PERSON, "203.0.113.3");
    eventually("the named users count", || banned(lab).len() == 3);
    assert!(!warnings(lab).contains("--check-user"));
    lab.configure("check-user = ['no-such-user']");
    lab.cli("reload").fails_with("no-such-user");
}

#[test]
#[ignore = "needs root"]
fn over_ipv4() {
    only_trusted_accounts_count(&Lab::enter(), CHECKS, &format!("http://{CHECKS}/check"));
}

#[test]
#[ignore = "needs root"]
fn over_ipv6() {
    only_trusted_accounts_count(&Lab::enter(), "[::1]:9811", "http://[::1]:9811/check");
}

#[test]
#[ignore = "needs root"]
fn over_a_listener_for_every_address_and_both_families() {
    let listen = "[::]:9811 --allow-remote-checks";
    only_trusted_accounts_count(&Lab::enter(), listen, "http://10.99.0.1:9811/check");
}

#[test]
#[ignore = "needs root"]
fn over_a_unix_socket() {
    let lab = Lab::enter();
    let listen = format!("unix:{}", lab.path("check.sock").display());
    only_trusted_accounts_count(&lab, &listen, "--unix-socket check.sock http://a/check");
}

mod traefik {
    use super::*;

    #[test]
    #[ignore = "needs root"]
    fn its_own_entry_point_lends_nobody_its_account() {
        let lab = Lab::enter();
        let _daemon = lab.run(&format!("{OPTIONS} --listen {CHECKS}"));
        let _servers = (backend(&lab), lab::proxy::Proxy::Traefik.start(&lab, Some("--direct")));
        for path in ["/check", "/check/", "/check/guess", "/"] {
            let route = format!("http://127.0.0.1:9819{path}");
            ask_as(&lab, NOBODY, &route, (STRANGER, BROWSER, "/.env"));
        }
        assert_eq!(lab.get("203.0.113.1", "/.env", BROWSER, &[]).status, 403);
        eventually("only the real client is banned", || banned(&lab) == ["203.0.113.1/32"]);
    }
}
