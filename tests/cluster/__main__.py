"""Builds the image, and runs pytest on this folder in namespaces of its own.

Arguments go to pytest. All that needs the network is fetched first, since those have none.
"""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from cluster import image, node
from harness import helm, programs

PACKAGES = {
    "buildah": "buildah",
    "debootstrap": "debootstrap",
    "runc": "runc",
    "ip": "iproute2",
    f"{node.CNI}/ptp": "containernetworking-plugins",
}
NAMESPACES = "--net --pid --mount --uts --ipc --fork --kill-child --mount-proc"


def main() -> int:
    if os.geteuid() != 0 or not shutil.which("apt-get"):
        sys.exit("the cluster test needs root on Debian")
    if missing := [package for name, package in PACKAGES.items() if not shutil.which(name)]:
        programs.apt_install(*missing)
    for fetch in (helm.program, programs.mosquitto, programs.java, programs.kafka_jars, node.tools):
        fetch()
    with TemporaryDirectory(prefix="takt-node-") as work:
        image.build(Path(work))
        env = {**os.environ, "TAKT_TEST_LOOPBACK": node.ADDRESS, "TAKT_TEST_NODE": work}
        env["TAKT_TEST_OUTSIDE"] = os.readlink("/proc/self/ns/mnt")
        env.pop("TAKT_TEST_KAFKA", None)
        pytest = [sys.executable, "-m", "pytest", f"--basetemp={work}/tests", "--timeout=1500"]
        # The shell stays as process 1, to reap orphans. When it ends, the kernel ends all others.
        inside = ["sh", "-c", '"$@"; exit $?', "sh", *pytest, str(Path(__file__).parent)]
        # On Ctrl-C, pytest is left to take the node down in good order.
        signal.signal(signal.SIGINT, lambda *_: None)
        before = node.kernel_settings()
        status = subprocess.call(["unshare", *NAMESPACES.split(), *inside, *sys.argv[1:]], env=env)
        if node.kernel_settings() != before:
            sys.exit(f"this machine's kernel settings have changed; they were {before}")
    return status


if __name__ == "__main__":
    sys.exit(main())
