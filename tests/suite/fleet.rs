//! Three daemons and a real Redis.

use lab::{
    GOOGLEBOT, Lab, Outcome, Process, Sandbox, eventually,
    fleet::{Host, PASSWORD, SlowLink, redis, redis_cli},
    http::{check, request},
    sh,
};

use crate::bans::banned;

#[track_caller]
pub fn converge(hosts: &[Host], source: &str, dropped: bool) {
    eventually(source, || hosts.iter().all(|host| host.drops(source) == dropped));
}

#[test]
#[ignore = "needs root"]
fn an_impostor_is_banned_once_and_each_host_keeps_its_own_rules() {
    let lab = Lab::enter();
    let _redis = redis(&lab, "");
    let hosts =
        [Host::join(1, "--listen 127.0.0.1:9811 --ban-impostors --ban-after 1"), Host::join(2, "")];
    hosts[0].namespace.enter(|| check("203.0.113.9", GOOGLEBOT, &[]));
    hosts[1].cli("ban 198.51.100.1 2001:db8:99::/48").success();
    converge(&hosts, "203.0.113.9", true);
    converge(&hosts, "2001:db8:99::1", true);
    assert!(hosts[1].cli("why 203.0.113.9").success().contains("made on web1"));

    let late = [Host::join(3, "--allow 198.51.100.1")];
    converge(&late, "203.0.113.9", true);
    converge(&late, "2001:db8:99::1", true);
    assert_eq!(banned(&late[0]), ["2001:db8:99::/48", "203.0.113.9/32"]);
    late[0].cli("unban 203.0.113.9").success();
    late[0].cli("allow 2001:db8:99::1").success();
    converge(&hosts, "203.0.113.9", false);
    converge(&hosts, "2001:db8:99::1", false);
    assert!(hosts.iter().all(|host| host.drops("198.51.100.1") && host.drops("2001:db8:99::2")));
}

#[test]
#[ignore = "needs root"]
fn after_a_cut_the_later_change_wins() {
    let lab = Lab::enter();
    let _redis = redis(&lab, "");
    let hosts = [1, 2, 3].map(|number| Host::join(number, "--metrics 127.0.0.1:9812"));
    hosts[0].cut_off();
    for (host, command) in [
        (0, "ban 203.0.113.1 203.0.113.2 203.0.113.3 198.51.100.7"),
        (0, "unban 203.0.113.4"),
        (1, "unban 203.0.113.1 198.51.100.0/24"),
        (2, "ban 203.0.113.2 --for 1s"),
        (2, "ban 203.0.113.4"),
    ] {
        hosts[host].cli(command).success();
    }
    eventually("the cut is noticed", || !hosts[0].is_connected());
    let metrics = hosts[0].namespace.enter(|| {
        request(std::net::TcpStream::connect("127.0.0.1:9812").unwrap(), "GET /metrics", &[]).body
    });
    assert!(
        metrics.contains("bot_filter_fleet_connected 0")
            && !metrics.contains("bot_filter_fleet_lag_seconds 0"),
        "{metrics}"
    );
    assert!(hosts[0].drops("203.0.113.3") && !hosts[1].drops("203.0.113.3"));
    hosts[0].reconnect();
    eventually("agreement", || {
        hosts.iter().all(|host| banned(host) == ["203.0.113.3/32", "203.0.113.4/32"])
    });
    converge(&hosts, "203.0.113.1", false);
    converge(&hosts, "203.0.113.4", true);
}

#[test]
#[ignore = "needs root"]
fn a_redis_that_comes_back_empty_is_filled_again_and_forgets_what_has_expired() {
    let lab = Lab::enter();
    let server = redis(&lab, "");
    let hosts = [1, 2].map(|number| Host::join(number, ""));
    hosts[0].cli("ban 203.0.113.1 203.0.113.2").success();
    converge(&hosts, "203.0.113.1", true);
    converge(&hosts, "203.0.113.2", true);
    drop(server);
    hosts[1].cli("unban 203.0.113.2").success();
    assert!(hosts[1].drops("203.0.113.1"));
    let _redis = redis(&lab, "");
    converge(&hosts, "203.0.113.2", false);

    let stored = || redis_cli("zcount {bot-filter}:v1:order 1 +inf");
    redis_cli("flushall");
    eventually("a refill", || stored() == "2");
    let changes = || redis_cli("hget {bot-filter}:v1:state position");
    let before = changes();
    hosts[0].cli("ban 203.0.113.3 --for 3s").success();
    eventually("the short ban", || changes() != before);
    eventually("its removal", || stored() == "2");
    let unban_ends: i64 =
        redis_cli("zscore {bot-filter}:v1:ends 'ban 203.0.113.2/32'").parse().unwrap();
    assert_eq!((unban_ends - sh("date +%s").trim().parse::<i64>().unwrap() + 3600) / 86_400, 7);
    converge(&[Host::join(3, "")], "203.0.113.1", true);
}

