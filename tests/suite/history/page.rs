//! The report's page in Chromium.

use lab::{BROWSER, GOOGLEBOT, Lab, browser::Browser, http::check};
use serde_json::json;

use super::{RULES, ask};

const MARKUP: &str = "<img/src=x/onerror=alert(1)><script>document.title=1</script>";

#[test]
#[ignore = "needs root"]
fn its_first_screen_has_the_harm_and_others_text_stays_text() {
    let lab = Lab::enter();
    lab.configure(RULES);
    let _daemon = lab.listen("--no-dns --dry-run --policy search=refuse");
    ask("203.0.113.1", "/");
    check("192.0.2.5", GOOGLEBOT, &[]);
    let headers =
        [format!("X-Forwarded-Uri: /trap/{MARKUP}"), format!("X-Forwarded-Host: {MARKUP}")];
    check("203.0.113.2", &format!("{BROWSER}\u{202e} {MARKUP}"), &[&headers[0], &headers[1]]);
    let text = lab.cli("report --html report.html").success();
    assert!(!text.contains('\u{202e}'));

    let browser = Browser::start(&lab, &[]);
    for (width, height) in [(1200, 800), (375, 667)] {
        let size = json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": width < 500});
        browser.devtools("Emulation.setDeviceMetricsOverride", &size);
        browser
            .post("url", &json!({"url": format!("file://{}", lab.path("report.html").display())}));
        let harm =
            "[...document.querySelectorAll('li')].find(li => li.innerText.includes('googlebot'))";
        assert_eq!(
            browser.evaluate(&format!("{harm}.getBoundingClientRect().bottom < {height}")),
            true
        );
        assert_eq!(
            browser.evaluate(&format!("document.documentElement.scrollWidth <= {width}")),
            true
        );
    }
    assert_eq!(
        browser.evaluate("[document.images.length, document.scripts.length]"),
        json!([0, 1])
    );
    let shown = browser.evaluate("document.getElementById('stopped').textContent");
    assert!(shown.as_str().unwrap().contains(&format!("/trap/{MARKUP}")), "{shown}");
}
