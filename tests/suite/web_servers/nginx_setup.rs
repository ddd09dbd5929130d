//! Debian's stock nginx: what the one include covers, and what `snippet`, `doctor` and `nginx -t`
//! say of a configuration that would clash with it.

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::TcpListener,
};

use lab::{
    BROWSER, GOOGLEBOT, Lab, Outcome, Process,
    application::Application,
    proxy::{copy_stock_nginx, stock_nginx},
    sh,
};

use super::{CRAWLER, SHOW_VERDICT, STRANGER};

const PRINT: &str = "snippet nginx --direct --output /etc/nginx/snippets";
const SERVER: &str = "include snippets/bot-filter-server.conf;";
const LOCATION: &str = "include snippets/bot-filter-location.conf;";
const APPLICATION: &str = "proxy_pass http://127.0.0.1:8080;";

/// The daemon, the application, and nginx's configuration with the snippet's `http` part.
fn install(lab: &Lab, options: &str) -> (Process, Application) {
    let daemon = lab.listen("--no-dns --policy 'googlebot=limit 1/h'");
    copy_stock_nginx(lab);
    lab.cli(&format!("{PRINT} {options}")).success();
    lab.write("nginx/conf.d/bot-filter.conf", "include snippets/bot-filter-http.conf;");
    (daemon, Application::start())
}

fn write_site(lab: &Lab, http: &str, server: &str) {
    lab.write("nginx/sites-enabled/site", format!("{http}\nserver {{\nlisten 80;\n{server}\n}}"));
}

fn doctor(lab: &Lab) -> String {
    let report = lab.cli("doctor --no-dns").stdout;
    report.lines().filter(|line| line.contains(" nginx: ")).collect::<Vec<_>>().join("\n")
}

fn error_log() -> String {
    fs::read_to_string("/var/log/nginx/error.log").unwrap()
}

#[test]
#[ignore = "needs root"]
fn a_sign_on_for_every_site_and_the_check_both_apply() {
    let lab = Lab::enter();
    let _all = install(&lab, "");
    let http = "auth_request /sign-on; auth_request_set $user $upstream_http_x_user;
        proxy_set_header X-Remote-User $user; proxy_set_header X-Real-IP $remote_addr;";
    write_site(&lab, http, &format!("location / {{ {APPLICATION} }}"));
    let _nginx = stock_nginx(&lab);
    let signed_on = ["Cookie: session=good", "X-Remote-User: root", "X-Real-IP: 10.0.0.1"];
    assert_eq!(lab.get(STRANGER, "/", BROWSER, &signed_on[1..]).status, 401);
    assert_eq!(lab.get(STRANGER, "/", GOOGLEBOT, &signed_on).status, 403);
    let page = lab.get(STRANGER, "/", BROWSER, &signed_on).body;
    assert!(page.contains("x-real-ip: 203.0.113.9\nx-remote-user: ada"), "{page}");
    assert_eq!(doctor(&lab), "ok       nginx: its configuration suits the snippet");
}

#[test]
#[ignore = "needs root"]
fn a_uwsgi_application_gets_only_the_daemons_verdict() {
    let lab = Lab::enter();
    let _all = install(&lab, "");
    write_site(&lab, "", "location / { include uwsgi_params; uwsgi_pass 127.0.0.1:3031; }");
    let (application, _nginx) = (TcpListener::bind("127.0.0.1:3031").unwrap(), stock_nginx(&lab));
    let variables_for = |source, agent| {
        std::thread::scope(|scope| {
            scope.spawn(|| lab.get(source, "/", agent, &["X-Bot-Verdict: forged"]));
            let mut connection = application.accept().unwrap().0;
            // The two bytes in the middle of a uwsgi packet's head give its size.
            let mut head = [0; 4];
            connection.read_exact(&mut head).unwrap();
            let mut variables = vec![0; u16::from_le_bytes([head[1], head[2]]).into()];
            connection.read_exact(&mut variables).unwrap();
            String::from_utf8_lossy(&variables).into_owned()
        })
    };
    assert!(!variables_for(STRANGER, BROWSER).contains("X_BOT"));
    let told = variables_for(CRAWLER, GOOGLEBOT);
    assert!(told.contains("HTTP_X_BOT_VERDICT\x08\0verified") && !told.contains("forged"));
}

