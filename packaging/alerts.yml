groups:
  - name: bot-filter
    rules:
      - alert: BotFilterNotAttached
        expr: bot_filter_attached == 0 or up{job="bot-filter"} == 0
        for: 2m
        annotations:
          summary: The filter is off an interface, or the daemon is down. Run bot-filter doctor.

      - alert: BotFilterListStale
        # Other crawlers' lists count only once they have worked.
        expr: >
          bot_filter_list_fresh{list="google-common"} == 0
          or bot_filter_list_fresh{standing=~"allowed|blocked"} == 0
          or (bot_filter_list_fresh == 0 and bot_filter_list_fetched_timestamp_seconds)
        for: 6h
        annotations:
          summary: "{{ $labels.list }} is stale. Run bot-filter lists."

      - alert: BotFilterBreakerTripped
        expr: bot_filter_breaker_tripped == 1 or bot_filter_rule_breaker_tripped == 1
        annotations:
          summary: Automatic bans have stopped. Run bot-filter status.

      - alert: BotFilterBanMapNearlyFull
        expr: bot_filter_bans / bot_filter_bans_capacity > 0.9
        for: 5m
        annotations:
          summary: The ban map is over 90% full. Raise max-bans.

      - alert: BotFilterSearchCrawlerTurnedAway
        # If you refuse or limit one on purpose, leave it out with {crawler!="..."}.
        expr: increase(bot_filter_search_refusals_total[15m]) > 0
        for: 10m
        annotations:
          summary: "The real {{ $labels.crawler }} is being turned away ({{ $labels.action }}). Run bot-filter config show, and check the policy."

      - alert: BotFilterWebServerNotAsking
        expr: bot_filter_web_server_not_asking == 1
        for: 5m
        annotations:
          summary: The web server has stopped asking about requests. Run bot-filter doctor.

      - alert: BotFilterOverBudget
        # It resolves when demand is within the budget again.
        expr: bot_filter_rule_over_budget == 1
        for: 5m
        annotations:
          summary: "Demand is over the budget of the rule {{ $labels.rule }}. Run bot-filter status."

      - alert: BotFilterChallengesUnsolved
        # A swarm on pages that no person visits looks the same.
        expr: >
          increase(bot_filter_rule_actions_total{action="challenge"}[6h]) > 100
          unless ignoring (action) increase(bot_filter_rule_actions_total{action="solved"}[6h]) > 0
        annotations:
          summary: "Nobody has solved a challenge of the rule {{ $labels.rule }} for 6 hours. Run bot-filter doctor --url, to see that people can."

      - alert: BotFilterPassesWaiting
        expr: rate(bot_filter_rule_actions_total{action="wait"}[15m]) > 0.1
        for: 30m
        annotations:
          summary: "Clients that solved a challenge keep waiting under the rule {{ $labels.rule }}. Run bot-filter report."

      - alert: BotFilterGooglebotQuiet
        expr: >
          sum by (instance) (increase(bot_filter_packets_total{source="google-common"}[12h])) == 0
          and sum by (instance) (increase(bot_filter_packets_total{source="google-common"}[3d])) > 0
          or
          sum by (instance) (increase(bot_filter_requests_total{crawler="googlebot", verdict="verified"}[12h])) == 0
          and sum by (instance) (increase(bot_filter_requests_total{crawler="googlebot", verdict="verified"}[3d])) > 0
        annotations:
          summary: Verified Googlebot has not come for 12 hours.
