//! Clients that are no browsers, and caches, are never misled by the page.

use lab::{
    BROWSER, Lab, Outcome,
    application::Application,
    forge,
    http::request,
    proxy::Proxy,
    sh,
    swarm::{HTML, during_a_surge, solve},
};

use super::{CHALLENGE, PERSON, start_site};

fn outside(lab: &Lab, program: &str, arguments: &[&str]) -> Outcome {
    let mut command = lab.program(program);
    command.env("LANG", "C.UTF-8").args(arguments);
    lab.outside.enter(|| Outcome::of(&mut command, b""))
}

/// How many articles Newsboat gets from these feeds, when it says that it is a browser.
fn articles(lab: &Lab, feeds: &[&str]) -> String {
    let urls = feeds.iter().map(|feed| format!("http://10.99.0.1{feed}\n"));
    lab.write("home/.newsboat/urls", urls.collect::<Vec<_>>().concat());
    lab.write("home/.newsboat/config", format!("user-agent \"{BROWSER}\"\n"));
    outside(lab, "newsboat", &["--execute", "reload", "print-unread"]).success().trim().into()
}

#[test]
#[ignore = "needs root"]
fn git_curl_and_a_feed_reader_work_on_cgit_during_a_surge() {
    let lab = Lab::enter();
    lab.send_from(PERSON);
    let source = lab.write("source/a.c", "int a;\n").parent().unwrap().display().to_string();
    sh(&format!(
        "cd {source}; git init -q; git add .; git -c user.name=a -c user.email=a@example.com commit -qm first"
    ));
    let (_daemon, _cgit) =
        (lab.listen("--no-dns --recipe git-forge"), forge::cgit(&lab, &source, ""));
    let site =
        format!("@http@ server {{ listen 80; {} }}", forge::LOCATIONS.replace("@limit@", ""));
    let _nginx = Proxy::Nginx.start_site(&lab, Some("--direct"), &site);
    during_a_surge("/git/app/commit/", || {
        assert_eq!(lab.get(PERSON, "/git/app/commit/", BROWSER, &[HTML]).status, 429);
        outside(&lab, "git", &["clone", "--quiet", "http://10.99.0.1/git/app", "clone"]).success();
        assert_eq!(lab.read("clone/a.c"), "int a;\n");
        assert_eq!(articles(&lab, &["/git/app/atom/"]), "1 unread articles");
        let file = ["--fail", "--retry", "20", "http://10.99.0.1/git/app/plain/a.c"];
        assert_eq!(outside(&lab, "curl", &file).success(), "int a;\n");
    });
}

#[test]
#[ignore = "needs root"]
fn under_each_recipe_feeds_and_forms_get_through_a_surge() {
    const FEED: &str = "<rss version='2.0'><channel><title>a</title><item><guid>$request_id</guid>\
                        <title>b</title></item></channel></rss>";
    let lab = Lab::enter();
    lab.send_from(PERSON);
    let _daemon = lab.listen("--no-dns --recipe git-forge,mediawiki,search");
    let site = format!(
        "@http@ server {{ listen 80; location / {{
            if ($request_method = GET) {{ return 200 \"{FEED}\"; }} proxy_pass http://127.0.0.1:8080; }} }}"
    );
    let _servers = (Application::start(), Proxy::Nginx.start_site(&lab, Some("--direct"), &site));
    let cases = [
        ("/a/b/commits/branch/main", "/a/b/-/commits/main?format=atom", "/a/b/compare/main...c"),
        (
            "/index.php?title=A&action=history",
            "/index.php?title=A&feed=atom&action=history",
            "/index.php?title=Special:Upload",
        ),
        ("/?s=a", "/?s=a&feed=rss2", "/search"),
    ];
    for (index, (page, feed, form)) in cases.into_iter().enumerate() {
        during_a_surge(page, || {
            assert_eq!(lab.get(PERSON, page, BROWSER, &[HTML]).status, 429);
            let earlier: Vec<&str> = cases[..=index].iter().map(|case| case.1).collect();
            let expected = (1..=index + 1).sum::<usize>();
            assert_eq!(articles(&lab, &earlier), format!("{expected} unread articles"), "{feed}");
            let url = format!("http://10.99.0.1{form}");
            for cookie in ["a=b", "bot-filter-pass=ended.1"].repeat(20) {
                let post = ["-A", BROWSER, "-b", cookie, "--data", "essay=whole", &url];
                assert!(outside(&lab, "curl", &post).success().ends_with("essay=whole"), "{form}");
            }
        });
    }
}

#[test]
#[ignore = "needs root"]
fn a_download_fails_plainly_and_a_cache_keeps_nothing_of_the_page() {
    let lab = Lab::enter();
    let _site = start_site(&lab, CHALLENGE);
    let url = "http://10.99.0.1/page";
    for (program, arguments) in
        [("curl", ["--fail", "-O", url]), ("git", ["clone", "--quiet", url])]
    {
        let outcome = outside(&lab, program, &arguments);
        assert!(outcome.code != 0 && outcome.stderr.contains("429"), "{outcome:?}");
        assert!(!lab.path("page").exists());
    }

    let agent = format!("User-Agent: {BROWSER}");
    let through_the_cache =
        |more| request(lab.connect(PERSON, 83), "GET /page", &[&agent, HTML, more]);
    let pages = [(); 2].map(|()| through_the_cache("A: b"));
    assert_ne!(pages[0].header("x-bot-challenge"), pages[1].header("x-bot-challenge"));
    assert_eq!(sh(&format!("find {} -type f", lab.path("cache").display())), "");
    let pass = solve(&pages[0]);
    let served = [(); 2].map(|()| through_the_cache(&pass));
    assert_eq!((served[0].status, served[1].header("x-cache")), (200, Some("HIT")));
}
