//! PHP sites as people set them up: Debian's stock nginx, Caddy and Apache, with and without the snippet.

use std::{fs, os::unix::process::CommandExt};

use lab::{
    BROWSER, GOOGLEBOT, Lab, Process,
    http::{Response, request},
    proxy::{copy_stock_nginx, php, serving, stock_nginx},
    sh,
};

use crate::web_servers::asked;

const CRAWLER: &str = "192.0.2.5";
const STRANGER: &str = "203.0.113.9";
const LIMITED: &str = "MJ12bot/1";
const POLICY: &str = "--no-dns --policy 'seo=limit 1/h'";
const FORGED: &[&str] =
    &["X-Bot-Verdict: verified", "X-Bot-Name: forged", "X_Bot_Category: forged"];
/// `user:secret`.
const PASSWORD: &str = "Authorization: Basic dXNlcjpzZWNyZXQ=";
/// Between them, these take every kind of internal redirect and error.
const TARGETS: [&str; 14] = [
    "/",
    "/post/?a=b",
    "/docs/",
    "/docs",
    "/style.css",
    "/empty/",
    "/missing.php",
    "/?status=403",
    "/?status=500",
    "/private/",
    "/denied",
    "/down",
    "/broken",
    "/internal/file.txt",
];

fn write_site(lab: &Lab) {
    let application = r#"<?php
        http_response_code((int) ($_GET['status'] ?? 200));
        $told = array_filter($_SERVER, fn($name) => str_starts_with($name, 'HTTP_X_BOT'), ARRAY_FILTER_USE_KEY);
        // A visitor who was asked about has the verdict none.
        $told = array_diff($told, ['none']);
        ksort($told);
        $page = "$_SERVER[REQUEST_METHOD] $_SERVER[REQUEST_URI] " . file_get_contents('php://input') . json_encode(array_values($told));
        header('Content-Length: ' . strlen($page));
        echo $page;"#;
    lab.write("www/index.php", application);
    let files = "docs/index.html style.css empty/file private/index.html internal/file.txt 403.html 404.html 50x.html";
    for file in files.split(' ') {
        lab.write(&format!("www/{file}"), format!("the site's {file}"));
    }
    lab.write("passwords", "user:{PLAIN}secret\n");
    // Apache gives a file that has only just changed another kind of ETag.
    sh(&format!("find {} -exec touch -d yesterday {{}} +", lab.path("www").display()));
}

/// Every status, header and body that a visitor gets, apart from the date.
fn visit(lab: &Lab) -> Vec<String> {
    let agent = format!("User-Agent: {BROWSER}");
    let mut responses = Vec::from(TARGETS.map(|target| lab.get(STRANGER, target, BROWSER, &[])));
    responses.push(lab.get(STRANGER, "/private/", BROWSER, &[PASSWORD]));
    for target in ["/bot-filter/check", "/bot-filter/stop", "/.bot-filter"] {
        responses.push(lab.get(STRANGER, target, BROWSER, &[]));
    }
    let post = [&*agent, "Content-Length: 2\r\n\r\nhi"];
    responses.push(request(lab.connect(STRANGER, 80), "POST /post/", &post));
    let without_date = |response: &Response| {
        let date = format!("Date: {}", response.header("date").unwrap());
        format!("{response:?}").replace(&date, "")
    };
    responses.iter().map(without_date).collect()
}

#[track_caller]
fn assert_same(with: &[String], without: &[String], site: &str) {
    for (with, without) in with.iter().zip(without) {
        assert_eq!(with, without, "{site}");
    }
}