#[test]
#[ignore = "needs root"]
fn tls_works_and_no_password_is_ever_shown() {
    let lab = Lab::enter();
    let certificate = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert -subj /CN=redis -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    Outcome::of(lab.program("openssl").args(certificate.split(' ')), b"").success();
    let _redis = redis(
        &lab,
        "--port 0 --tls-port 6379 --tls-cert-file cert --tls-key-file key --tls-auth-clients no",
    );
    for (url, password, expected) in [
        ("rediss://127.0.0.1", Some(PASSWORD), "joined the fleet"),
        ("rediss://:s3cret-wrong@127.0.0.1", None, "deciding alone"),
    ] {
        let mut command =
            lab.command(&format!("run --offline --listen 127.0.0.1:9811 --fleet {url}"));
        let mut daemon = lab.spawn(
            command
                .env("SSL_CERT_FILE", lab.path("cert"))
                .envs(password.map(|password| ("BOT_FILTER_FLEET_PASSWORD", password))),
        );
        daemon.wait_for_log(expected);
        assert!(!(daemon.log() + &lab.cli("status --json").success()).contains("s3cret"));
    }
    let mistake = lab.cli("config check --fleet http://:s3cret@host");
    assert!(mistake.code == 2 && !mistake.stderr.contains("s3cret"));
}

/// A daemon with no packet filter, which reaches Redis over loopback.
fn start_member(sandbox: &Sandbox, url: &str, options: &str) -> Process {
    sandbox.write("password", PASSWORD);
    sandbox.run(&format!(
        "--offline --no-dns --listen unix:check.sock --fleet {url} --fleet-password-file password {options}"
    ))
}

fn bans_in_force(sandbox: &Sandbox) -> u64 {
    sandbox.json("status")["bans"]["in_force"].as_u64().unwrap()
}

/// One host brings `count` bans to an empty Redis, and another fetches them, both over `link`.
fn share_over(lab: &Lab, link: &SlowLink, count: u32) {
    let (first, second) = (Sandbox::default(), Sandbox::default());
    let alone = first.run("--offline --no-dns --listen unix:check.sock");
    let addresses: Vec<String> = (0..count).map(|nth| format!("2001:db8:99::{nth:x}")).collect();
    Outcome::of(&mut first.command("ban -"), addresses.join("\n").as_bytes()).success();
    drop(alone);
    let _redis = redis(lab, "");
    let _daemons = [&first, &second].map(|host| start_member(host, &link.url(), ""));
    eventually("every ban arrives", || {
        std::thread::sleep(std::time::Duration::from_millis(200));
        bans_in_force(&second) == u64::from(count)
    });
}

#[test]
#[ignore = "needs root"]
fn ten_thousand_bans_cross_a_slow_link() {
    let lab = Lab::enter();
    share_over(&lab, &SlowLink::open(5_000_000, u64::MAX), 10_000);
}

#[test]
#[ignore = "needs root"]
fn bans_cross_a_link_that_keeps_breaking() {
    let lab = Lab::enter();
    share_over(&lab, &SlowLink::open(100_000_000, 100_000), 1000);
}

#[test]
#[ignore = "needs root"]
fn evicted_keys_are_filled_again() {
    let lab = Lab::enter();
    let _redis = redis(&lab, "");
    let hosts = [1, 2].map(|number| Host::join(number, ""));
    hosts[0].cli("ban 203.0.113.1 --for 1h").success();
    converge(&hosts, "203.0.113.1", true);
    for (number, keys) in (3..).zip(["entries", "order", "ends", "state", "entries,order,ends"]) {
        evict(keys);
        let address = format!("203.0.113.{number}");
        hosts[0].cli(&format!("ban {address}")).success();
        converge(&hosts, &address, true);
        wait_until_stored("203.0.113.1");
        let late = [Host::join(number, "")];
        converge(&late, "203.0.113.1", true);
        converge(&late, &address, true);
    }
    assert!(hosts[1].daemon.log().contains("Redis has lost its data"));
}

/// Removes some of the fleet's keys at once, as Redis does when it is short of memory.
pub fn evict(names: &str) {
    let keys: Vec<_> = names.split(',').map(|name| format!("{{bot-filter}}:v1:{name}")).collect();
    assert_eq!(redis_cli(&format!("del {}", keys.join(" "))), keys.len().to_string());
}

/// Waits until Redis has a timed ban's entry, its position and its end.
#[track_caller]
pub fn wait_until_stored(address: &str) {
    eventually("the ban is stored whole", || {
        [("hget", "entries"), ("zscore", "order"), ("zscore", "ends")].iter().all(|(read, key)| {
            !redis_cli(&format!("{read} {{bot-filter}}:v1:{key} 'ban {address}/32'")).is_empty()
        })
    });
}

