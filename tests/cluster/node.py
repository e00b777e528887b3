"""One Kubernetes node with its control plane, inside the namespaces that `__main__` makes.

It has no kube-proxy, which would change the whole machine's connection tracking, and no DNS.
"""

import json
import os
import secrets
import socket
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from cluster.image import SANDBOX
from harness import programs
from harness.locked import Authority
from harness.process import Process, free_port, listening, wait_until

NAME = "node"
# A second address of the namespace's loopback device, which pods can reach.
ADDRESS = "10.77.0.1"
CNI = "/usr/lib/cni"
PLUGINS = "/var/lib/plugins"
# What the kubelet would set for the whole machine. It is shown private files that say so already.
KERNEL = {
    "vm/overcommit_memory": 1,
    "vm/panic_on_oom": 0,
    "kernel/panic": 10,
    "kernel/panic_on_oops": 1,
    "kernel/keys/root_maxkeys": 1_000_000,
    "kernel/keys/root_maxbytes": 25_000_000,
}


@cache
def tools() -> list[Path]:
    """The folders of the node's programs. Installing Debian's containerd would start a daemon."""
    packages = {"kubernetes-server": "1.34", "kubernetes-client": "1.34", "etcd": "3.4"}
    folders = [programs.conda(*package) / "bin" for package in packages.items()]
    return [*folders, programs.debian("usr/bin/containerd", "containerd").parent]


def kernel_settings() -> dict[str, str]:
    return {name: Path("/proc/sys", name).read_text() for name in KERNEL}


