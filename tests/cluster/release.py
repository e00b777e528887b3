"""The chart's release `takt`, with the Secrets and volumes that a plant would give it."""

import shutil
from pathlib import Path
from typing import Any

from cluster.node import NAME, create, kubectl, listed
from harness import helm
from harness.commands import takt
from harness.locked import Authority, password
from harness.process import wait_until

PATIENCE_S = 420


class Release:
    def __init__(self, folder: Path, values: dict[str, Any]) -> None:
        self.folder, self.values = folder, values
        self.store = folder / "store"

    def provide(self, authority: Authority, model: Path) -> str:
        """Gives the console's token. The API server refuses any pod that is not restricted."""
        kubectl("label", "namespace", "default", "pod-security.kubernetes.io/enforce=restricted")
        login = {"password": password("takt"), "ca.crt": authority.file.read_text()}
        for name in ("takt-mqtt", "takt-kafka"):
            create("Secret", name, stringData=login)
        users = self.folder / "users.toml"
        said = takt("user", "add", "wall", "--token", "--file", users).stdout
        kubectl("create", "secret", "generic", "takt-users", f"--from-file={users}")

        shutil.copytree(model, self.folder / "models" / "lathe")
        self.store.mkdir()
        room = {"storage": "1Gi"}
        here = {"key": "kubernetes.io/hostname", "operator": "In", "values": [NAME]}
        for name, claim in (("models", "models"), ("store", "takt-store")):
            volume = {
                "capacity": room,
                "accessModes": ["ReadWriteOnce"],
                "local": {"path": str(self.folder / name)},
                "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [here]}]}},
                "claimRef": {"namespace": "default", "name": claim},
            }
            create("PersistentVolume", name, spec=volume)
        request = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": room}}
        create("PersistentVolumeClaim", "models", spec=request)
        self.values["models"] = {"persistentVolumeClaim": {"claimName": "models"}}
        return next(word for word in said.split() if word.startswith("takt_"))

    def helm(self, verb: str, **changes: object) -> str:
        """`install` or `upgrade`. Only changes that succeed are kept for the next."""
        file, values = helm.CHART / "ci" / "cluster-values.yaml", self.values | changes
        options = (f"--values={file}", "--wait", f"--timeout={PATIENCE_S}s")
        said = helm.helm(verb, "takt", helm.CHART, *options, values=values)
        self.values = values
        return said

    @staticmethod
    def pods(service: str = "") -> list[Any]:
        """Those of the Deployments, or of one, whether or not they are ending."""
        chosen = f",app.kubernetes.io/component={service}" if service else ""
        return listed("pods", f"--selector=pod-template-hash{chosen}")

    def names(self) -> set[str]:
        return {pod["metadata"]["name"] for pod in self.pods()}

    def wait_for(self, count: int, service: str = "", *, ready: bool = True) -> None:
        """Until there are just so many pods, and all are ready, or none is."""

        def settled() -> bool:
            statuses = [pod["status"].get("containerStatuses", [{}]) for pod in self.pods(service)]
            return [status.get("ready") for (status,) in statuses] == [ready] * count

        wait_until(settled, f"{count} pods {service} with ready={ready}", PATIENCE_S, 1)

    @staticmethod
    def logs() -> str:
        return kubectl("logs", "--selector=pod-template-hash", "--prefix", "--tail=1000")