fn a_limit_is_no_error(options: &str, server: &str, location: &str) {
    let lab = Lab::enter();
    let _all = install(&lab, options);
    let server = format!(
        "{server} error_page 404 /404.html; proxy_intercept_errors on; location / {{ {location} {APPLICATION} }}"
    );
    write_site(&lab, "", &server);
    let _nginx = stock_nginx(&lab);
    let own_page = lab.get(STRANGER, "/status/500", BROWSER, &[]);
    assert!(own_page.status == 500 && own_page.body.starts_with("GET /status/500"), "{own_page:?}");

    assert_eq!(lab.get(CRAWLER, "/", GOOGLEBOT, &[]).status, 200);
    let mut connection = BufReader::new(lab.connect(CRAWLER, 80));
    for _ in 0..3 {
        let request = format!("HEAD / HTTP/1.1\r\nHost: a\r\nUser-Agent: {GOOGLEBOT}\r\n\r\n");
        connection.get_mut().write_all(request.as_bytes()).unwrap();
        let lines = (&mut connection).lines().map(Result::unwrap);
        let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
        assert!(head[0].starts_with("HTTP/1.1 429"), "{head:?}");
    }
    assert!(!error_log().contains("[error]"), "{}", error_log());
}

#[test]
#[ignore = "needs root"]
fn a_limit_keeps_the_connection_and_logs_no_error() {
    a_limit_is_no_error("", "", "");
}

#[test]
#[ignore = "needs root"]
fn without_lua_a_limit_keeps_the_connection_and_logs_no_error() {
    a_limit_is_no_error("--without-lua", SERVER, LOCATION);
}

#[test]
#[ignore = "needs root"]
fn with_its_script_gone_nginx_fails_open_and_forges_no_verdict() {
    let lab = Lab::enter();
    let _all = install(&lab, "");
    write_site(&lab, "", &format!("location / {{ {APPLICATION} }}"));
    sh("rm /etc/nginx/snippets/bot-filter.lua");
    let _nginx = stock_nginx(&lab);
    let response = lab.get(STRANGER, "/", GOOGLEBOT, &[SHOW_VERDICT, "X-Bot-Verdict: verified"]);
    assert_eq!((response.status, &*response.body), (200, ""));
    assert!(error_log().contains("bot-filter.lua"));
}

#[test]
#[ignore = "needs root"]
fn doctor_names_a_hook_that_replaces_ours_and_a_missing_module() {
    let lab = Lab::enter();
    let _all = install(&lab, "");
    write_site(&lab, "", "server_rewrite_by_lua_block { return }");
    let finding = "problem  nginx: /etc/nginx/sites-enabled/site:4: this hook takes the place";
    assert!(doctor(&lab).starts_with(finding), "{}", doctor(&lab));

    write_site(&lab, "", "");
    sh("rm /etc/nginx/modules-enabled/*lua*");
    let fix = "Install libnginx-mod-http-lua";
    assert!(doctor(&lab).starts_with("problem") && doctor(&lab).contains(fix));
    sh("rm /etc/nginx/conf.d/bot-filter.conf");
    assert!(doctor(&lab).starts_with("warning") && doctor(&lab).contains(fix));
    assert!(lab.cli(PRINT).success().contains(fix));
}

#[test]
#[ignore = "needs root"]
fn a_script_that_the_workers_cannot_read_is_a_problem() {
    let lab = Lab::enter();
    let _all = install(&lab, "");
    let finding = "only root may open /etc/nginx/snippets.";
    sh("chmod 750 /etc/nginx/snippets");
    assert!(lab.cli(PRINT).success().contains(finding));
    assert!(doctor(&lab).starts_with("problem") && doctor(&lab).contains(finding));
    sh("chgrp www-data /etc/nginx/snippets");
    assert!(doctor(&lab).starts_with("ok"), "{}", doctor(&lab));
    sh("rm /etc/nginx/snippets/bot-filter.lua");
    assert!(doctor(&lab).contains("cannot read /etc/nginx/snippets/bot-filter.lua"));
}

