"""`init` on the hosts that it meets, and when it fails. The walkthrough's check has the usual case."""

import functools
import http.server
import json
import os
import signal
import subprocess
import threading
import tomllib
from contextlib import contextmanager
from pathlib import Path

import network
import stock
from guest import CONFIG, ask, expect, on_a_terminal, sh, shows, wait_for
from internet import QuietHandler
from network import BANNED, GOOGLEBOT, GOOGLEBOT_AGENT, STRANGER
from watch import expect_host, host, leftovers, the_host_ends_as_it_was, the_site_keeps_answering

BALANCER = BANNED
NGINX_LINK = Path("/etc/nginx/conf.d/bot-filter.conf")


def on_stock_nginx():
    stock.bot_filter()
    stock.nginx(has_lua=True)


def settings():
    return tomllib.loads(CONFIG.read_text())


def refusal(command):
    """Returns what a command printed, which must fail."""
    return sh(f"{command} 2>&1 && exit 1 || test $? = 2")


@contextmanager
def a_site_that_never_asks():
    handler = functools.partial(QuietHandler, directory="/var/www/html")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()


def signal_during_the_proof(command, number):
    """Returns what the command printed. The signal goes to its group, as a terminal's does."""
    with subprocess.Popen(
        command.split(), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, start_new_session=True
    ) as run:
        for line in run.stdout:
            if "Started bot-filter" in line:
                os.killpg(run.pid, number)
                break
        said = run.stdout.read()
    assert run.returncode != 0, said
    return said


def check_three_commands_protect_apache():
    stock.bot_filter()
    with stock.apache_in_place_of_nginx(), the_host_ends_as_it_was(), the_site_keeps_answering(path=stock.VERDICT_PAGE):
        shows(sh("umask 077; bot-filter init --yes"), "lua-socket", "/var/log/apache2/access.log", "Proved")
        expect(network.get(GOOGLEBOT, GOOGLEBOT_AGENT, stock.VERDICT_PAGE), (200, "verified"))
        expect(network.get(STRANGER, path="/.env")[0], 404)
        sh("bot-filter init --enforce")
        expect(network.get(STRANGER, path="/.env")[0], 403)
        wait_for(lambda: network.is_dropped(STRANGER))
        sh("bot-filter init --undo")
        expect(network.get(STRANGER)[0], 200)


def check_without_a_yes_it_prints_its_plan_and_changes_nothing():
    on_stock_nginx()
    with the_host_ends_as_it_was():
        shows(sh("bot-filter init", input="y\n"), "dry-run = true", str(NGINX_LINK), "init --yes")
        shows(on_a_terminal("bot-filter init || test $? = 1", answer=""), "Nothing was changed")
        shows(sh("bot-filter init --undo"), "nothing")


def check_an_edited_configuration_is_kept_and_a_second_run_changes_nothing():
    on_stock_nginx()
    own = '# Mine.\r\nlisten = "127.0.0.1:9900"\r\nrecipe = ["trap"]\r\n[policy]\r\nseo = "refuse"\r\n'.encode()
    CONFIG.write_bytes(own)
    sh(f"chown admin {CONFIG}; chmod 640 {CONFIG}")
    with the_host_ends_as_it_was(), the_site_keeps_answering():
        sh("bot-filter init --yes")
        assert CONFIG.read_bytes().endswith(own)
        expect((settings()["recipe"], ask("status")["listen"]), (["trap"], "127.0.0.1:9900"))

        def traces():
            return sh("find /etc/{nginx,bot-filter} -type f,l -printf '%p %T@\\n'; pgrep --exact 'nginx|bot-filter'")

        first = traces()
        expect(ask("init --yes")["outcome"], "unchanged")
        expect(traces(), first)

        written = CONFIG.read_bytes()
        CONFIG.write_bytes(written.replace(b"access.log", b"other.log"))
        shows(sh("bot-filter init"), "`follow` leaves out /var/log/nginx/access.log", "eth0, from your configuration")
        CONFIG.write_bytes(written)

        edit = b"# Later.\r\nmax-bans = 7\r\n"
        CONFIG.write_bytes(edit + CONFIG.read_bytes())
        dry = CONFIG.read_bytes()
        sh("bot-filter init --enforce")
        expect(CONFIG.read_bytes(), dry.replace(b"dry-run = true", b"dry-run = false"))
        shows(sh("bot-filter init --yes"), "changes nothing")
        expect(ask("status")["dry_run"], False)

        sh("bot-filter init --undo")
        expect(CONFIG.read_bytes(), edit + own)
        CONFIG.write_bytes(own)
    sh(f"chown root {CONFIG}")


def through_the_balancer(client, agent="Mozilla/5.0", path="/"):
    return network.get(BALANCER, agent, path, **{"X-Forwarded-For": client})[0]


def check_an_unnamed_load_balancer_is_never_stopped():
    on_stock_nginx()
    with the_host_ends_as_it_was(), the_site_keeps_answering(BALANCER):
        # The log of a new site shows no balancer yet.
        sh("bot-filter init --yes")
        for index in range(8):
            through_the_balancer(f"203.0.113.{index + 20}", f"Mozilla/5.0 ({index})")
        shows(refusal("bot-filter init --enforce"), f"{BALANCER} seems to be your load balancer")

        shows(sh("bot-filter init --yes"), f"init --trusted-proxy {BALANCER}")
        expect((settings()["allow"], settings().get("trusted-proxy")), ([BALANCER], None))
        sh("bot-filter init --enforce")
        expect(through_the_balancer(STRANGER, path="/.env"), 404)
        expect(through_the_balancer(GOOGLEBOT, GOOGLEBOT_AGENT), 200)
        expect(ask("bans")["bans"], [])

        # Once it is named, the rules reach the clients behind it.
        sh(f"sed -i 's/^dry-run = false/dry-run = true/' {CONFIG}; bot-filter reload")
        sh(f"bot-filter init --yes --trusted-proxy {BALANCER}; bot-filter init --enforce")
        expect(through_the_balancer(STRANGER, path="/.env"), 403)
        sh("bot-filter init --undo")


