"""Removing the package. This comes after the checks that need it installed."""

from pathlib import Path

import network
from guest import CONFIG, expect, modes, sh, start
from network import BANNED
from watch import leftovers

BANS = Path("/var/lib/bot-filter/bans.sqlite")


def check_remove_and_purge_leave_nothing_attached():
    network.ip("link set eth1 mtu 9000")
    network.connect()
    start('iface = ["eth0", "eth1"]\nunverified = "drop"')
    sh(f"bot-filter ban {BANNED}")
    expect(modes(), {"eth0": "native", "eth1": "tc"})

    sh("apt-get remove --yes bot-filter")
    expect(leftovers(), "")
    expect(network.get(BANNED)[0], 200)
    expect((BANS.exists(), CONFIG.exists()), (True, True))

    sh("apt-get purge --yes bot-filter")
    expect(leftovers(), "")
    expect(sh("find /etc /run /var/lib -name 'bot-filter*' -not -path '/etc/nginx/*'"), "")