def run(*command: str | Path, given: str | None = None) -> str:
    done = subprocess.run(command, input=given, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise RuntimeError(f"{command} ended with {done.returncode}\n{done.stdout}{done.stderr}")
    return done.stdout


def kubectl(*words: str | Path, given: str | None = None) -> str:
    return run("kubectl", *words, given=given)


def listed(kind: str, *options: str) -> list[Any]:
    return list(json.loads(kubectl("get", kind, "--output=json", *options))["items"])


def create(kind: str, name: str, **fields: object) -> None:
    """An object of the core API."""
    made = {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, **fields}
    kubectl("create", "--filename=-", given=json.dumps(made))


def _succeeds(*command: str) -> bool:
    return subprocess.run(command, capture_output=True, check=False).returncode == 0


def _json(file: Path, content: object) -> Path:
    file.write_text(json.dumps(content))
    return file


def shut_in(work: Path) -> None:
    """Hides the folders and kernel settings that a node would write to."""
    here = os.readlink("/proc/self/ns/mnt")
    if os.environ.get("TAKT_TEST_OUTSIDE", here) == here:
        raise RuntimeError("these tests run only through `tests/run cluster`")
    os.environ["PATH"] = ":".join([*map(str, tools()), os.environ["PATH"]])
    for folder in ("/run", "/var/lib", "/var/log"):
        run("mount", "-t", "tmpfs", "tmpfs", folder)
    for name, value in KERNEL.items():
        private = work / name.replace("/", ".")
        private.write_text(f"{value}\n")
        run("mount", "--bind", private, f"/proc/sys/{name}")
    socket.sethostname(NAME)
    run("ip", "link", "set", "lo", "up")
    run("ip", "address", "add", f"{ADDRESS}/32", "dev", "lo")


class Node:
    def __init__(self, work: Path, stack: ExitStack) -> None:
        self.work, self._stack = work, stack
        self.processes: list[Process] = []

    def start(self, program: str, options: Mapping[str, object]) -> Process:
        flags = [f"--{name}={value}" for name, value in options.items()]
        # Ctrl-C must not reach it, or its containers could not be removed.
        self.processes.append(process := Process(program, ["setsid", program, *flags], self.work))
        self._stack.callback(process.kill)
        return process

    def start_control_plane(self) -> None:
        authority, token = Authority(self.work / "ca"), secrets.token_hex(16)
        certificate, key = authority.issue("apiserver")
        (self.work / "tokens").write_text(f"{token},admin,1,system:masters\n")
        etcd_port, port = free_port(), free_port()
        etcd = f"http://{ADDRESS}:{etcd_port}"
        urls = {"listen-client-urls": etcd, "advertise-client-urls": etcd}
        store = self.start("etcd", {"data-dir": "/var/lib/etcd", **urls})
        store.wait_until(lambda: listening(etcd_port), "listen")
        options = {
            "etcd-servers": etcd,
            "bind-address": ADDRESS,
            "advertise-address": ADDRESS,
            "secure-port": port,
            "tls-cert-file": certificate,
            "tls-private-key-file": key,
            "token-auth-file": "tokens",
            "authorization-mode": "RBAC",
            "service-account-issuer": "https://node",
            "service-account-key-file": certificate,
            "service-account-signing-key-file": key,
            "service-cluster-ip-range": "10.79.0.0/24",
            "endpoint-reconciler-type": "none",
            "kubelet-preferred-address-types": "InternalIP",
        }
        self.start("kube-apiserver", options)
        server = {
            "server": f"https://{ADDRESS}:{port}",
            "certificate-authority": str(authority.file),
        }
        login = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": NAME, "cluster": server}],
            "users": [{"name": NAME, "user": {"token": token}}],
            "contexts": [{"name": NAME, "context": {"cluster": NAME, "user": NAME}}],
            "current-context": NAME,
        }
        _json(self.work / "kubeconfig", login).chmod(0o600)
        os.environ["KUBECONFIG"] = str(self.work / "kubeconfig")
        os.environ["KUBECACHEDIR"] = str(self.work / "kubectl")
        wait_until(lambda: _succeeds("kubectl", "get", "--raw=/readyz"), "the API server", 180, 1)
        shared = {"kubeconfig": "kubeconfig", "leader-elect": False, "secure-port": 0}
        self.start("kube-controller-manager", shared | {"flex-volume-plugin-dir": PLUGINS})
        self.start("kube-scheduler", shared)

    def start_containerd(self) -> None:
        (self.work / "cni").mkdir()
        addresses = {
            "type": "host-local",
            "subnet": "10.78.0.0/24",
            "routes": [{"dst": "0.0.0.0/0"}],
        }
        plugins = [{"type": "ptp", "ipam": addresses}]
        _json(
            self.work / "cni/pods.conflist",
            {"cniVersion": "1.0.0", "name": "pods", "plugins": plugins},
        )
        (self.work / "containerd.toml").write_text(f"""
            version = 2
            root = "{self.work}/containerd"
            disabled_plugins = ["io.containerd.internal.v1.opt"]
            [plugins."io.containerd.grpc.v1.cri"]
            sandbox_image = "{SANDBOX}"
            restrict_oom_score_adj = true
            disable_apparmor = true
            # Pods stay within the test's own control group, so their own limits are not enforced.
            disable_cgroup = true
            cni = {{ bin_dir = "{CNI}", conf_dir = "{self.work}/cni" }}
        """)
        daemon = self.start("containerd", {"config": "containerd.toml"})
        daemon.wait_until(lambda: _succeeds("ctr", "version"), "answer")
        for file in self.work.glob("*.tar"):
            run("ctr", "--namespace=k8s.io", "images", "import", file)
        self._stack.callback(self._remove_containers)

    @staticmethod
    def _remove_containers() -> None:
        """Killing them with the namespaces would leave their control groups behind."""
        tasks = ("ctr", "--namespace=k8s.io", "tasks")
        for task in run(*tasks, "list", "--quiet").split():
            _succeeds(*tasks, "delete", "--force", task)

    def start_kubelet(self) -> None:
        settings = {
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "address": ADDRESS,
            "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
            "authorization": {"mode": "AlwaysAllow"},
            # It then fails rather than change a setting that `KERNEL` lacks.
            "protectKernelDefaults": True,
            "cgroupDriver": "cgroupfs",
            "cgroupsPerQOS": False,
            "enforceNodeAllocatable": [],
            "failSwapOn": False,
            "makeIPTablesUtilChains": False,
            "oomScoreAdj": int(Path("/proc/self/oom_score_adj").read_text()),
            "resolvConf": "",
            "imageGCHighThresholdPercent": 100,
            "evictionHard": {"memory.available": "1Mi"},
            "volumePluginDir": PLUGINS,
        }
        file = _json(self.work / "kubelet.json", settings)
        self.start("kubelet", {"config": file, "kubeconfig": "kubeconfig", "node-ip": ADDRESS})

        def takes_pods() -> bool:
            untainted = [node for node in listed("nodes") if not node["spec"].get("taints")]
            return bool(untainted and listed("serviceaccounts"))

        wait_until(takes_pods, "the node to be ready", 180, 1)


@contextmanager
def run_node(work: Path) -> Iterator[Node]:
    """It has the images that are in `work`, and `kubectl` and Helm point at it."""
    with ExitStack() as stack:
        node = Node(work, stack)
        try:
            node.start_containerd()
            node.start_control_plane()
            node.start_kubelet()
        except Exception as error:
            error.add_note("\n".join(process.log_tail() for process in node.processes))
            raise
        yield node
