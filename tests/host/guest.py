"""Runs commands in the guest, and drives the installed daemon as its operator does."""

import json
import os
import pty
import re
import shlex
import subprocess
import time
from pathlib import Path

# This disk holds dist/, docs/, these checks and what else xtask gives the guest.
PROJECT = Path("/project")
CONFIG = Path("/etc/bot-filter/config.toml")
TIMEOUT = 240


def sh(script, **options):
    """Returns the output of a script, every command of which must succeed."""
    done = subprocess.run(
        ["bash", "-e", "-o", "pipefail", "-c", script],
        capture_output=True, text=True, timeout=TIMEOUT, **options,
    )
    assert done.returncode == 0, f"`{script}` exited {done.returncode}:\n{done.stdout}{done.stderr}"
    return done.stdout.strip()


def expect(found, wanted):
    assert found == wanted, f"found {found!r}, wanted {wanted!r}"


def shows(text, *parts):
    for part in parts:
        assert part in text, f"no {part!r} in:\n{text}"


def wait_for(read, wanted=True):
    deadline = time.monotonic() + 30
    while (found := read()) != wanted and time.monotonic() < deadline:
        time.sleep(0.1)
    expect(found, wanted)


def manual_blocks(page, heading, language):
    """Returns the blocks of code in that language under a heading of the manual."""
    section = (PROJECT / "docs" / page).read_text().split(f"# {heading}\n")[1].split("\n## ")[0]
    return re.findall(f"```{language}\n(.*?)```", section, re.DOTALL)


def manual_block(page, heading, language):
    return manual_blocks(page, heading, language)[0]


def as_admin(script, cwd=PROJECT):
    """Runs a script as a user who has sudo, and who answers yes to any question."""
    return sh(f"runuser -u admin -- bash -e -o pipefail -c {shlex.quote(script)}", cwd=cwd, input="y\n")


def on_a_terminal(script, answer):
    """Runs a script with a terminal as its input, on which one line has been typed."""
    keyboard, terminal = pty.openpty()
    try:
        os.write(keyboard, f"{answer}\n".encode())
        return sh(f"exec 2>&1; {script}", stdin=terminal)
    finally:
        os.close(keyboard)
        os.close(terminal)


def purge_deb():
    """A run of only some checks still has it installed."""
    if Path("/usr/bin/bot-filter").exists():
        sh("dpkg --purge bot-filter")


def ask(command):
    return json.loads(sh(f"bot-filter --json {command}"))


def start(config):
    CONFIG.write_text(config)
    sh("systemctl start bot-filter")


def reload(config):
    CONFIG.write_text(config)
    sh("systemctl reload bot-filter")


def reset():
    """Leaves the package installed, with nothing running, attached or banned."""
    if Path("/usr/bin/bot-filter").exists():
        sh("systemctl stop bot-filter; bot-filter detach; rm -f /var/lib/bot-filter/bans.sqlite*")
        sh("systemctl reset-failed")


def modes():
    return {interface["name"]: interface["mode"] for interface in ask("status")["interfaces"]}


def packet_counts():
    """Returns the number of packets for each source and action."""
    return {(row["source"], row["action"]): row["packets"] for row in ask("stats")["counters"]}


def packet_counts_since(before):
    counts = {key: packets - before.get(key, 0) for key, packets in packet_counts().items()}
    return {key: packets for key, packets in counts.items() if packets}
