//! The recipes spare a real Chromium on a gallery and on cgit, at `/check` and from the log.

use std::fmt::Write;

use lab::{BROWSER, Lab, Process, browser::Browser, eventually, proxy::Proxy, sh};
use serde_json::json;

use crate::{bans::banned, follow::followed};

const SITE: &str = "http://10.99.0.1";
const PERSON: &str = "203.0.113.20";
const THUMBNAILS: usize = 150;
/// The thumbnails' paths have no extension, so only the browser's headers show what they are.
const APACHE: &str = r#"LoadModule alias_module /usr/lib/apache2/modules/mod_alias.so
LoadModule env_module /usr/lib/apache2/modules/mod_env.so
LoadModule cgi_module /usr/lib/apache2/modules/mod_cgi.so
CustomLog access.log "%v:%p %h %l %u %t \"%r\" %>s %O \"%{Referer}i\" \"%{User-Agent}i\""
AliasMatch ^/thumbnail/ /usr/share/cgit/cgit.png
Alias /cgit.css /usr/share/cgit/cgit.css
ScriptAlias /git/ /usr/lib/cgit/cgit.cgi/
SetEnv CGIT_CONFIG @folder@/cgitrc
<Location /album>
ForceType text/html
</Location>
@conf@"#;

fn serve_a_gallery_and_a_forge(lab: &Lab, snippet: Option<&str>) -> Process {
    for album in 0..8 {
        let mut page = String::new();
        for image in 0..THUMBNAILS {
            write!(page, "<img src='/thumbnail/{album}-{image}'>").unwrap();
        }
        lab.write(&format!("album/{album}"), page);
    }
    let folder = lab.path("").display().to_string();
    lab.write("cgitrc", format!("virtual-root=/git/\nrepo.url=app\nrepo.path={folder}/app/.git\n"));
    lab.write("app/.env", "COLOUR=blue\n");
    sh(&format!(
        "cd {folder}/app; git init -q; git add .env; git -c user.name=a -c user.email=a@example.com commit -qm first
        chown -R www-data .; chmod -R a+rX .."
    ));
    Proxy::Apache.start_site(lab, snippet, APACHE)
}

fn browse(lab: &Lab, flags: &[&str]) {
    let browser = Browser::start(lab, flags);
    let open = |path: &str| browser.post("url", &json!({"url": format!("{SITE}{path}")}));
    for album in 0..8 {
        open(&format!("/album/{album}"));
        let shown = "[...document.images].filter(image => image.naturalWidth > 0).length";
        assert_eq!(browser.evaluate(shown), THUMBNAILS, "album {album}");
    }
    for link in ["a[href$=\"tree/.env\"]", "a[href$=\"plain/.env\"]"] {
        open("/git/app/tree/");
        browser
            .point_at(&format!("document.querySelector('{link}')"), &["pointerDown", "pointerUp"]);
        eventually("the file is shown", || {
            browser
                .evaluate("document.documentElement.innerText")
                .to_string()
                .contains("COLOUR=blue")
        });
    }
}

fn spares_a_person(options: &str, snippet: Option<&str>, flags: &[&str]) {
    let lab = Lab::enter();
    let _daemon = lab.run(&format!(
        "--offline --no-dns --iface web0 --metrics 127.0.0.1:9812 --follow access.log \
         --recipe probes,rate-cap {options}"
    ));
    let _server = serve_a_gallery_and_a_forge(&lab, snippet);
    lab.send_from(PERSON);
    lab.outside.enter(|| browse(&lab, flags));
    lab.get("203.0.113.9", "/.env", BROWSER, &[]);
    eventually("every line is read", || {
        followed(&lab) == lab.read("access.log").lines().count() as u64
    });
    eventually("only the scanner is banned", || banned(&lab) == ["203.0.113.9/32"]);
    assert!(lab.read("access.log").matches(PERSON).count() > 8 * THUMBNAILS);
    assert_eq!(lab.json("status")["warnings"], json!([]));
}

#[test]
#[ignore = "needs root"]
fn chromium_is_spared_at_check_over_plain_http() {
    spares_a_person("--listen 127.0.0.1:9811", Some("--direct"), &[]);
}

#[test]
#[ignore = "needs root"]
fn chromium_is_spared_at_check_with_the_headers_that_it_sends_over_tls() {
    let flag = format!("--unsafely-treat-insecure-origin-as-secure={SITE}");
    spares_a_person("--listen 127.0.0.1:9811", Some("--direct"), &[&flag]);
}

#[test]
#[ignore = "needs root"]
fn chromium_is_spared_in_the_log() {
    spares_a_person("", None, &[]);
}
