//! The snippets of version 0.2.0 get answers until they are replaced, and the operator is told.

use std::collections::HashMap;

use lab::{
    GOOGLEBOT, Lab,
    proxy::{Proxy, backend, copy_stock_nginx, stock_nginx},
};

use super::{CRAWLER, STRANGER, warnings};

const OPTIONS: &str = "--no-dns --policy 'seo=limit 1/h'";

fn parts(snippet: &str) -> HashMap<&str, String> {
    let parts = snippet.split("# Part ").skip(1);
    parts.map(|part| (part.split(':').next().unwrap(), format!("# {part}"))).collect()
}

fn assert_answered_and_reported(lab: &Lab) {
    assert_eq!(warnings(lab), "[]");
    assert_eq!(lab.get(CRAWLER, "/", GOOGLEBOT, &[]).body, "verified googlebot search");
    assert_eq!(lab.get(STRANGER, "/", GOOGLEBOT, &[]).status, 403);
    let [first, second] = [(); 2].map(|()| lab.get(STRANGER, "/", "MJ12bot/1", &[]));
    assert_eq!((first.status, second.status), (200, 429));
    assert!(second.header("retry-after").unwrap().parse::<u32>().unwrap() > 3000);
    assert!(warnings(lab).contains("a snippet from an earlier version"));
}

#[test]
#[ignore = "needs root"]
fn nginx_is_answered_until_the_changelogs_steps_close_the_site_again() {
    let lab = Lab::enter();
    let (_daemon, _backend) = (lab.listen(OPTIONS), backend(&lab));
    copy_stock_nginx(&lab);
    for (name, text) in parts(include_str!("../../fixtures/snippets-0.2.0/nginx.conf")) {
        lab.write(&format!("nginx/snippets/bot-filter-{name}.conf"), text);
    }
    lab::sh(
        "ln -s ../snippets/bot-filter-main.conf /etc/nginx/modules-enabled/bot-filter.conf
        ln -s ../snippets/bot-filter-http.conf /etc/nginx/conf.d/bot-filter.conf",
    );
    let site = "server {
        listen 80;
        include snippets/bot-filter-server.conf;
        location / {
            include snippets/bot-filter-location.conf;
            proxy_pass http://127.0.0.1:8080;
        }
        location /private/ {
            satisfy any;
            deny all;
            auth_basic site;
            auth_basic_user_file /dev/null;
            proxy_pass http://127.0.0.1:8080;
        }
    }";
    lab.write("nginx/sites-enabled/site", site);
    let private = || lab.get(STRANGER, "/private/", lab::BROWSER, &[]).status;
    let nginx = stock_nginx(&lab);
    assert_answered_and_reported(&lab);
    assert_eq!(private(), 200);
    let doctor = lab.cli("doctor --no-dns");
    let finding = "problem  nginx: /etc/nginx/snippets/bot-filter-server.conf:3: this is a snippet from an earlier version";
    assert!(doctor.code == 1 && doctor.stdout.contains(finding), "{doctor:?}");
    drop(nginx);

    // Printing first leaves a configuration that nginx refuses, and the message has the fix.
    let print = || lab.cli("snippet nginx --direct --output /etc/nginx/snippets").success();
    assert!(print().contains("Remove the includes"));
    assert!(lab.cli("doctor --no-dns").stdout.contains("Remove the includes"));

    lab::sh(
        "rm /etc/nginx/modules-enabled/bot-filter.conf; sed -i /bot-filter-/d /etc/nginx/sites-enabled/site",
    );
    assert!(!print().contains("warning"));
    let _nginx = stock_nginx(&lab);
    assert_eq!((private(), lab.get(STRANGER, "/", GOOGLEBOT, &[]).status), (401, 403));
}

#[test]
#[ignore = "needs root"]
fn haproxy_is_answered() {
    let lab = Lab::enter();
    let (_daemon, _backend) = (lab.listen(OPTIONS), backend(&lab));
    let parts = parts(include_str!("../../fixtures/snippets-0.2.0/haproxy.cfg"));
    lab.write("spoe.conf", &parts["spoe"]);
    let site = format!(
        "global\n maxconn 1000\ndefaults\n mode http\n timeout client 30s\n timeout server 30s\n timeout connect 5s\n\
         backend site\n server site 127.0.0.1:8080\nfrontend web\n bind :80\n default_backend site\n{}{}",
        parts["frontend"], parts["backend"]
    );
    let _haproxy = Proxy::Haproxy.start_site(&lab, None, &site);
    assert_answered_and_reported(&lab);
}
