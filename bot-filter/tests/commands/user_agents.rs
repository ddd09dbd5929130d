//! The claims in every real User-Agent of the corpus.

mod corpus {
    use std::collections::BTreeSet;

    use lab::Sandbox;
    use serde_json::{Value, json};

    fn read(name: &str) -> String {
        std::fs::read_to_string(lab::corpus("user-agents").join(name)).unwrap()
    }

    fn claimed<'a>(
        sandbox: &Sandbox,
        agents: impl IntoIterator<Item = &'a str>,
    ) -> Vec<(String, u64)> {
        let lines = agents
            .into_iter()
            .map(|agent| json!({"ip": "203.0.113.9", "user_agent": agent}).to_string());
        sandbox.write("log", lines.collect::<Vec<_>>().join("\n"));
        let row = |row: &Value| {
            (
                row["crawler"].as_str().unwrap().into(),
                row["impostor"].as_u64().unwrap() + row["unknown"].as_u64().unwrap(),
            )
        };
        sandbox.json("scan log --offline --no-dns")["crawlers"]
            .as_array()
            .unwrap()
            .iter()
            .map(row)
            .collect()
    }

    #[test]
    #[ignore = "needs the corpus"]
    fn no_browser_or_app_claims_a_crawler() {
        let (browsers, top) = (read("isbot-browsers.yml"), read("top-user-agents.json"));
        let top: Vec<String> = serde_json::from_str(&top).unwrap();
        let agents = browsers
            .lines()
            .filter_map(|line| line.strip_prefix("  - "))
            .chain(top.iter().map(String::as_str));
        assert_eq!(
            claimed(&Sandbox::default(), agents),
            [("amzn-user".into(), 1), ("slurp".into(), 1)]
        );
    }

    #[test]
    #[ignore = "needs the corpus"]
    fn no_common_browser_matches_the_snippets_pattern() {
        let snippet =
            Sandbox::default().cli("snippet nginx --direct --listen 127.0.0.1:1").success();
        let pattern = snippet.split_once("\"~*").unwrap().1.split('"').next().unwrap();
        let browsers = read("top-user-agents.json").to_lowercase();
        assert_eq!(pattern.split('|').find(|word| browsers.contains(word)), None);
    }

    /// Expects the longest token in the text, with a model-labelled list of the texts where that is wrong.
    #[test]
    #[ignore = "needs the corpus"]
    fn each_real_crawler_is_recognised_and_no_other_bot_is() {
        const NO_CLAIM: [&str; 11] = [
            "like Googlebot",
            "with Googlebot",
            "Fake-Googlebot",
            "Googlebot-IA",
            "like FeedFetcher",
            "Following Media",
            "Facebot Twitterbot",
            "claude-code",
            "Googlebot-News",
            "Google-Extended",
            "Applebot-Extended",
        ];
        let sandbox = Sandbox::default();
        let catalog = sandbox.json("crawlers");
        let ids: Vec<&str> = catalog["crawlers"]
            .as_array()
            .unwrap()
            .iter()
            .map(|crawler| crawler["id"].as_str().unwrap())
            .collect();
        let files = ["crawler-user-agents.json", "well-known-bots.json"]
            .map(|name| serde_json::from_str::<Vec<Value>>(&read(name)).unwrap());
        let samples = files.iter().flatten().filter_map(|bot| {
            bot["instances"].as_array().or(bot["instances"]["accepted"].as_array())
        });
        let mut expected = std::collections::BTreeMap::<&str, BTreeSet<&str>>::new();
        for agent in samples.flatten().filter_map(Value::as_str) {
            let longest = ids
                .iter()
                .filter(|id| agent.to_lowercase().contains(**id))
                .max_by_key(|id| id.len())
                .copied();
            let id = match NO_CLAIM.iter().find(|text| agent.contains(*text)) {
                Some(_) => "",
                None if agent.contains("Mobile-Apps") => "adsbot-google",
                None => longest.unwrap_or_default(),
            };
            expected.entry(id).or_default().insert(agent);
        }
        assert!(expected.len() > 50);
        for (id, agents) in expected {
            let all =
                Vec::from_iter((!id.is_empty()).then(|| (id.to_owned(), agents.len() as u64)));
            assert_eq!(
                claimed(&sandbox, agents.iter().copied()),
                all,
                "{:#?}",
                agents.iter().take(20).collect::<Vec<_>>()
            );
        }
    }
}
