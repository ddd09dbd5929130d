//! The report's page in a real Chromium.

use lab::{
    BROWSER, GOOGLEBOT, Lab,
    browser::{Browser, END, ENTER, HOME, LEFT, RIGHT, TAB},
    traffic::{self, Hit},
};
use serde_json::{Value, json};

const MARKUP: &str =
    "</td></script><img/src=x/onerror=document.title=1><script>document.title=1</script>";
const DESKTOP: [u32; 2] = [1200, 800];
const PHONE: [u32; 2] = [360, 740];
const TIMELINE: &str = "document.querySelector('#traffic .plot')";

/// A week in which Googlebot gets errors on one day, with one large download and some markup.
fn site() -> Lab {
    let lab = Lab::enter();
    let hostile = [
        Hit::new(0, "203.0.113.9", &format!("/{MARKUP}"), MARKUP),
        Hit { status: 429, ..Hit::new(0, "192.0.2.5", &format!("/{MARKUP}"), GOOGLEBOT) },
    ];
    let error = Hit { status: 503, ..Hit::new(2 * 86_400, "192.0.2.5", "/search", GOOGLEBOT) };
    let film = Hit {
        bytes: 1 << 30,
        ..Hit::new(86_400, "2001:db8:aaaa:bbbb:cccc:dddd:eeee:1", "/film", BROWSER)
    };
    let hits = traffic::week(3000, 100).chain(hostile.into_iter().cycle().take(400));
    let hits = hits.chain(std::iter::repeat_n(error, 250)).chain([film]);
    lab.write("log", hits.map(|hit| hit.combined()).collect::<String>());
    lab.write("networks.tsv", traffic::NETWORKS.replace("Web Services", MARKUP));
    lab
}

fn open(lab: &Lab, browser: &Browser, options: &str, [width, height]: [u32; 2]) {
    lab.cli(&format!(
        "scan log --offline --no-dns --networks networks.tsv --html page.html {options}"
    ))
    .success();
    let screen =
        json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": width < 600});
    browser.post("url", &json!({"url": "about:blank"}));
    browser.devtools("Emulation.setDeviceMetricsOverride", &screen);
    browser.post("url", &json!({"url": format!("file://{}", lab.path("page.html").display())}));
}

fn with_text(selector: &str, text: &str) -> String {
    format!(
        "[...document.querySelectorAll('{selector}')].find(each => each.textContent.includes('{text}'))"
    )
}

/// Whether all of the element is in the window, and nothing lies over it.
fn is_in_sight(browser: &Browser, element: &str) -> bool {
    browser.evaluate(&format!(
        "(element => {{
            const box = element.getBoundingClientRect();
            return box.top >= 0 && box.bottom <= innerHeight && box.right <= innerWidth
                && element.contains(document.elementFromPoint(box.left + 2, box.top + 2));
        }})({element})"
    )) == true
}

fn readout(browser: &Browser) -> Value {
    browser.evaluate("document.querySelector('#traffic .readout strong').innerText")
}

#[test]
#[ignore = "needs root"]
fn the_page_sorts_and_keeps_markup_as_text() {
    let lab = site();
    let browser = Browser::start(&lab, &[]);
    open(&lab, &browser, "", DESKTOP);
    let state = "[document.title, document.images.length, document.scripts.length, performance.getEntriesByType('resource').length]";
    assert_eq!(browser.evaluate(state), json!(["Who loads this site", 0, 1, 0]));
    assert!(
        browser.evaluate("document.body.innerText").as_str().unwrap().matches(MARKUP).count() >= 4
    );

    let section = format!("{}.parentElement", with_text("h3", "Heaviest paths"));
    let shown = || -> Vec<u64> {
        let cells = format!(
            "[...{section}.querySelectorAll('td:nth-child(3)')].filter(cell => cell.offsetParent)"
        );
        serde_json::from_value(
            browser.evaluate(&format!("{cells}.map(cell => +cell.dataset.value)")),
        )
        .unwrap()
    };
    let bytes_heading = format!("{section}.querySelectorAll('th button')[2]");
    browser.click(&bytes_heading);
    assert_eq!((shown().len(), shown()[0]), (5, 1 << 30), "it has one request");
    browser.click(&format!("{section}.querySelector('.caption button')"));
    assert!(shown().len() > 20 && shown().iter().rev().is_sorted(), "{:?}", shown());
    browser.click(&bytes_heading);
    assert!(shown().is_sorted(), "{:?}", shown());

    let background = "getComputedStyle(document.body).backgroundColor";
    assert_eq!(browser.evaluate(background), "rgb(255, 255, 255)");
    browser.devtools(
        "Emulation.setEmulatedMedia",
        &json!({"features": [{"name": "prefers-color-scheme", "value": "dark"}]}),
    );
    assert_eq!(browser.evaluate(background), "rgb(20, 24, 29)");
}

