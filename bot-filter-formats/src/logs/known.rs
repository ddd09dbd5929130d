//! The known formats that are plain patterns. They are written as nginx would write them.

use std::sync::LazyLock;

use super::{directive::compile, escape::Escape, pattern::Pattern};

struct Known {
    name: &'static str,
    escape: Escape,
    allows_more: bool,
    format: &'static str,
}

const KNOWN: &[Known] = &[
    Known {
        name: "traefik",
        escape: Escape::None,
        allows_more: false,
        format: r#"$remote_addr - $remote_user [$time_local] "$request" $status $body_bytes_sent "$http_referer" "$http_user_agent" $request_length $router $server ${request_time}ms"#,
    },
    Known {
        name: "nginx-proxy-manager",
        escape: Escape::Backslash,
        allows_more: true,
        format: r#"[$time_local] $cache $upstream_status $status - $request_method $scheme $host "$request_uri" [Client $remote_addr] [Length $body_bytes_sent] [Gzip $ratio] [Sent-to $server] "$http_user_agent" "$http_referer""#,
    },
    Known {
        name: "nginx-proxy-manager",
        escape: Escape::Backslash,
        allows_more: true,
        format: r#"[$time_local] $status - $request_method $scheme $host "$request_uri" [Client $remote_addr] [Length $body_bytes_sent] [Gzip $ratio] "$http_user_agent" "$http_referer""#,
    },
    Known {
        name: "istio",
        escape: Escape::None,
        allows_more: false,
        format: r#"[$time_iso8601] "$request" $status $flags $details $termination "$failure" $request_length $bytes_sent $duration $upstream_time "$http_x_forwarded_for" "$http_user_agent" "$id" "$host" "$upstream" $cluster $upstream_local $downstream_local $remote_addr $server $route"#,
    },
    // Before Istio 1.9, the details were two quoted fields.
    Known {
        name: "istio",
        escape: Escape::None,
        allows_more: false,
        format: r#"[$time_iso8601] "$request" $status $flags "$failure" $request_length $bytes_sent $duration $upstream_time "$http_x_forwarded_for" "$http_user_agent" "$id" "$host" "$upstream" $cluster $upstream_local $downstream_local $remote_addr $server $route"#,
    },
    Known {
        name: "envoy",
        escape: Escape::None,
        allows_more: false,
        format: r#"[$time_iso8601] "$request" $status $flags $request_length $bytes_sent $duration $upstream_time "$http_x_forwarded_for" "$http_user_agent" "$id" "$host" "$upstream""#,
    },
    Known {
        name: "alb",
        escape: Escape::Backslash,
        allows_more: true,
        format: r#"$type $time_iso8601 $balancer $client_and_port $target $request_time $target_time $response_time $status $target_status $request_length $bytes_sent "$request" "$http_user_agent""#,
    },
    Known {
        name: "elb",
        escape: Escape::Backslash,
        allows_more: true,
        format: r#"$time_iso8601 $balancer $client_and_port $backend $request_time $backend_time $response_time $status $backend_status $request_length $bytes_sent "$request" "$http_user_agent""#,
    },
];

/// Each pattern, with its format's name.
pub static PATTERNS: LazyLock<Vec<(&str, Pattern)>> = LazyLock::new(|| {
    let pattern = |known: &Known| {
        let pattern = compile(known.format).expect("a known format is valid");
        (known.name, Pattern { escape: known.escape, allows_more: known.allows_more, ..pattern })
    };
    KNOWN.iter().map(pattern).collect()
});
