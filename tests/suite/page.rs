//! The report's page in a real Chromium.

use lab::{
    GOOGLEBOT, Lab,
    browser::Browser,
    traffic::{self, Hit},
};
use serde_json::json;

const MARKUP: &str =
    "</td></script><img/src=x/onerror=document.title=1><script>document.title=1</script>";

#[test]
#[ignore = "needs root"]
fn the_page_sorts_shows_values_and_keeps_markup_as_text() {
    let lab = Lab::enter();
    let hostile = [
        Hit::new(0, "203.0.113.9", &format!("/{MARKUP}"), MARKUP),
        Hit { status: 503, ..Hit::new(0, "192.0.2.5", &format!("/{MARKUP}"), GOOGLEBOT) },
    ];
    let hits = traffic::week(3000, 100).chain(hostile.into_iter().cycle().take(400));
    lab.write("log", hits.map(|hit| hit.combined()).collect::<String>());
    lab.write("networks.tsv", traffic::NETWORKS.replace("Web Services", MARKUP));
    lab.cli("scan log --offline --no-dns --networks networks.tsv --html page.html").success();
    let browser = Browser::start(&lab, &[]);
    browser.post("url", &json!({"url": format!("file://{}", lab.path("page.html").display())}));

    let state = "[document.title, document.images.length, document.scripts.length, performance.getEntriesByType('resource').length]";
    assert_eq!(browser.evaluate(state), json!(["Who loads this site", 0, 1, 0]));
    assert!(
        browser.evaluate("document.body.innerText").as_str().unwrap().matches(MARKUP).count() >= 4
    );

    let table = "[...document.querySelectorAll('h3')].find(h => h.innerText == 'Heaviest paths').parentElement";
    for descends in [true, false] {
        browser.point_at(
            &format!("{table}.querySelectorAll('th button')[2]"),
            &["pointerDown", "pointerUp"],
        );
        let column = format!(
            "[...{table}.querySelectorAll('td:nth-child(3)')].map(cell => +cell.dataset.value)"
        );
        let bytes: Vec<u64> = serde_json::from_value(browser.evaluate(&column)).unwrap();
        assert!(bytes.len() == 20 && bytes.is_sorted_by(|a, b| (a > b) == descends), "{bytes:?}");
    }

    let tips = "[...document.querySelectorAll('.tip')].filter(tip => tip.offsetParent).map(tip => tip.innerText).join()";
    assert_eq!(browser.evaluate(tips), "");
    browser.point_at("document.querySelector('.bar')", &[]);
    assert!(
        browser.evaluate(tips).as_str().unwrap().starts_with("2026-12-01 00:00: 508 requests"),
        "{}",
        browser.evaluate(tips)
    );

    let background = "getComputedStyle(document.body).backgroundColor";
    assert_eq!(browser.evaluate(background), "rgb(255, 255, 255)");
    browser.devtools(
        "Emulation.setEmulatedMedia",
        &json!({"features": [{"name": "prefers-color-scheme", "value": "dark"}]}),
    );
    assert_eq!(browser.evaluate(background), "rgb(20, 24, 29)");
    let phone = json!({"width": 360, "height": 740, "deviceScaleFactor": 2, "mobile": true});
    browser.devtools("Emulation.setDeviceMetricsOverride", &phone);
    assert_eq!(browser.evaluate("document.documentElement.scrollWidth"), 360);
}
