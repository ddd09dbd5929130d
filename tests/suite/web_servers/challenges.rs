//! A challenge, its button and a budget work alike through every web server.

use lab::{
    BROWSER, GOOGLEBOT, Lab, eventually,
    http::{Response, request},
    proxy::Proxy,
    swarm::{self, HTML, button, cookie_from, solve},
};

use super::{CRAWLER, STRANGER, TRANSPORTS, curl, for_each_server, start_all};

for_each_server!(
    the_page_leads_to_a_pass_by_its_script_or_its_button,
    only_a_browsers_document_gets_html_and_no_header_claims_another_request,
    a_budget_holds_a_swarm_and_pass_holders_take_turns,
);

const CHALLENGE: &str = "[[rule]]\nname = 'all'\nexcept = '/open'\naction = 'challenge'";

fn the_page_leads_to_a_pass_by_its_script_or_its_button(proxy: Proxy) {
    let lab = Lab::enter();
    lab.configure(&format!("contact = 'help@example.com'\n{CHALLENGE}"));
    let _all = start_all(&lab, proxy, "");
    for transport in TRANSPORTS {
        let ask = |target: &str, more: &[&str]| {
            let options =
                [&["-A", BROWSER, "-H", HTML, "-H", "Accept-Language: ru"], more].concat();
            Response::parse(&curl(&lab, transport, STRANGER, target, &options))
        };
        let page = ask("/page?a=%2F&b", &[]);
        let headers =
            ["retry-after", "cache-control", "x-robots-tag", "content-language", "set-cookie"];
        let expected = [Some("1"), Some("no-store"), Some("noindex"), Some("ru"), None];
        assert_eq!((page.status, headers.map(|name| page.header(name))), (429, expected));
        assert!(page.body.contains("Продолжить") && page.body.contains("mailto:help@example.com"));
        assert!(page.body.ends_with("</html>\n") && page.header("x-bot-reason").is_some());

        let solved = solve(&page);
        assert_eq!(ask("/page", &["-H", &solved]).status, 200);
        assert_eq!(lab.get("2001:db8:77::1", "/page", BROWSER, &[&solved]).status, 200);

        let pressed = ask(&button(&page), &["--data", ""]);
        assert_eq!((pressed.status, pressed.header("location")), (303, Some("/page?a=%2F&b")));
        let is_secure = pressed.header("set-cookie").unwrap().ends_with("; Secure");
        assert_eq!(is_secure, transport.0 == "https");
        assert_eq!(ask("/page", &["-H", &cookie_from(&pressed)]).status, 200);
        for no_new_pass in [&["--data", "", "-H", &solved][..], &[]] {
            assert_eq!(ask(&button(&page), no_new_pass).header("set-cookie"), None);
        }
    }
    // The address changes between the page and its button, and the way back is a hostile one.
    for (target, back) in
        [("//other.example/", "/other.example/"), ("/\"><script>", "/%22%3E%3Cscript%3E")]
    {
        let page = lab.get("2001:db8:77::1", target, BROWSER, &[HTML]);
        let headers = [&format!("User-Agent: {BROWSER}"), "Content-Length: 0"];
        let pressed =
            request(lab.connect(STRANGER, 80), &format!("POST {}", button(&page)), &headers);
        assert_eq!(
            (pressed.header("location"), page.body.matches("<script>").count()),
            (Some(back), 1)
        );
        assert_eq!(lab.get(STRANGER, "/page", BROWSER, &[&cookie_from(&pressed)]).status, 200);
    }
}

fn only_a_browsers_document_gets_html_and_no_header_claims_another_request(proxy: Proxy) {
    let lab = Lab::enter();
    lab.configure(CHALLENGE);
    let _all = start_all(&lab, proxy, "");
    for (agent, headers) in [
        ("curl/8", &["Accept: */*"][..]),
        (BROWSER, &["Accept: text/css,*/*;q=0.1"]),
        (BROWSER, &[HTML, "Sec-Fetch-Dest: script"]),
        ("Mozilla/5.0 (compatible; Discordbot/2.0; +https://discordapp.com)", &[HTML]),
    ] {
        let answer = lab.get(STRANGER, "/page", agent, headers);
        let is_plain = answer.header("content-type").unwrap().starts_with("text/plain");
        assert!(answer.status == 429 && is_plain && answer.body.lines().count() == 1, "{answer:?}");
    }
    for claim in
        ["X-Forwarded-Uri: /open", "X-Forwarded-Uri: /robots.txt", "X-Forwarded-Method: POST"]
    {
        assert_eq!(lab.get(STRANGER, "/page", BROWSER, &[HTML, claim]).status, 429, "{claim}");
    }
    assert_eq!(lab.get(CRAWLER, "/page", GOOGLEBOT, &[HTML]).status, 200);
    assert_eq!(lab.get(STRANGER, "/open", BROWSER, &[HTML]).status, 200);
    let form =
        ["-A", BROWSER, "-H", HTML, "-b", "bot-filter-pass=ended.1", "--data", "essay=whole"];
    assert!(curl(&lab, TRANSPORTS[0], STRANGER, "/page", &form).ends_with("essay=whole"));
}

fn a_budget_holds_a_swarm_and_pass_holders_take_turns(proxy: Proxy) {
    let lab = Lab::enter();
    // It refills by one request in 15 s, so the swarm gets the burst and hardly more.
    lab.configure("[[rule]]\nname = 'pages'\npath = '/page'\naction = 'budget 40/10m'");
    let _all = start_all(&lab, proxy, "");
    let get = |number, more: &[&str]| {
        lab.get(&swarm::address(number), "/page", BROWSER, &[&[HTML], more].concat())
    };
    let answers: Vec<Response> = (0..60).map(|number| get(number, &[])).collect();
    let served = answers.iter().take_while(|answer| answer.status == 200).count();
    assert!((20..24).contains(&served), "{served}");
    assert!(answers[..served].iter().all(|answer| answer.header("set-cookie").is_none()));
    assert!(answers[served..].iter().all(|answer| answer.header("x-bot-challenge").is_some()));
    assert_eq!(lab.get(CRAWLER, "/page", GOOGLEBOT, &[HTML]).status, 200);

    let pass = solve(&answers[59]);
    let wait = get(60, &[&pass]);
    assert!(wait.status == 429 && wait.body.contains("in the queue"), "{wait:?}");
    assert!(wait.header("retry-after").is_some() && wait.header("x-bot-challenge").is_none());
    eventually("the pass has its turn", || get(60, &[&pass]).status == 200);
}
