//! The page in Chromium, Firefox, lynx and w3m.

use lab::{Lab, Outcome, browser::Browser, eventually, swarm::during_a_surge};
use serde_json::{Value, json};

use super::{BUDGET, CHALLENGE, count, start_site};
use crate::firefox::Firefox;

const TEXT: &str = "document.body ? document.body.innerText : ''";
const SITES: [&str; 2] = ["http://10.99.0.1", "https://10.99.0.1"];

fn in_chromium(lab: &Lab, flags: &[&str], work: impl FnOnce(&Browser) + Send) {
    let flags = [flags, &["--ignore-certificate-errors", "--disable-popup-blocking"]].concat();
    lab.outside.enter(|| work(&Browser::start(lab, &flags)));
}

fn open(browser: &Browser, url: &str) {
    browser.post("url", &json!({"url": url}));
}

/// A script fails if the page reloads under it, and the next try then sees the new one.
fn wait_for(browser: &Browser, text: &str) {
    eventually(text, || {
        browser.try_to_evaluate(TEXT).as_str().is_some_and(|all| all.contains(text))
    });
}

fn cookies(browser: &Browser) -> Value {
    browser.devtools("Storage.getCookies", &json!({}))["cookies"].take()
}

fn press_the_button(browser: &Browser) {
    browser.point_at("document.querySelector('button')", &["pointerDown", "pointerUp"]);
}

#[test]
#[ignore = "needs root"]
fn chromium_gets_in_over_http_and_tls_with_one_cookie_and_no_workers() {
    let lab = Lab::enter();
    let _site = start_site(&lab, CHALLENGE);
    in_chromium(&lab, &[], |browser| {
        let source = "window.Worker = window.SharedWorker = window.WebAssembly = undefined";
        browser.devtools("Page.addScriptToEvaluateOnNewDocument", &json!({"source": source}));
        for site in SITES {
            browser.devtools("Storage.clearCookies", &json!({}));
            open(browser, &format!("{site}/open"));
            assert_eq!(cookies(browser), json!([]));
            let url = format!("{site}/page?a=b#c");
            open(browser, &url);
            wait_for(browser, "GET /page?a=b");
            assert_eq!(browser.evaluate("location.href"), url);
            let Value::Array(all) = cookies(browser) else { panic!() };
            let facts = all
                .iter()
                .map(|each| ["name", "path", "sameSite", "secure"].map(|key| each[key].clone()));
            assert_eq!(
                json!(facts.collect::<Vec<_>>()),
                json!([["bot-filter-pass", "/", "Lax", site == SITES[1]]])
            );
        }
    });
    assert_eq!([count(&lab, "challenge"), count(&lab, "solved")], [2, 2]);
}

#[test]
#[ignore = "needs root"]
fn firefox_gets_in_over_http_and_tls_during_a_surge() {
    let lab = Lab::enter();
    let _site = start_site(&lab, BUDGET);
    let browse = || {
        let mut firefox = Firefox::start(&lab);
        for site in SITES {
            let url = format!("{site}/page#a");
            firefox.call("WebDriver:Navigate", &json!({"url": url}));
            // One script reads both, since the other site's page has the same text.
            eventually(&format!("Firefox is in at {url}"), || {
                let page = firefox.evaluate(&format!("[location.href, {TEXT}]"));
                page[0] == url && page[1].to_string().contains("GET /page")
            });
            firefox.call("WebDriver:DeleteAllCookies", &json!({}));
        }
    };
    during_a_surge("/page", || lab.outside.enter(browse));
    assert_eq!(count(&lab, "solved"), 2);
}

#[test]
#[ignore = "needs root"]
fn twenty_tabs_that_are_opened_at_once_all_arrive() {
    for rules in [CHALLENGE, BUDGET] {
        let lab = std::thread::spawn(move || {
            let lab = Lab::enter();
            let _site = start_site(&lab, rules);
            let arrivals = || {
                let log = lab.read("access.log");
                log.lines()
                    .filter(|line| line.contains("/page?tab") && line.contains("\" 200 "))
                    .count()
            };
            during_a_surge("/page", || {
                in_chromium(&lab, &[], |browser| {
                    open(browser, "http://10.99.0.1/open");
                    browser.evaluate("[...Array(20).keys()].forEach(tab => open(`/page?tab=${tab}#a`, '', 'noopener'))");
                    eventually("every tab is in", || arrivals() >= 20);
                });
            });
        });
        lab.join().unwrap();
    }
}

