"""Watches the guest while `init` works: its files, and whether the site answers."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import network
from guest import expect, sh

FOLDERS = "/etc /var/lib/apache2 $(ls -d /var/lib/bot-filter 2>/dev/null)"


def leftovers():
    """Returns each program on a device, pin and daemon that is still there."""
    return sh(
        """ip link | grep xdp || true
        for device in eth0 eth1; do tc filter show dev $device ingress; done
        find /sys/fs/bpf -path '*bot-filter*'
        pgrep --list-name --exact bot-filter || true"""
    )


def host():
    """Returns a line for each file's owner, mode and contents, each package, and what is running."""
    lines = sh(
        f"""find {FOLDERS} -printf '%p %M %U %G %l\\n'
        find {FOLDERS} -type f -exec md5sum {{}} +
        dpkg-query --show --showformat '${{Package}} ${{Status}}\\n'
        systemctl show --property Id,ActiveState bot-filter nginx apache2 | paste - - -"""
    )
    return set(lines.splitlines() + leftovers().splitlines())


def expect_host(before):
    now = host()
    expect({"gone": before - now, "new": now - before}, {"gone": set(), "new": set()})


@contextmanager
def the_host_ends_as_it_was():
    before = host()
    yield
    expect_host(before)


@contextmanager
def the_site_keeps_answering(source=network.STRANGER_V6, path="/"):
    """A visitor asks for a page again and again until the block ends, and always gets the same one."""
    page, stop = network.get(source, path=path), threading.Event()
    expect(page[0], 200)

    def visit():
        while not stop.wait(0.15):
            expect(network.get(source, path=path), page)

    with ThreadPoolExecutor(1) as thread:
        visiting = thread.submit(visit)
        try:
            yield
        finally:
            stop.set()
        visiting.result()
    expect(network.get(source, path=path), page)
