"""The packaged unit follows the log of Debian's stock nginx, with Debian's permissions and rotation."""

import network
from guest import ask, expect, sh, start, wait_for
from network import BANNED, GOOGLEBOT, STRANGER

LOG = "/var/log/nginx/access.log"


def banned():
    return sorted(ban["prefix"] for ban in ask("bans")["bans"])


def has_tried_every_cdn():
    """A log earns no ban while the first download of a CDN's list is under way."""
    return all(row["origin"] or row["error"] for row in ask("status")["lists"] if row["role"] == "cdn")


def check_a_rule_bans_from_the_log_before_and_after_a_rotation():
    network.connect()
    network.get(STRANGER)
    expect(sh(f"stat -c '%U %G %a' {LOG}"), "www-data adm 640")
    start(f'iface = ["eth0"]\nfollow = ["{LOG}"]\nrecipe = ["probes"]')
    wait_for(has_tried_every_cdn)
    for source in [GOOGLEBOT, STRANGER]:
        network.get(source, path="/.env")
    wait_for(banned, [f"{STRANGER}/32"])
    expect(ask(f"why {STRANGER}")["rule"], "probes-secrets")

    sh("logrotate --force /etc/logrotate.d/nginx")
    network.get(BANNED, path="/.git/config")
    wait_for(banned, [f"{BANNED}/32", f"{STRANGER}/32"])
    expect(ask("status")["follow"][0]["error"], None)