#[test]
#[ignore = "needs root"]
fn the_button_serves_with_scripts_off_and_under_a_strict_policy() {
    let lab = Lab::enter();
    let _site = start_site(&lab, BUDGET);
    during_a_surge("/page", || {
        in_chromium(&lab, &[], |browser| {
            for (url, is_off) in
                [("http://10.99.0.1:81/page?a#b", false), ("http://10.99.0.1/page?a#b", true)]
            {
                browser.devtools("Storage.clearCookies", &json!({}));
                browser.devtools("Emulation.setScriptExecutionDisabled", &json!({"value": is_off}));
                open(browser, url);
                wait_for(browser, "Press the button");
                press_the_button(browser);
                wait_for(browser, "GET /page?a");
            }
        });
    });
    assert_eq!(count(&lab, "solved"), 2);
}

#[test]
#[ignore = "needs root"]
fn with_cookies_off_or_a_pass_that_keeps_failing_the_page_says_so_and_stops() {
    let lab = Lab::enter();
    let _site = start_site(&lab, CHALLENGE);
    in_chromium(&lab, &[], |browser| {
        open(browser, "http://10.99.0.1:82/page");
        wait_for(browser, "did not accept");
        assert_eq!(count(&lab, "challenge"), 3);
    });
    let settings = json!({"profile": {"default_content_setting_values": {"cookies": 2}}});
    lab.write("profile/Default/Preferences", settings.to_string());
    in_chromium(
        &lab,
        &[&format!("--user-data-dir={}", lab.path("profile").display())],
        |browser| {
            open(browser, "http://10.99.0.1/page?a#b");
            wait_for(browser, "Cookies are turned off");
            assert_eq!(browser.evaluate("location.href"), "http://10.99.0.1/page?a#b");
            assert_eq!(count(&lab, "challenge"), 4);
        },
    );
}

#[test]
#[ignore = "needs root"]
fn the_page_loads_nothing_and_suits_a_screen_reader_a_phone_and_the_dark() {
    let lab = Lab::enter();
    let _site = start_site(&lab, &format!("contact = '<b>Ada</b>'\n{CHALLENGE}"));
    in_chromium(&lab, &["--accept-lang=und,de"], |browser| {
        // With no timers, the page stays as it is while the script works.
        let source = json!({"source": "window.setTimeout = () => {}"});
        browser.devtools("Page.addScriptToEvaluateOnNewDocument", &source);
        let phone = json!({"width": 320, "height": 640, "deviceScaleFactor": 2, "mobile": true});
        browser.devtools("Emulation.setDeviceMetricsOverride", &phone);
        open(browser, "http://10.99.0.1/page");
        let state = "[document.documentElement.lang, document.documentElement.scrollWidth, \
                     performance.getEntriesByType('resource').length, document.forms[0].hidden]";
        assert_eq!(browser.evaluate(state), json!(["de", 320, 0, true]));
        let tree = browser.devtools("Accessibility.getFullAXTree", &json!({})).to_string();
        for heard in [
            "\"main\"",
            "\"heading\"",
            "\"status\"",
            "\"polite\"",
            "Die Seite lädt von selbst",
            "<b>Ada</b>",
        ] {
            assert!(tree.contains(heard), "{heard} in {tree}");
        }
        let dark = json!({"features": [{"name": "prefers-color-scheme", "value": "dark"}]});
        browser.devtools("Emulation.setEmulatedMedia", &dark);
        assert_eq!(
            browser.evaluate("getComputedStyle(document.body).backgroundColor"),
            "rgb(20, 24, 29)"
        );
    });
    assert_eq!(lab.read("access.log").lines().count(), 1);
}

#[test]
#[ignore = "needs root"]
fn lynx_and_w3m_get_in_by_the_button() {
    let lab = Lab::enter();
    let _site = start_site(&lab, CHALLENGE);
    lab.write("home/.keep", "");
    let tmux = |arguments: &[&str]| {
        let mut command = lab.program("tmux");
        command.env("LANG", "C.UTF-8").args(["-S", "tmux.sock"]).args(arguments);
        lab.outside.enter(|| Outcome::of(&mut command, b"")).success()
    };
    for (name, command, keys) in
        [("lynx", "lynx -accept_all_cookies", &["Enter"][..]), ("w3m", "w3m", &["Tab", "Enter"])]
    {
        // It ends by itself if the test fails.
        let command = format!("timeout --foreground 100 {command} http://10.99.0.1/page");
        tmux(&["new-session", "-d", "-s", name, &command]);
        let screen = || tmux(&["capture-pane", "-p", "-t", name]);
        eventually("the button is shown", || screen().contains("Continue"));
        assert!(!screen().contains("turned off") && !screen().contains("function"), "{}", screen());
        tmux(&[&["send-keys", "-t", name], keys].concat());
        eventually("the page is shown", || screen().contains("GET /page"));
        tmux(&["kill-session", "-t", name]);
    }
    assert_eq!(count(&lab, "solved"), 2);
}
