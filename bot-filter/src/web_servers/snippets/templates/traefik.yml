# Part static: merge it into traefik.yml, and name the middleware in each entry point that serves a site.
entryPoints:
  web:
    http:
      middlewares: [bot-filter@file]
  # forwardAuth cannot fail open, so it asks through this entry point, which can.
  bot-filter:
    address: 127.0.0.1:9819
    forwardedHeaders:
      trustedIPs: [127.0.0.1]
      notAppendXForwardedFor: true
    http:
      maxHeaderBytes: 8388608
    observability: {accessLogs: false, metrics: false, tracing: false}
# It answers in the daemon's place. If you have a `ping` already, keep yours.
ping:
  manualRouting: true

# Part dynamic: a file for the file provider.
# Any local user can reach the entry point, and the daemon would take them for Traefik. So only
# questions with this secret, which Traefik makes up each time that it reads the file, go on.
# {{ $secret := randAlphaNum 32 }}
http:
  middlewares:
    bot-filter:
      chain:
        middlewares: [bot-filter-strip, bot-filter-ask]
    # Behind a trusted proxy, forwardAuth would pass a client's own values on.
    bot-filter-strip:
      headers:
        customRequestHeaders:
          X-Forwarded-Uri: ""
          X-Forwarded-Method: ""
    bot-filter-ask:
      forwardAuth:
        address: "http://127.0.0.1:9819/check/{{ $secret }}"
        # It has an effect only for the proxies in an entry point's forwardedHeaders.trustedIPs.
        trustForwardHeader: true
        authRequestHeaders: [@CLIENT_HEADERS@]
        # This also removes every header of the client's that fits it.
        authResponseHeadersRegex: "(?i)^x[^a-z0-9]bot[^a-z0-9]"
        preserveLocationHeader: true
        maxResponseBodySize: 65536
  routers:
    # These outrank the site's routers, which are on every entry point unless they name theirs.
    bot-filter:
      entryPoints: [bot-filter]
      rule: "Path(`/check/{{ $secret }}`)"
      priority: 2000000001
      service: bot-filter
    bot-filter-others:
      entryPoints: [bot-filter]
      rule: "PathPrefix(`/`)"
      priority: 2000000000
      service: ping@internal
  services:
    bot-filter:
      failover:
        service: bot-filter-daemon
        fallback: ping@internal
        errors:
          status: ["300-302", "304-402", "404-428", "430", "432-599"]
    bot-filter-daemon:
      loadBalancer:
        serversTransport: bot-filter
        servers:
          - url: "http://@ADDRESS@"
  serversTransports:
    bot-filter:
      maxIdleConnsPerHost: 64
      forwardingTimeouts:
        dialTimeout: 200ms
        responseHeaderTimeout: 400ms
        idleConnTimeout: 20s