def check_cloudflare_and_a_swarm_are_found_in_the_log():
    on_stock_nginx()
    with open("/var/log/nginx/access.log.1", "w") as log:
        for index in range(1200):
            request = f'"GET /repo/x/commit/{index:08x} HTTP/1.1" 200 900 "-" "Mozilla/5.0 (X11) Firefox/140.0"'
            client = f"198.18.{index // 200}.{index % 200 + 1}"
            log.write(f'104.16.0.{index % 9 + 1} - - [20/Dec/2026:10:{index // 60:02}:{index % 60:02} +0000] {request} "{client}"\n')

    def plan():
        report = ask("init")
        return report, tomllib.loads("\n".join(addition["text"] for addition in report["plan"]["additions"]))

    # While the log shows nobody loading a style, these could be the site's own readers.
    assert "rule" not in plan()[1]
    with open("/var/log/nginx/access.log.1", "a") as log:
        for path in ["/", "/style.css", "/logo.png"]:
            request = f'"GET {path} HTTP/1.1" 200 900 "https://example.com/" "Mozilla/5.0 (X11) Firefox/140.0"'
            log.write(f'104.16.0.1 - - [20/Dec/2026:10:20:00 +0000] {request} "198.51.100.77"\n')
    report, planned = plan()
    expect((report["outcome"], planned["trusted-proxy"], planned["rule"][0]["name"]), ("planned", ["cloudflare"], "swarm"))
    assert "git-forge" in planned["recipe"], planned
    assert report["scan"]["replay"]["requests_saved"] > 0, json.dumps(report)


def check_with_no_web_server_it_starts_the_daemon_and_says_what_is_left():
    stock.bot_filter()
    network.connect()
    sh("systemctl stop nginx")
    try:
        with the_host_ends_as_it_was():
            shows(sh("bot-filter init --yes"), "none is running", "No rule applies until")
            expect((ask("status")["dry_run"], NGINX_LINK.is_symlink()), (True, False))
            sh("bot-filter init --undo")
    finally:
        sh("systemctl start nginx")


def check_a_web_server_that_it_cannot_wire_gets_the_steps():
    on_stock_nginx()
    own = Path("/etc/nginx/snippets/bot-filter.lua")
    own.write_text("-- Mine.\n")
    with the_host_ends_as_it_was():
        shows(sh("bot-filter init"), f"{own} is in the way", "snippet nginx --direct", "follow = ")


@contextmanager
def nginx_is_broken():
    broken = Path("/etc/nginx/conf.d/broken.conf")
    broken.write_text("no_such_directive;\n")
    try:
        yield f"{broken}:1"
    finally:
        broken.unlink()


def check_a_broken_web_server_stops_init_but_not_the_daemons_undo():
    on_stock_nginx()
    with the_host_ends_as_it_was(), the_site_keeps_answering():
        with nginx_is_broken() as place, the_host_ends_as_it_was():
            shows(refusal("bot-filter init --yes"), "broken already", place)
        sh("bot-filter init --yes")
        with nginx_is_broken() as place:
            shows(refusal("bot-filter init --undo"), place, "Stopped bot-filter")
            expect(leftovers(), "")
        sh("bot-filter init --undo")


def check_a_daemon_that_does_not_start_puts_everything_back():
    on_stock_nginx()
    CONFIG.write_text('iface = ["absent0"]\n')
    with the_host_ends_as_it_was(), the_site_keeps_answering():
        shows(refusal("bot-filter init --yes"), 'there is no interface "absent0"', "Everything is as it was")


def check_a_failed_proof_and_ctrl_c_put_everything_back():
    on_stock_nginx()
    before = host()
    with a_site_that_never_asks() as url, the_site_keeps_answering():
        command = f"bot-filter init --yes --url {url}"
        shows(refusal(command), "reloaded nginx", "/check was not asked", "Everything is as it was")
        expect_host(before)
        shows(signal_during_the_proof(command, signal.SIGINT), "interrupted", "Everything is as it was")
        expect_host(before)


def check_a_killed_run_is_recovered_and_removing_the_package_unwires_nginx():
    on_stock_nginx()
    nginx_files = "find /etc/nginx -printf '%p %s %l\\n' | sort"
    before = sh(nginx_files)
    with a_site_that_never_asks() as url, the_site_keeps_answering():
        signal_during_the_proof(f"bot-filter init --yes --url {url}", signal.SIGKILL)
        expect(NGINX_LINK.is_symlink(), True)
        shows(refusal("bot-filter init --enforce"), "cut short")
        shows(sh("bot-filter init --yes"), "cut short", "Proved")

        sh("dpkg --remove bot-filter; nginx -t")
        expect((sh(nginx_files), leftovers()), (before, ""))
        expect(CONFIG.read_text(), stock.PACKAGED_CONFIG.read_text())
        sh("dpkg --purge bot-filter")
        expect(sh("find /etc /var/lib -name 'bot-filter*'"), "")