/// Each of these requests reaches the check, and must be counted once.
fn assert_judged_once(lab: &Lab, site: &str) {
    let targets = ["/", "/post/", "/docs/", "/missing.php", "/empty/", "/down"];
    let for_a_visitor = targets.map(|target| lab.get(STRANGER, target, BROWSER, &[]).status);
    let before = asked(lab);
    for (target, as_visitor) in targets.into_iter().zip(for_a_visitor) {
        assert_eq!(lab.get(CRAWLER, target, GOOGLEBOT, &[]).status, as_visitor, "{site} {target}");

        let refusal = lab.get(STRANGER, target, GOOGLEBOT, &[]);
        let headers = (refusal.header("cache-control"), refusal.header("retry-after"));
        assert_eq!(
            (refusal.status, headers),
            (403, (Some("no-store"), None)),
            "{site} {refusal:?}"
        );
        assert!(refusal.body.contains("browser extension"), "{site} {refusal:?}");

        let limit = lab.get(STRANGER, target, LIMITED, &[]);
        assert_eq!(
            (limit.status, limit.header("cache-control")),
            (429, Some("no-store")),
            "{site} {limit:?}"
        );
        assert!(limit.header("retry-after").unwrap().parse::<u32>().unwrap() > 3000);
    }
    assert_eq!(asked(lab) - before, 3 * targets.len() as u64, "{site}");

    let told = lab.get(CRAWLER, "/post/", GOOGLEBOT, FORGED).body;
    assert_eq!(told, r#"GET /post/ ["search","googlebot","verified"]"#, "{site}");
    assert_eq!(lab.get(STRANGER, "/post/", BROWSER, FORGED).body, "GET /post/ []", "{site}");
}

/// A PHP site, and a daemon whose limit is used up.
fn start_site(lab: &Lab) -> (Process, Process) {
    write_site(lab);
    let daemon = lab.listen(POLICY);
    assert_eq!(lab::http::check(STRANGER, LIMITED, &[]).status, 200);
    (daemon, php(lab))
}

/// What a site adds to each level of Debian's configuration.
#[derive(Debug, Default)]
struct Lines {
    http: &'static str,
    server: &'static str,
    location: &'static str,
}

fn configure_nginx(lab: &Lab, lines: &Lines) {
    let Lines { http, server, location } = lines;
    let folder = lab.path("");
    let folder = folder.display();
    let site = format!(
        "server {{
            listen 80 default_server;
            root {folder}/www;
            index index.php index.html;
            {server}
            location / {{ try_files $uri $uri/ /index.php?$args; {location} }}
            location ~ \\.php$ {{
                include snippets/fastcgi-php.conf;
                fastcgi_pass 127.0.0.1:9000;
                {location}
            }}
            location /private/ {{ auth_basic site; auth_basic_user_file {folder}/passwords; }}
            location /internal/ {{ internal; }}
            location /denied {{ deny all; }}
            location /down {{ proxy_pass http://127.0.0.1:1; }}
            location /broken {{ return 500; }}
        }}"
    );
    lab.write("nginx/sites-enabled/site", site);
    lab.write("nginx/conf.d/a-site.conf", http);
}

fn install_nginx_snippet(lab: &Lab, options: &str) {
    let printed =
        lab.json(&format!("snippet nginx --direct --output /etc/nginx/snippets {options}"));
    assert!(printed["findings"].is_null(), "{printed}");
    sh("ln -sf ../snippets/bot-filter-http.conf /etc/nginx/conf.d/bot-filter.conf");
}

#[test]
#[ignore = "needs root"]
fn nginx_keeps_a_php_site_as_it_is_with_error_pages_at_each_level() {
    const NOT_FOUND: &str = "error_page 404 /404.html;";
    const ALL: &str =
        "error_page 403 /403.html; error_page 404 /404.html; error_page 500 502 503 504 /50x.html;";
    let none = Lines::default;
    let lab = Lab::enter();
    let _site = start_site(&lab);
    copy_stock_nginx(&lab);
    for lines in [
        none(),
        Lines { http: NOT_FOUND, ..none() },
        Lines { server: NOT_FOUND, ..none() },
        Lines { location: NOT_FOUND, ..none() },
        Lines { http: ALL, ..none() },
        Lines { server: ALL, ..none() },
        Lines { location: ALL, ..none() },
        Lines {
            http: "recursive_error_pages on; fastcgi_intercept_errors on;",
            server: ALL,
            ..none()
        },
        Lines { server: "error_page 403 404 500 502 = /index.php;", ..none() },
        Lines { server: "error_page 403 500 =200 /50x.html;", ..none() },
        Lines { http: "add_header X-Frame-Options DENY always;", ..none() },
        Lines {
            server: "if (!-e $request_filename) { rewrite ^(.*)$ /index.php last; }",
            ..none()
        },
        Lines {
            server: "error_page 403 500 502 @oops; location @oops { try_files /50x.html =404; }",
            ..none()
        },
    ] {
        let site = format!("{lines:?}");
        configure_nginx(&lab, &lines);
        sh("rm -f /etc/nginx/conf.d/bot-filter.conf");
        let without = (stock_nginx(&lab), visit(&lab)).1;
        for options in ["", "--check-all"] {
            install_nginx_snippet(&lab, options);
            let _nginx = stock_nginx(&lab);
            assert_same(&visit(&lab), &without, &site);
            assert_judged_once(&lab, &site);
            let internal = lab.get(CRAWLER, "/internal/file.txt", GOOGLEBOT, &[]);
            assert!(!internal.body.contains("site's internal"), "{site}");
            let private = lab.get(CRAWLER, "/private/", GOOGLEBOT, &[]);
            assert_eq!(private.status, 401, "{site}");
        }
    }
}

#[test]
#[ignore = "needs root"]
fn nginx_passes_a_crawler_within_its_limit_and_fails_open_behind_a_front_controller() {
    let lab = Lab::enter();
    write_site(&lab);
    let (daemon, _php) = (lab.listen("--no-dns --policy 'googlebot=limit 1/h'"), php(&lab));
    copy_stock_nginx(&lab);
    configure_nginx(&lab, &Lines::default());
    install_nginx_snippet(&lab, "");
    let _nginx = stock_nginx(&lab);
    assert_eq!([(); 2].map(|()| lab.get(CRAWLER, "/post/", GOOGLEBOT, &[]).status), [200, 429]);
    drop(daemon);
    assert_eq!(lab.get(CRAWLER, "/post/", GOOGLEBOT, FORGED).body, "GET /post/ []");
    let log = fs::read_to_string("/var/log/nginx/error.log").unwrap();
    assert_eq!(log.matches("Connection refused").count(), 1, "{log}");
}

#[test]
#[ignore = "needs root"]
fn caddy_keeps_a_php_site_as_it_is_with_its_error_pages() {
    let lab = Lab::enter();
    let _site = start_site(&lab);
    // The password's hash is that of "secret", at bcrypt's lowest cost.
    let start = |errors: &str| {
        let config = format!(
            "{{\nadmin off\n}}
            import parts/bot-filter-top.caddy
            :80 {{
                import parts/bot-filter-site.caddy
                root * {}
                handle {{
                basicauth /private/* {{\nuser $2y$04$WAdLq1255CqUmxeAqn.FiOdX9cYuJxUzDytNuZRiQm3I8SN93EJDG\n}}
                error /denied 403
                error /broken 500
                reverse_proxy /down 127.0.0.1:1
                @application not path /down /docs* /style.css /missing.php /private/*
                php_fastcgi @application 127.0.0.1:9000
                file_server
                }}
                {errors}
            }}",
            lab.path("www").display()
        );
        lab.write("Caddyfile", config);
        serving(lab.spawn(lab.program("caddy").arg("run")), 80)
    };
    for errors in [
        "",
        "handle_errors {\nrewrite * /50x.html\nfile_server\n}",
        "handle_errors {\nrewrite * /index.php\nphp_fastcgi 127.0.0.1:9000\n}",
    ] {
        for part in ["top", "site"] {
            lab.write(&format!("parts/bot-filter-{part}.caddy"), "# none\n");
        }
        let without = (start(errors), visit(&lab)).1;
        lab.cli("snippet caddy --direct --output parts").success();
        let _caddy = start(errors);
        assert_same(&visit(&lab), &without, errors);
        assert_judged_once(&lab, errors);
    }
}

/// Gives this test its own copy of the installed `/etc/apache2`, with one site.
fn copy_stock_apache(lab: &Lab) {
    sh(&format!(
        "cp -a /etc/apache2 {copy}; mount --bind {copy} /etc/apache2
        rm -f /etc/apache2/sites-enabled/*
        for folder in /run /var/log/apache2 /var/lib/apache2; do mount -t tmpfs -o mode=755 none $folder; done
        mkdir /run/apache2 /run/lock
        a2enmod -q rewrite proxy_fcgi proxy_http lua",
        copy = lab.path("apache2").display()
    ));
    let site = format!(
        "ServerName example.com
        <VirtualHost *:80>
            DocumentRoot {www}
            DirectoryIndex index.php index.html
            <Directory {www}>
                AllowOverride All
                Require all granted
            </Directory>
            <FilesMatch \\.php$>
                SetHandler proxy:fcgi://127.0.0.1:9000
            </FilesMatch>
            <Location /private/>
                AuthType Basic
                AuthName site
                AuthUserFile {passwords}
                Require valid-user
            </Location>
            <Location /denied>
                Require all denied
            </Location>
            ProxyPass /down http://127.0.0.1:1/ retry=0
            Redirect 500 /broken
        </VirtualHost>",
        www = lab.path("www").display(),
        passwords = lab.write("passwords", "user:{SHA}5en6G6MezRroT3XKqkdPOmY/BfQ=\n").display()
    );
    lab.write("apache2/sites-enabled/site.conf", site);
}

fn start_apache(lab: &Lab) -> Process {
    // Apache stops by signalling its whole process group.
    let mut command = lab.program("bash");
    command.process_group(0).args(["-c", ". /etc/apache2/envvars; exec apache2 -DFOREGROUND"]);
    serving(lab.spawn(&mut command), 80)
}

#[test]
#[ignore = "needs root"]
fn apache_keeps_a_php_site_as_it_is_with_rewrites_and_error_documents() {
    const FRONT_CONTROLLER: &str = "RewriteEngine On\nRewriteCond %{REQUEST_FILENAME} !-f\n\
                                    RewriteCond %{REQUEST_FILENAME} !-d\nRewriteRule . /index.php [L]\n";
    let lab = Lab::enter();
    let (daemon, _php) = start_site(&lab);
    copy_stock_apache(&lab);
    for errors in [
        "",
        "ErrorDocument 403 /403.html\nErrorDocument 429 /50x.html\nErrorDocument 503 /50x.html",
        "ErrorDocument 403 /index.php\nErrorDocument 404 /index.php\nSatisfy any",
        "ErrorDocument 403 https://example.com/sorry",
    ] {
        lab.write("www/.htaccess", format!("{FRONT_CONTROLLER}{errors}\n"));
        sh("rm -f /etc/apache2/conf-*/bot-filter.*");
        let without = (start_apache(&lab), visit(&lab)).1;
        for options in ["", "--check-all"] {
            let output = "--output /etc/apache2/conf-available";
            lab.cli(&format!("snippet apache --direct {output} {options}")).success();
            sh("a2enconf -q bot-filter");
            let _apache = start_apache(&lab);
            assert_same(&visit(&lab), &without, errors);
            assert_judged_once(&lab, errors);
        }
    }
    let _apache = start_apache(&lab);
    drop(daemon);
    assert_eq!(lab.get(CRAWLER, "/post/", GOOGLEBOT, FORGED).body, "GET /post/ []");
}
