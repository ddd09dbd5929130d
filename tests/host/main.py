"""Runs the checks inside the guest that `cargo xtask test --host` boots.

A check is a function named `check_…` in one of MODULES. The first one installs the package, and each
later one starts the unit with its own settings. `run` says how a check reboots the guest.
"""

import importlib
import inspect
import json
import subprocess
import termios
import time
import traceback
from pathlib import Path

import internet
import network
from guest import PROJECT, reset

# Those after `removal` install and remove their own package.
MODULES = [
    "install", "devices", "files", "follow", "site", "lifetime", "removal", "init", "walkthrough", "rpm", "containers",
]
PROGRESS = Path("/var/lib/checks.json")


def selected_checks():
    wanted = (PROJECT / "filter").read_text()
    for module in MODULES:
        for name, function in list(vars(importlib.import_module(f"checks.{module}")).items()):
            full_name = f"host::{module}::{name.removeprefix('check_')}"
            if name.startswith("check_") and (wanted in full_name or module == "install"):
                yield full_name, function


def run(check, has_rebooted):
    """Runs a check, and returns whether it waits for a reboot.

    A check with the parameter `has_rebooted` is called twice: with False, and after a reboot with True.
    """
    if not has_rebooted:
        reset()
        network.reset()
    if "has_rebooted" in inspect.signature(check).parameters:
        check(has_rebooted)
        return not has_rebooted
    check()
    return False


def print_log(since):
    # The guest serves one list, so the daemon's failures to resolve the others are left out.
    subprocess.run(f"journalctl -u bot-filter --since @{since:.0f} | grep -v 'dns error' | tail -30", shell=True)


def main():
    progress = json.loads(PROGRESS.read_text()) if PROGRESS.exists() else {"results": {}, "resume": None}
    results = progress["results"]
    network.start()
    internet.start()
    for name, check in selected_checks():
        if name in results:
            continue
        started = time.time()
        try:
            if run(check, has_rebooted=progress["resume"] == name):
                PROGRESS.write_text(json.dumps({"results": results, "resume": name}))
                subprocess.run(["systemctl", "reboot"], check=True)
                time.sleep(300)
                raise AssertionError("the guest did not reboot")
            results[name] = "ok"
        except Exception:
            results[name] = "FAILED"
            print(traceback.format_exc())
            print_log(since=started)
        print(f"check {name} ... {results[name]} ({time.time() - started:.0f} s)")
        if results[name] == "FAILED" and name.startswith("host::install::"):
            break
    outcomes = list(results.values())
    passed, failed = outcomes.count("ok"), outcomes.count("FAILED")
    verdict = "FAILED" if failed else "ok"
    print(f"host result: {verdict}. {passed} passed; {failed} failed")


try:
    main()
finally:
    # Powering off must not cut off the last lines. After an exception, the unit's FailureAction does it.
    termios.tcdrain(1)
subprocess.run(["systemctl", "poweroff", "--force"], check=True)