#[test]
#[ignore = "needs root"]
fn fleets_with_different_prefixes_share_a_cluster_node_and_nothing_else() {
    let lab = Lab::enter();
    let _redis = redis(&lab, "--cluster-enabled yes");
    redis_cli("cluster addslotsrange 0 16383");
    eventually("the cluster is up", || redis_cli("cluster info").contains("cluster_state:ok"));
    let blog = [Host::join(1, ""), Host::join(2, "--fleet-prefix bot-filter")];
    let shop = [3, 4].map(|number| Host::join(number, "--fleet-prefix shop"));
    for address in ["203.0.113.1", "203.0.113.2"] {
        blog[0].cli(&format!("ban {address}")).success();
        converge(&blog, address, true);
    }
    shop[0].cli("ban 198.51.100.1").success();
    converge(&shop, "198.51.100.1", true);
    blog[0].cli("unban 203.0.113.2").success();
    converge(&blog, "203.0.113.2", false);
    assert_eq!(banned(&blog[1]), ["203.0.113.1/32"]);
    assert_eq!(banned(&shop[1]), ["198.51.100.1/32"]);
    assert_eq!(redis_cli("hexists {shop}:v1:entries 'ban 198.51.100.1/32'"), "1");
    for prefix in ["''", "{shop}", "'my shop'"] {
        lab.cli(&format!("config check --fleet redis://127.0.0.1 --fleet-prefix {prefix}"))
            .fails_with("cannot be a --fleet-prefix");
    }
}

#[test]
#[ignore = "needs root"]
fn a_ban_that_arrives_under_an_allow_applies_once_the_allow_is_removed() {
    let lab = Lab::enter();
    let _redis = redis(&lab, "");
    let hosts = [1, 2].map(|number| Host::join(number, ""));
    hosts[0].cut_off();
    hosts[0].cli("ban 203.0.113.1 203.0.113.2").success();
    hosts[1].cli("allow 203.0.113.1").success();
    hosts[0].reconnect();
    converge(&hosts, "203.0.113.2", true);
    converge(&hosts, "203.0.113.1", false);
    hosts[1].cli("allow --remove 203.0.113.1").success();
    converge(&hosts, "203.0.113.1", true);
}

#[test]
#[ignore = "needs root"]
fn a_host_that_returns_after_redis_has_forgotten_a_lift_does_not_undo_it() {
    const URL: &str = "redis://127.0.0.1";
    let lab = Lab::enter();
    let _redis = redis(&lab, "");
    let (staying, leaving) = (Sandbox::default(), Sandbox::default());
    let [stays, leaves] = [&staying, &leaving].map(|host| start_member(host, URL, ""));
    staying.cli("ban 203.0.113.1 203.0.113.2 203.0.113.3").success();
    leaving.cli("ban 203.0.113.4").success();
    leaving.cli("allow 198.51.100.1").success();
    let entries = |host: &Sandbox| {
        format!(
            "{} {}",
            banned(host).join(" "),
            host.json("bans")["allows"].as_array().unwrap().len()
        )
    };
    eventually("agreement", || {
        entries(&staying) == entries(&leaving) && bans_in_force(&staying) == 4
    });
    eventually("the host has stored that it is in step", || {
        let database = rusqlite::Connection::open(leaving.path("state/bans.sqlite")).unwrap();
        let query = "SELECT julianday(in_step_at) >= (SELECT max(julianday(changed_at)) FROM entries) FROM fleet";
        database.query_row(query, [], |row| row.get(0)).unwrap_or(false)
    });
    drop(leaves);

    for command in
        ["unban 203.0.113.1 203.0.113.4", "ban 203.0.113.2 --for 1s", "allow --remove 198.51.100.1"]
    {
        staying.cli(command).success();
    }
    // A week passes, in which Redis and the other host forget the four changes.
    let ends = || redis_cli("zcount {bot-filter}:v1:ends 1 '(+inf'");
    eventually("they reach Redis", || ends() == "4" && bans_in_force(&staying) == 1);
    for key in
        ["ban 203.0.113.1/32", "ban 203.0.113.2/32", "ban 203.0.113.4/32", "allow 198.51.100.1/32"]
    {
        redis_cli(&format!("zadd {{bot-filter}}:v1:ends 1 '{key}'"));
    }
    let has_forgotten =
        || ends() == "0" && !redis_cli("hget {bot-filter}:v1:state forgotten_until").is_empty();
    eventually("Redis forgets", has_forgotten);
    drop(stays);
    std::fs::remove_file(staying.path("state/bans.sqlite")).unwrap();
    let _stays = start_member(&staying, URL, "");
    eventually("the rest is back", || bans_in_force(&staying) == 1);
    redis_cli("flushall");
    eventually("the other host restores what Redis has lost", has_forgotten);

    let alone = leaving.run("--offline --no-dns --listen unix:check.sock");
    leaving.cli("ban 203.0.113.5").success();
    drop(alone);
    let _returns = start_member(&leaving, URL, "");
    eventually("only its new ban joins", || {
        [entries(&staying), entries(&leaving)] == ["203.0.113.3/32 203.0.113.5/32 0"; 2]
    });
}