#[test]
#[ignore = "needs root"]
fn the_first_screen_says_who_and_what_next_and_one_click_shows_googles_errors() {
    let lab = site();
    let browser = Browser::start(&lab, &[]);
    for screen in [DESKTOP, PHONE] {
        open(&lab, &browser, "", screen);
        let link = with_text("a", "on which days and paths googlebot got errors");
        for element in [
            &with_text(".lead", "by requests is the real googlebot"),
            &with_text(".lead", "by bytes it is 2001:db8:aaaa"),
            &with_text("pre", "--block 2001:db8:aaaa"),
            &link,
        ] {
            assert!(is_in_sight(&browser, element), "{screen:?}: {element}");
        }
        // The link has to open what the reader has closed.
        browser.click(&with_text("#errors summary", "googlebot"));
        browser.click(&link);
        for text in ["2026-12-03", "/search"] {
            let cell = with_text("#errors td", text);
            assert!(is_in_sight(&browser, &cell), "{screen:?}: {cell}");
        }
    }
}

#[test]
#[ignore = "needs root"]
fn a_chart_gives_the_values_of_the_bar_that_the_mouse_a_key_or_a_finger_chose_last() {
    let lab = site();
    let browser = Browser::start(&lab, &[]);
    open(&lab, &browser, "", DESKTOP);
    let first = "2026-12-01 00:00 to 06:00: 508 requests";
    let second = "2026-12-01 06:00 to 12:00: 107 requests";
    assert_eq!(readout(&browser), "In all: 3,651 requests");
    browser.click(&format!("{TIMELINE}.children[0]"));
    assert_eq!(readout(&browser), first);
    browser.point_at(&format!("{TIMELINE}.children[1]"), &[]);
    assert_eq!(readout(&browser), second);

    open(&lab, &browser, "", DESKTOP);
    browser.point_at("document.querySelector('h1')", &[]);
    browser.press(&[TAB, TAB, ENTER, TAB]);
    assert_eq!(browser.evaluate(&format!("document.activeElement == {TIMELINE}")), true);
    for (keys, expected) in [
        (&[LEFT][..], first),
        (&[RIGHT], second),
        (&[END, RIGHT], "2026-12-07 18:00 to 00:00: 107 requests"),
        (&[HOME], first),
    ] {
        browser.press(keys);
        assert_eq!(readout(&browser), expected);
    }
    let spoken = browser.evaluate(&format!("{TIMELINE}.ariaValueText"));
    assert!(
        spoken.as_str().unwrap().starts_with(&format!("{first}, Verified crawlers: ")),
        "{spoken}"
    );
    browser.press(&[TAB]);
    assert_eq!(readout(&browser), "In all: 3,651 requests");

    open(&lab, &browser, "", PHONE);
    browser.tap(&format!("{TIMELINE}.children[1]"));
    assert_eq!(readout(&browser), second);
}

#[test]
#[ignore = "needs root"]
fn nothing_is_cut_off_and_each_label_is_below_its_bar() {
    let lab = site();
    let browser = Browser::start(&lab, &[]);
    let cut_off = "[...document.querySelectorAll('body, .table, td, pre, .label')].filter(each =>
        each.scrollWidth > each.clientWidth + 1 || each.getBoundingClientRect().right > innerWidth
    ).map(each => each.innerText)";
    let misplaced = "[...document.querySelectorAll('.plot')].flatMap(plot => {
        const labels = [...plot.querySelectorAll('.label')].filter(label => label.offsetParent);
        const box = element => element.getBoundingClientRect();
        const middle = element => box(element).left + box(element).width / 2;
        return labels.filter((label, nth) => Math.abs(middle(label) - middle(label.parentElement)) > 1
            || nth > 0 && box(labels[nth - 1]).right > box(label).left
            || !label.parentElement.dataset.summary.includes(label.innerText.match(/(\\d+) Dec/)[1].padStart(2, '0'))
        ).map(label => label.innerText);
    })";
    for (options, screen) in
        [("", PHONE), ("--recipe rate-cap", PHONE), ("", [768, 1024]), ("", DESKTOP)]
    {
        open(&lab, &browser, options, screen);
        let height = browser.evaluate("document.body.scrollHeight").as_u64().unwrap();
        assert!(!options.is_empty() || height < 6000, "{height}");
        browser.evaluate(
            "document.querySelectorAll('.caption button').forEach(button => button.click())",
        );
        browser.evaluate("document.querySelectorAll('details').forEach(fold => fold.open = true)");
        assert_eq!(
            browser.evaluate("document.documentElement.scrollWidth <= innerWidth && innerWidth"),
            screen[0]
        );
        assert_eq!(browser.evaluate(cut_off), json!([]), "{options} {screen:?}");
        assert_eq!(browser.evaluate(misplaced), json!([]), "{options} {screen:?}");
        let dead = "[...document.links].map(link => link.hash).filter(hash => !document.querySelector(hash))";
        assert_eq!(browser.evaluate(dead), json!([]));
    }
}
