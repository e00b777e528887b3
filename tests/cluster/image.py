"""Builds deploy/Dockerfile around the programs of `TAKT_BIN`, and pulls nothing."""

import os
import subprocess
from pathlib import Path

from harness.cache import TESTS, once
from harness.commands import binary, takt

SANDBOX = "localhost/sandbox:1"


def base() -> Path:
    """The files of a least Debian, which stands in for the official image."""

    def bootstrap(folder: Path) -> None:
        command = ["debootstrap", "--variant=minbase", "bookworm", "root"]
        subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        for package in folder.glob("root/var/cache/apt/archives/*.deb"):
            package.unlink()

    return once("debian", "bookworm minbase", bootstrap) / "root"


def build(work: Path) -> None:
    """Writes takt.tar and sandbox.tar, the process that holds a pod's namespaces."""
    storage = [f"--root={work}/buildah", f"--runroot={work}/buildah-run", "--storage-driver=vfs"]
    (work / "containers.conf").write_text(f'network.network_config_dir = "{work}/buildah-cni"')
    env = {**os.environ, "CONTAINERS_CONF": str(work / "containers.conf")}

    def buildah(*words: str | Path) -> str:
        # It would otherwise leave a cache in /var/lib.
        hidden = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs tmpfs /var/lib && "$@"', "sh"]
        return subprocess.check_output(
            [*hidden, "buildah", *storage, *words], env=env, text=True
        ).strip()

    print("Building the image", flush=True)
    debian = buildah("from", "scratch")
    buildah("add", "--quiet", debian, base(), "/")
    buildah("config", "--env=PATH=/usr/local/bin:/usr/sbin:/usr/bin", debian)
    buildah("config", '--entrypoint=["sleep", "infinity"]', debian)
    buildah("commit", "--quiet", "--rm", debian, SANDBOX)

    root, programs = TESTS.parent, work / "programs"
    subprocess.run([root / "deploy" / "gather", binary("takt").parent, programs], check=True)
    name = f"localhost/takt:{takt('--version').stdout.split()[-1]}"
    buildah(
        *["build", "--pull-never", "--isolation=chroot", f"--tag={name}"],
        *[f"--build-arg=BASE_IMAGE={SANDBOX}", f"--build-context=programs={programs}"],
        *[f"--file={root}/deploy/Dockerfile", str(root)],
    )
    for image, file in ((name, "takt.tar"), (SANDBOX, "sandbox.tar")):
        buildah("push", "--quiet", image, f"docker-archive:{work / file}:{image}")
