tls:
  certificates:
    - {certFile: "@folder@/certificate.pem", keyFile: "@folder@/key.pem"}
http:
  routers:
# {{ range $name, $tls := dict "plain" "" "secure" ", tls: {}" }}
    {{ $name }}: {rule: "PathPrefix(`/`)", service: site, middlewares: [pages]{{ $tls }} }
    {{ $name }}-private: {rule: "PathPrefix(`/private/`) || (PathPrefix(`/either/`) && !ClientIP(`198.51.100.7`))", service: site, middlewares: [pages, password]{{ $tls }} }
    {{ $name }}-denied: {rule: "PathPrefix(`/denied`) || PathPrefix(`/internal/`)", service: site, middlewares: [pages, office]{{ $tls }} }
    {{ $name }}-account: {rule: "PathPrefix(`/account/`)", service: site, middlewares: [sign-on]{{ $tls }} }
    {{ $name }}-down: {rule: "PathPrefix(`/down`)", service: down, middlewares: [pages]{{ $tls }} }
# {{ end }}
  middlewares:
    pages:
      errors: {status: ["403-404", "429", "502"], service: site, query: /error/page}
    password:
      basicAuth: {users: ["user:$2y$04$WAdLq1255CqUmxeAqn.FiOdX9cYuJxUzDytNuZRiQm3I8SN93EJDG"]}
    office:
      ipAllowList: {sourceRange: [198.51.100.7]}
    sign-on:
      forwardAuth: {address: "http://127.0.0.1:8080/sign-on", authResponseHeaders: [X-User], trustForwardHeader: false}
  services:
    site:
      loadBalancer: {servers: [{url: "http://127.0.0.1:8080"}]}
    down:
      loadBalancer: {servers: [{url: "http://127.0.0.1:1"}]}