#[test]
#[ignore = "needs root"]
fn doctor_names_the_fix_for_a_part_that_is_missing_repeated_or_misplaced() {
    let lab = Lab::enter();
    let _all = install(&lab, "--without-lua");
    let (http, location) =
        ("include snippets/bot-filter-http.conf;", format!("location / {{ {LOCATION} }}"));
    for (http, server, fix) in [
        ("", SERVER, "no location includes"),
        ("", &location, "Include each part"),
        (http, SERVER, "Include each part"),
        ("", http, "Include each part"),
    ] {
        write_site(&lab, http, server);
        let report = doctor(&lab);
        assert!(report.starts_with("problem") && report.contains(fix), "{http} {server}: {report}");
    }
}

#[test]
#[ignore = "needs root"]
fn without_lua_a_clash_with_the_sites_access_control_fails_nginxs_own_test() {
    let lab = Lab::enter();
    let _all = install(&lab, "--without-lua");
    let test = |http: &str, server: &str, location: &str| {
        write_site(
            &lab,
            http,
            &format!("{SERVER} {server} location / {{ {LOCATION} {location} }}"),
        );
        Outcome::of(lab.program("nginx").arg("-t"), b"").stderr
    };
    assert!(test("", "", "").contains("successful"));
    let sign_on = "auth_request /sign-on;";
    for (http, server, location) in
        [(sign_on, "", ""), ("", sign_on, ""), ("", "", sign_on), ("", "", "satisfy any;")]
    {
        let said = test(http, server, location);
        assert!(said.contains("directive is duplicate"), "{http} {server} {location}: {said}");
    }
}

#[test]
#[ignore = "needs root"]
fn without_lua_satisfy_any_is_refused_and_one_around_the_check_opens_nothing() {
    let lab = Lab::enter();
    let _all = install(&lab, "--without-lua");
    let either = "satisfy any; deny all; auth_basic site; auth_basic_user_file /dev/null;";
    let around = format!("{either} location / {{ {LOCATION} location /a {{ {APPLICATION} }} }}");
    let inside = format!("location / {{ {LOCATION} location /a {{ {either} {APPLICATION} }} }}");
    for site in [inside, around] {
        write_site(&lab, "", &format!("{SERVER} {site}"));
        lab.cli(&format!("{PRINT} --without-lua")).fails_with("site:4: under `satisfy any`");
        assert!(doctor(&lab).starts_with("problem"), "{site}");
    }
    let _nginx = stock_nginx(&lab);
    assert_eq!(["/", "/a"].map(|target| lab.get(STRANGER, target, BROWSER, &[]).status), [403; 2]);
}

#[test]
#[ignore = "needs root"]
fn without_lua_a_location_that_has_no_server_part_passes_nobody() {
    let lab = Lab::enter();
    let _all = install(&lab, "--without-lua");
    // With this rewrite, the site itself would answer the check.
    let forgetful = format!(
        "auth_request /sign-on; rewrite ^ /index.php; location / {{ {LOCATION} {APPLICATION} }}"
    );
    write_site(&lab, &format!("server {{ listen 81; {SERVER} }}"), &forgetful);
    let _nginx = stock_nginx(&lab);
    let response = lab.get(STRANGER, "/", BROWSER, &[]);
    assert!(response.status == 500 && response.body.contains("server part"), "{response:?}");
}

#[test]
#[ignore = "needs root"]
fn a_refused_requests_verdict_can_be_logged() {
    let lab = Lab::enter();
    let _daemon = lab.listen("--no-dns");
    let site = "@http@ log_format verdicts '$status $http_x_bot_verdict $http_x_bot_name';
        server { listen 80; access_log @folder@/verdicts.log verdicts; return 200; }";
    let _nginx = lab::proxy::Proxy::Nginx.start_site(&lab, Some("--direct"), site);
    assert_eq!(lab.get("203.0.113.9", "/", lab::GOOGLEBOT, &[]).status, 403);
    lab::eventually("its line", || lab.read("verdicts.log").contains("403 impostor googlebot\n"));
}
