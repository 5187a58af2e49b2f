"""A real systemd user manager for one test, with its own home, mounts and control group. It needs root."""

import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from tests.support.launchers import eventually

_PROGRAM = "/lib/systemd/systemd"
# A user manager runs only where /run says that systemd booted the machine. It sees no control group but its own.
_START = f"""
echo $$ > "$1/cgroup.procs"
exec unshare --mount --cgroup sh -ec '
    mount -t tmpfs none /run; mkdir -p /run/systemd/system
    umount -R /sys/fs/cgroup; mount -t cgroup2 none /sys/fs/cgroup
    exec {_PROGRAM} --user'
"""


def _new_control_group():
    roots = [Path(one.mountpoint) for one in psutil.disk_partitions(all=True) if one.fstype == "cgroup2"]
    if not (roots and os.path.exists(_PROGRAM) and os.access(roots[0], os.W_OK)):
        pytest.skip("needs systemd, and the right to make a control group")
    if subprocess.run(["unshare", "--mount", "--cgroup", "true"], capture_output=True).returncode:
        pytest.skip("needs the right to make namespaces")
    (group := roots[0] / f"limpet-test-{os.urandom(4).hex()}").mkdir()
    return group


@contextmanager
def user_manager(home, runtime):
    """Yields a function that runs `systemctl --user`. With XDG_RUNTIME_DIR set to `runtime`, so can any program."""
    group = _new_control_group()
    environment = {"HOME": str(home), "XDG_RUNTIME_DIR": str(runtime), "PATH": "/usr/bin:/bin"}

    def control(*words):
        return subprocess.run(["systemctl", "--user", *words], env=environment, capture_output=True, text=True).stdout

    manager = subprocess.Popen(["sh", "-ec", _START, "sh", group], env=environment, start_new_session=True)
    try:
        eventually(lambda: manager.poll() is not None or control("is-active", "default.target") == "active\n")
        assert manager.poll() is None
        yield control
    finally:
        manager.terminate()
        manager.wait()
        eventually(lambda: "populated 0" in (group / "cgroup.events").read_text())
        for folder, _, _ in os.walk(group, topdown=False):
            os.rmdir(folder)
