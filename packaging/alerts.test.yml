rule_files: [alerts.yml]
evaluation_interval: 5m
tests:
  - interval: 5m
    input_series:
      - { series: 'bot_filter_attached{interface="eth0"}', values: "1x11 0x300" }
      - { series: 'bot_filter_list_fresh{list="google-common"}', values: "1x11 0x300" }
      - { series: 'bot_filter_list_fresh{list="qwant",standing="verified"}', values: "0x300" }
      - { series: bot_filter_breaker_tripped, values: "0x11 1x300" }
      - { series: bot_filter_bans, values: "80x11 95x300" }
      - { series: bot_filter_bans_capacity, values: "100x300" }
      - { series: 'bot_filter_packets_total{instance="a",source="google-common"}', values: "0+9x11 99x300" }
      - { series: 'bot_filter_packets_total{instance="b",source="google-common"}', values: "0+9x300" }
      - { series: 'bot_filter_requests_total{instance="c",crawler="googlebot",verdict="verified"}', values: "0+9x11 99x300" }
      - { series: 'bot_filter_search_refusals_total{instance="d",crawler="googlebot",action="limit"}', values: "0x11 1+1x300" }
      - { series: 'bot_filter_search_refusals_total{instance="e",crawler="bingbot",action="refuse"}', values: "0x11 4x300" }
      - { series: 'bot_filter_rule_breaker_tripped{instance="f",rule="trap"}', values: "0x11 1x300" }
      - { series: bot_filter_web_server_not_asking, values: "0x11 1x300" }
      - { series: 'bot_filter_rule_over_budget{instance="g",rule="pages"}', values: "0x11 1x300" }
      - { series: 'bot_filter_rule_over_budget{instance="h",rule="pages"}', values: "0x11 1x20 0x300" }
      - { series: 'bot_filter_rule_actions_total{instance="g",rule="pages",action="challenge"}', values: "0x11 0+50x300" }
      - { series: 'bot_filter_rule_actions_total{instance="g",rule="pages",action="solved"}', values: "0x300" }
      - { series: 'bot_filter_rule_actions_total{instance="h",rule="pages",action="challenge"}', values: "0x11 0+50x300" }
      - { series: 'bot_filter_rule_actions_total{instance="h",rule="pages",action="solved"}', values: "0x11 0+1x300" }
      - { series: 'bot_filter_rule_actions_total{instance="h",rule="pages",action="wait"}', values: "0x11 0+50x300" }
    promql_expr_test:
      - { expr: ALERTS, eval_time: 50m, exp_samples: [] }
      - expr: count by (alertname, instance, list) (ALERTS{alertstate="firing"})
        eval_time: 14h
        exp_samples:
          - { labels: '{alertname="BotFilterNotAttached"}', value: 1 }
          - { labels: '{alertname="BotFilterListStale",list="google-common"}', value: 1 }
          - { labels: '{alertname="BotFilterBreakerTripped"}', value: 1 }
          - { labels: '{alertname="BotFilterBanMapNearlyFull"}', value: 1 }
          - { labels: '{alertname="BotFilterGooglebotQuiet",instance="a"}', value: 1 }
          - { labels: '{alertname="BotFilterGooglebotQuiet",instance="c"}', value: 1 }
          - { labels: '{alertname="BotFilterSearchCrawlerTurnedAway",instance="d"}', value: 1 }
          - { labels: '{alertname="BotFilterBreakerTripped",instance="f"}', value: 1 }
          - { labels: '{alertname="BotFilterWebServerNotAsking"}', value: 1 }
          - { labels: '{alertname="BotFilterOverBudget",instance="g"}', value: 1 }
          - { labels: '{alertname="BotFilterChallengesUnsolved",instance="g"}', value: 1 }
          - { labels: '{alertname="BotFilterPassesWaiting",instance="h"}', value: 1 }
