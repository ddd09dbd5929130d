"""The main job: the packaged daemon, with Google's list, in front of Debian's stock nginx and a password."""

import re
import socket
from pathlib import Path

import network
from guest import as_admin, ask, expect, manual_block, sh, start, wait_for
from network import GOOGLEBOT, GOOGLEBOT_AGENT, GOOGLEBOT_V6, SERVER, STRANGER

SITE = Path("/etc/nginx/sites-available/default")
PRIVATE = """location /private/ {
    satisfy any;
    allow 192.0.2.1;
    deny all;
    auth_basic staff;
    auth_basic_user_file /etc/nginx/passwords;
}"""
# `user:secret`.
PASSWORD = "Basic dXNlcjpzZWNyZXQ="


def add_a_password():
    SITE.write_text(SITE.read_text().replace("\n\tserver_name _;", f"\n\tserver_name _;\n{PRIVATE}"))
    sh(
        """echo 'user:{PLAIN}secret' > /etc/nginx/passwords
        mkdir -p /var/www/html/private
        echo for staff > /var/www/html/private/index.html
        systemctl restart nginx"""
    )


def expect_the_password_to_hold():
    for source, agent in [(STRANGER, "Mozilla/5.0"), (GOOGLEBOT, GOOGLEBOT_AGENT)]:
        expect(network.get(source, agent, "/private/")[0], 401)
    expect(network.get(STRANGER, path="/private/", Authorization=PASSWORD), (200, "for staff\n"))


def request_counts():
    return {(row["verdict"], row["action"]): row["requests"] for row in ask("stats")["requests"]}


def check_nginx_serves_google_and_visitors_and_refuses_an_impostor():
    network.connect()
    add_a_password()
    expect_the_password_to_hold()
    page, missing = network.get(STRANGER), network.get(STRANGER, path="/missing")
    expect((page[0], missing[0]), (200, 404))
    start('iface = ["eth0"]\nlisten = "127.0.0.1:9811"')
    wait_for(lambda: any(each["name"] == "google-common" and each["fresh"] for each in ask("status")["lists"]))
    site = SITE.read_text()
    # The guide's last command is tried below, with this site's address.
    as_admin(manual_block("proxies/nginx.md", "nginx", "sh").split("sudo bot-filter doctor")[0])
    wait_for(lambda: network.get(STRANGER, GOOGLEBOT_AGENT)[0], 403)
    expect(SITE.read_text(), site)

    expect(network.get(STRANGER), page)
    expect(network.get(STRANGER, path="/missing"), missing)
    expect(network.get(GOOGLEBOT, GOOGLEBOT_AGENT), page)
    expect(network.get(GOOGLEBOT_V6, GOOGLEBOT_AGENT), page)
    # The stock site's `index` redirects `/` inside nginx, and the request still counts once.
    wait_for(lambda: request_counts().get(("verified", "pass")), 2)
    expect_the_password_to_hold()

    counts = request_counts()
    report = sh(f"bot-filter doctor --url http://{SERVER}/")
    for line in ["ok +site: /check was asked", f"client address: /check saw {SERVER} ", "ok +refusals: ", "ok +nginx: "]:
        assert re.search(line, report), report
    expect(request_counts(), counts)
    settings = sh("bot-filter config show")
    for row in ["iface +file +eth0", "persist +flag +true"]:
        assert re.search(f"^{row}", settings, re.MULTILINE), settings

    # nginx fails open.
    sh("systemctl stop bot-filter")
    expect(network.get(STRANGER, GOOGLEBOT_AGENT), page)
    expect_the_password_to_hold()


def check_a_mount_of_the_sockets_folder_outlives_a_restart_and_a_stop():
    start('listen = "unix:/run/bot-filter/check.sock"')
    sh("mkdir -p /mnt/sockets; mount --bind /run/bot-filter /mnt/sockets")
    try:
        for command in ["systemctl restart bot-filter", "systemctl stop bot-filter; systemctl start bot-filter"]:
            sh(command)
            with socket.socket(socket.AF_UNIX) as connection:
                connection.connect("/mnt/sockets/check.sock")
                connection.sendall(b"GET /ping HTTP/1.1\r\nHost: a\r\n\r\n")
                expect(connection.recv(12), b"HTTP/1.1 200")
    finally:
        sh("umount /mnt/sockets")
