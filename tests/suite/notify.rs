//! `--notify`, against a local receiver.

use std::net::TcpStream;

use lab::{
    BROWSER, GOOGLEBOT, Lab, eventually,
    http::{check, request},
    sh, swarm,
    webhook::{Receiver, URL},
};

const TURNED_AWAY: &str = "search-crawler-turned-away";

fn turn_google_away() {
    assert_eq!(check("192.0.2.5", GOOGLEBOT, &[]).status, 403);
}

fn warnings(lab: &Lab) -> String {
    lab.json("status")["warnings"].to_string()
}

#[test]
#[ignore = "needs root"]
fn each_kind_of_trouble_is_sent_and_is_in_the_report() {
    let lab = Lab::enter();
    let receiver = Receiver::start(Some(200));
    lab.configure(
        "[[rule]]\nname = 'pages'\npath = '/page'\naction = 'budget 10/2s'\n\
         [[rule]]\nname = 'trap'\npath = '/trap'\naction = 'ban 1h'",
    );
    let _daemon = lab.run(&format!(
        "--iface web0 --listen 127.0.0.1:9811 --no-dns --notify {URL} --fleet-name web1.example \
         --ban-breaker 1 --policy search=refuse --block feed=http://127.0.0.1:1/"
    ));
    turn_google_away();
    let message = receiver.wait_for(TURNED_AWAY);
    assert!(message.contains("`web1[.]example`") && message.contains("`googlebot`"), "{message}");
    let fields = &receiver.messages(TURNED_AWAY)[0];
    assert!(fields["host"] == "web1.example" && fields.as_object().unwrap().len() == 3);

    let mut addresses = (0..).map(swarm::address);
    let mut ask =
        |path| check(&addresses.next().unwrap(), BROWSER, &[&format!("X-Forwarded-Uri: {path}")]);
    eventually("a surge", || {
        (0..20).filter(|_| ask("/page").status == 429).count() > 0
            && !receiver.messages("budget-exceeded").is_empty()
    });
    (0..3).for_each(|_| drop(ask("/trap")));
    sh("ip link del web0");
    for (event, subject) in [
        ("budget-exceeded", "`pages`"),
        ("budget-met", "`pages`"),
        ("breaker-tripped", "`trap`"),
        ("interface-not-filtered", "`web0`"),
        ("list-stale", "`feed`"),
    ] {
        assert!(receiver.wait_for(event).contains(subject), "{event}");
        assert_eq!(receiver.messages(event).len(), 1);
        eventually("the history has it", || {
            lab.json("report")["events"].to_string().contains(event)
        });
    }
}

#[test]
#[ignore = "needs root"]
fn a_site_that_does_not_ask_is_named_in_text_that_mentions_nobody() {
    let lab = Lab::enter();
    let receiver = Receiver::start(Some(204));
    lab.write("access.log", "");
    lab.write("webhook.txt", format!("\u{feff}{URL}\r\n\r\n"));
    let options = "--no-dns --follow access.log --recipe rate-cap --metrics 127.0.0.1:9812";
    let _daemon = lab.listen(&format!("{options} --notify-file webhook.txt"));
    let host = "<!channel> @all `[a](https://evil.example)`";
    let line = serde_json::json!({"ts": sh("date +%s").trim(), "ip": "203.0.113.1", "host": host,
        "uri": "/", "status": 200, "agent": BROWSER});
    lab.write("access.log", format!("{line}\n").repeat(10));

    let text = receiver.wait_for("web-server-not-asking");
    assert!(text.contains("channel") && text.contains("evil[.]example"), "{text}");
    assert!(!text.contains(['<', '@', '(', '/']), "{text}");
    let metrics = request(TcpStream::connect("127.0.0.1:9812").unwrap(), "GET /metrics", &[]).body;
    assert!(metrics.contains("bot_filter_web_server_not_asking 1"), "{metrics}");
}

#[test]
#[ignore = "needs root"]
fn a_restart_does_not_send_a_kind_again_within_its_hour() {
    let lab = Lab::enter();
    let receiver = Receiver::start(Some(200));
    let options = format!("--no-dns --policy search=refuse --notify {URL}");
    let daemon = lab.listen(&options);
    turn_google_away();
    eventually("it is sent", || lab.path("state/notified.json").exists());
    drop(daemon);

    // Messages go in order, so once a later one has come, the first would have too.
    let _daemon = lab.listen(&format!("{options} --ban-impostors --ban-after 1 --ban-breaker 1"));
    turn_google_away();
    (0..3).for_each(|number| drop(check(&swarm::address(number), GOOGLEBOT, &[])));
    assert!(receiver.wait_for("breaker-tripped").contains("impostors"));
    assert_eq!(receiver.messages(TURNED_AWAY).len(), 1);
}

#[test]
#[ignore = "needs root"]
fn a_receiver_that_is_down_or_answers_500_is_tried_again_and_its_url_stays_secret() {
    let lab = Lab::enter();
    let daemon = lab.listen(&format!("--no-dns --policy search=refuse --notify {URL}"));
    turn_google_away();
    eventually("status says so", || warnings(&lab).contains("Connection refused"));
    let mut shown = warnings(&lab) + &lab.cli("notify").stderr;

    let receiver = Receiver::start(Some(500));
    lab.cli("notify").fails_with("it answered 500");
    receiver.wait_for(TURNED_AWAY);
    eventually("status says so", || warnings(&lab).contains("it answered 500"));

    // A test that succeeds also ends the pause before the next try.
    receiver.answer_with(200);
    lab.cli("notify").success();
    eventually("it arrives", || daemon.log().contains("notified"));
    assert!(receiver.messages(TURNED_AWAY).len() == 2 && !warnings(&lab).contains("webhook"));
    shown += &(daemon.log() + &lab.cli("config show").success() + &lab.cli("report").success());
    assert!(!shown.contains("s3cret"), "{shown}");
}

#[test]
#[ignore = "needs root"]
fn a_receiver_that_never_answers_holds_nothing_up() {
    let lab = Lab::enter();
    let receiver = Receiver::start(None);
    let options = format!("--no-dns --policy search=refuse --recipe trap --notify {URL}");
    let daemon = lab.listen(&options);
    turn_google_away();
    receiver.wait_for(TURNED_AWAY);

    check("203.0.113.9", BROWSER, &["X-Forwarded-Uri: /do-not-follow/"]);
    eventually("the ban", || crate::bans::banned(&lab) == ["203.0.113.9/32"]);
    lab.cli("reload").success();
    assert!(lab.json("report")["events"].to_string().contains(TURNED_AWAY));
    assert!(!daemon.log().contains("the webhook failed"), "all that waited for the receiver");
    eventually("it is given up on", || warnings(&lab).contains("did not answer"));
    assert_eq!(receiver.messages(TURNED_AWAY).len(), 1);
}
