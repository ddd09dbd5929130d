"""The manual's walkthrough, run as written on stock nginx with PHP, with visitors between its steps."""

from pathlib import Path

import network
import stock
from guest import PROJECT, as_admin, ask, expect, manual_blocks, on_a_terminal, purge_deb, sh, shows, wait_for
from network import GOOGLEBOT, GOOGLEBOT_AGENT, STRANGER
from watch import expect_host, host, leftovers, the_site_keeps_answering

CHECKOUT = Path("/home/admin/bot-filter")


def blocks(heading):
    # That command has run outside the guest.
    return [block.replace("cargo xtask package deb\n", "") for block in manual_blocks("walkthrough.md", heading, "sh")]


def step(heading):
    """Returns what the step's first block printed."""
    return as_admin(blocks(heading)[0], CHECKOUT)


def both_probe():
    """Returns the status that the stranger gets."""
    expect(network.get(GOOGLEBOT, GOOGLEBOT_AGENT, "/.env")[0], 404)
    return network.get(STRANGER, path="/.env")[0]


def check_three_commands_protect_nginx_with_php():
    purge_deb()
    stock.nginx(has_lua=False)
    as_admin(f"mkdir {CHECKOUT}; cp -r {PROJECT}/dist {CHECKOUT}")
    with stock.php_in_nginx(), the_site_keeps_answering(path=stock.VERDICT_PAGE):
        both_probe()
        shows(step("1. Install"), "sudo bot-filter init")
        expect(leftovers(), "")
        before = host()

        said = on_a_terminal(blocks("2. Run init")[0], answer="y")
        assert "without asking" not in said + sh("bot-filter status"), said
        shows(said, "eth0", "/var/log/nginx/access.log", f"{STRANGER} (probes-secrets) Mozilla/5.0", stock.NGINX_LUA, "Proved")
        expect(sh("systemctl is-active bot-filter; systemctl is-enabled bot-filter"), "active\nenabled")
        expect(network.get(GOOGLEBOT, GOOGLEBOT_AGENT, stock.VERDICT_PAGE), (200, "verified"))
        expect(both_probe(), 404)
        expect(network.is_dropped(STRANGER), False)

        wait_for(lambda: [ban["address"] for ban in ask("report")["bans"]], [STRANGER])
        shows(step("3. Read the report"), STRANGER)

        step("4. Enforce")
        expect(both_probe(), 403)
        wait_for(lambda: network.is_dropped(STRANGER))

        why, lift = blocks("If someone is blocked")
        shows(as_admin(why), "probes-secrets", f"bot-filter unban {STRANGER}")
        as_admin(lift)
        expect(network.get(STRANGER)[0], 200)

        # The allow is the operator's own, so the state folder stays.
        undo, remove = blocks("Undo")
        shows(as_admin(undo), "Kept /var/lib/bot-filter")
        sh("rm -r /var/lib/bot-filter")
        expect_host(before)
        as_admin(remove)
    expect(leftovers(), "")
