"""A ban holds for every packet, whatever happens to the daemon."""

from contextlib import contextmanager

import network
from guest import PROJECT, ask, expect, modes, packet_counts, packet_counts_since, sh, start, wait_for
from network import BANNED, GOOGLEBOT


@contextmanager
def no_banned_packet_passes():
    before = packet_counts()
    with network.steady_traffic([BANNED, GOOGLEBOT]) as (sent, arrived):
        wait_for(lambda: arrived[GOOGLEBOT] > 0)
        yield
    expect(dict(arrived), {GOOGLEBOT: sent[GOOGLEBOT]})
    expect(packet_counts_since(before), {("banned", "drop"): sent[BANNED], ("google-common", "pass"): sent[GOOGLEBOT]})
    print(f"All {sent[BANNED]} packets from the banned address were dropped.")


def main_pid():
    return sh("systemctl show --value --property MainPID bot-filter")


@contextmanager
def a_new_daemon_starts():
    old = main_pid()
    yield
    wait_for(lambda: main_pid() not in ["0", old])
    wait_for(lambda: sh("systemctl show --value --property ActiveState bot-filter"), "active")


def disturb_the_daemon(mode):
    network.connect()
    start(f'iface = ["eth0"]\nattach = "{mode}"')
    sh(f"bot-filter ban {BANNED}")
    with no_banned_packet_passes():
        sh("systemctl reload bot-filter")
        with a_new_daemon_starts():
            sh("systemctl restart bot-filter")
        with a_new_daemon_starts():
            sh("systemctl kill --signal SIGKILL bot-filter")
        with a_new_daemon_starts():
            sh("apt-get install --yes --reinstall ./dist/bot-filter-*.deb", cwd=PROJECT)
    expect(modes(), {"eth0": mode})


def check_a_ban_holds_through_reload_restart_sigkill_and_reinstall_in_native_mode():
    disturb_the_daemon("native")


def check_a_ban_holds_through_reload_restart_sigkill_and_reinstall_in_tc_mode():
    disturb_the_daemon("tc")


def check_bans_are_back_after_a_reboot(has_rebooted):
    network.connect()
    if not has_rebooted:
        start('iface = ["eth0"]')
        sh(f"bot-filter ban {BANNED} --for 1h; bot-filter ban 198.18.0.0/24")
        return
    expect(modes(), {"eth0": "native"})
    expect({ban["prefix"] for ban in ask("bans")["bans"]}, {f"{BANNED}/32", "198.18.0.0/24"})
    with no_banned_packet_passes():
        pass
