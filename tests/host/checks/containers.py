"""The container image and the manual's Compose example, under podman."""

import json
import urllib.request

import network
from guest import as_admin, expect, manual_blocks, purge_deb, sh, wait_for
from network import GOOGLEBOT, SERVER, STRANGER
from watch import leftovers

# The guest reaches no registry, so Debian's nginx stands in for the official image, in the same layout.
NGINX_IMAGE = r"""
mkdir -p /tmp/web/{etc/nginx/conf.d,usr/share/nginx/html,var/lib/nginx,var/log/nginx,run}
cd /tmp/web
cp --parents --dereference -t . /usr/sbin/nginx /etc/{passwd,group} $(ldd /usr/sbin/nginx | grep -o '/[^ ]*')
echo 'events {} http { include conf.d/*.conf; }' > etc/nginx/nginx.conf
echo 'from the container' > usr/share/nginx/html/index.html
tar -c . | podman import --quiet --change 'CMD ["/usr/sbin/nginx", "-g", "daemon off;"]' - docker.io/library/nginx:stable
"""
BPF, NET_ADMIN, PERFMON = 39, 12, 38


def ask_container(command):
    return json.loads(sh(f"podman exec bot-filter bot-filter --json {command}"))


def is_published():
    try:
        return urllib.request.urlopen(f"http://{SERVER}/", timeout=5).status == 200
    except OSError:
        return False


def check_a_ban_stops_traffic_to_another_containers_published_port():
    purge_deb()
    network.connect()
    sh("systemctl stop nginx")
    sh(NGINX_IMAGE)
    start, explain = manual_blocks("tasks/containers.md", "Try the Compose example", "sh")
    # That command has run outside the guest.
    as_admin(start.replace("cargo xtask package image\n", ""))
    wait_for(is_published)
    # A log earns no ban while the first download of a CDN's list is under way.
    wait_for(lambda: all(word in sh("podman logs bot-filter 2>&1") for word in ["ready", "cloudfront", "fastly"]))
    status = sh("cat /proc/$(pgrep --exact bot-filter)/status")
    assert f"CapBnd:\t{1 << BPF | 1 << NET_ADMIN | 1 << PERFMON:016x}" in status, status
    expect(network.get(STRANGER), (200, "from the container\n"))

    for source in [GOOGLEBOT, STRANGER]:
        network.get(source, path="/.env")
    wait_for(lambda: network.is_dropped(STRANGER))
    assert "probes-secrets" in as_admin(explain)

    # The ban is in the volume, so it outlives the container.
    sh("podman stop bot-filter")
    log = sh("podman logs bot-filter 2>&1")
    assert log.endswith("stopped"), log
    expect(leftovers(), "")
    sh("podman start bot-filter")
    wait_for(lambda: network.is_dropped(STRANGER))
    ask_container(f"unban {STRANGER}")
    expect(network.get(STRANGER)[0], 200)
    sh("podman rm --all --force")
    expect(leftovers(), "")
