//! Three daemons and a real Redis.

use lab::{
    GOOGLEBOT, Lab, Outcome, eventually,
    fleet::{Host, PASSWORD, redis, redis_cli},
    http::{check, request},
    sh,
};

#[track_caller]
fn converge(hosts: &[Host], source: &str, dropped: bool) {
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
    assert_eq!(crate::bans::banned(&late[0]), ["2001:db8:99::/48", "203.0.113.9/32"]);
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
        hosts.iter().all(|host| crate::bans::banned(host) == ["203.0.113.3/32", "203.0.113.4/32"])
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
    converge(&hosts, "203.0.113.2", true);
    drop(server);
    hosts[1].cli("unban 203.0.113.2").success();
    assert!(hosts[1].drops("203.0.113.1"));
    let _redis = redis(&lab, "");
    converge(&hosts, "203.0.113.2", false);

    let stored = || redis_cli("hlen {bot-filter}:v1:entries");
    redis_cli("flushall");
    eventually("a refill", || stored() == "2");
    hosts[0].cli("ban 203.0.113.3 --for 3s").success();
    eventually("the short ban", || stored() == "3");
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
