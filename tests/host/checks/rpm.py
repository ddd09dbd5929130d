"""The rpm, installed with rpm itself. Debian's rpm knows nothing of its libraries, hence `--nodeps`."""

import re
from pathlib import Path

import network
from checks.lifetime import a_new_daemon_starts, no_banned_packet_passes
from checks.removal import BANS
from guest import CONFIG, PROJECT, expect, modes, purge_deb, sh, start
from network import BANNED
from watch import leftovers

RPM = "rpm --force-debian --dbpath /var/lib/rpm"
RHEL_9_GLIBC = (2, 34)


def check_the_rpm_needs_no_newer_glibc_than_rhel_9():
    needs = sh(f"{RPM} --query --requires --package dist/bot-filter-*.rpm", cwd=PROJECT)
    versions = [(int(major), int(minor)) for major, minor in re.findall(r"GLIBC_(\d+)\.(\d+)", needs)]
    assert max(versions) <= RHEL_9_GLIBC, needs


def check_the_rpm_installs_upgrades_with_no_gap_and_leaves_nothing_attached():
    purge_deb()
    network.connect()
    sh(f"{RPM} --install --nodeps dist/bot-filter-*.rpm", cwd=PROJECT)
    expect(leftovers(), "")
    start('iface = ["eth0"]')
    expect(modes(), {"eth0": "native"})
    sh(f"bot-filter ban {BANNED}")
    with no_banned_packet_passes(), a_new_daemon_starts():
        # This runs the old package's removal scripts after the new one's, as an upgrade does.
        sh(f"{RPM} --reinstall --nodeps dist/bot-filter-*.rpm", cwd=PROJECT)
    expect(CONFIG.read_text(), 'iface = ["eth0"]')

    sh(f"{RPM} --erase bot-filter")
    expect(leftovers(), "")
    expect(network.get(BANNED)[0], 200)
    expect(Path("/run/bot-filter").exists(), False)
    expect((BANS.exists(), Path(f"{CONFIG}.rpmsave").exists()), (True, True))
