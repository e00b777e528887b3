"""The plant that the faults befall: its brokers, links, services, edges and machines."""

import secrets
import threading
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Self

from faults.ear import Ear
from faults.machines import PERIOD_S, FocasLoop, JsonLoop, Lathe
from faults.record import HIGHEST, LIFETIME_S, LOWEST, MAX_STEP
from harness import lathe, maker
from harness.plant import SERVICES, Plant, Service
from harness.process import wait_until
from harness.proxy import Proxy
from harness.servers import run_kafka, run_mosquitto

REPLICAS = (*SERVICES, "archive")
LATHES = ("lathe1", "lathe2", "lathe3")
# A command lowers it to advisory at the start.
LOWERED = "lathe2"
# The assets of the edge that is killed. The other edge has lathe3, and lives through the run.
MORTAL = ("lathe1", "lathe2", "maker2")
MOSQUITTO_QUEUE = 200
ARCHIVE = "[archive]\nflush_s = 4\n"
KAFKA = {
    "zookeeper.session.timeout.ms": 6000,
    "zookeeper.connection.timeout.ms": 60_000,
    "replica.lag.time.max.ms": 6000,
    "replica.fetch.backoff.ms": 200,
    "offsets.topic.num.partitions": 3,
    "num.network.threads": 1,
    "num.io.threads": 2,
    "background.threads": 2,
    "log.index.size.max.bytes": 1 << 16,
}
RECOVERY_S = 400


def train(folder: Path) -> Path:
    """The lathes' model and the makers', each in a folder within this one."""
    for name in ("lathe", "maker"):
        (folder / name).mkdir(parents=True)
    lathe.train(folder / "lathe")
    options = ("--rate", 1 / PERIOD_S, "--method", "linear", "--ignore", "idle", *maker.COLUMNS)
    maker.train_on_steps(folder / "maker", options=options)
    return folder


def lathe_tables(models: Path, lifetime_s: float = LIFETIME_S) -> str:
    tables = (lathe.asset(models / "lathe" / "model", name=name) for name in LATHES)
    return "".join(f"{table}lifetime_s = {lifetime_s}\n" for table in tables)


class Stand:
    """`takt` runs every service. In a cluster, each has a second replica that runs apart."""

    def __init__(
        self,
        folder: Path,
        models: Path,
        seed: int,
        *,
        cluster: bool,
        lifetime_s: float = LIFETIME_S,
    ) -> None:
        self.cluster = cluster
        self.memory: list[tuple[float, str, int, float]] = []
        """Samples of time, process, its id, and megabytes."""
        self._folder, self._models, self._seed, self._lifetime_s = folder, models, seed, lifetime_s
        self._stack, self._stop = ExitStack(), threading.Event()

    def __enter__(self) -> Self:
        with self._stack:
            self._start_takt()
            self._start_machines()
            self._stack = self._stack.pop_all()
        return self

    def __exit__(self, *failure: object) -> None:
        self._stack.__exit__(*failure)  # type: ignore[arg-type]

    def __getitem__(self, name: str) -> Service:
        return self.plant[name]

    def _start_takt(self) -> None:
        keep, folder, settings = self._stack.enter_context, self._folder, ""
        mosquitto = kafka = None
        if self.cluster:
            queue = {"max_queued_messages": MOSQUITTO_QUEUE}
            mosquitto = self.mosquitto = keep(run_mosquitto(folder, queue))
            kafka = self.kafka = keep(run_kafka(folder, more=KAFKA, count=3))
            settings = "partitions = 2\n"
        plant = self.plant = keep(Plant(folder, mosquitto, kafka))
        names = ("edge", "steady", *["bridge"] * self.cluster)
        self.links = {name: keep(Proxy(plant.mqtt_port)) for name in names}
        settings += ARCHIVE + lathe_tables(self._models, self._lifetime_s)
        for name in ("maker1", "maker2"):
            settings += f"""[assets.{name}.control]\nmodel = "{self._models}/maker/model"
                mode = "auto"\ntarget = {maker.TARGET}
                min = {LOWEST}\nmax = {HIGHEST}\nmax_step = {MAX_STEP}
                lifetime_s = {LIFETIME_S}\n"""
        plant.configure(settings, mqtt_url=self.links["bridge"].url if self.cluster else None)
        plant.start(wait=False)
        self.wait_whole()
        for service in REPLICAS * self.cluster:
            plant.start(service, wait=False)
        self.wait_whole()

    def _start_machines(self) -> None:
        keep, plant = self._stack.enter_context, self.plant
        self.lathes = {
            name: keep(Lathe(name, 10 * self._seed + number)) for number, name in enumerate(LATHES)
        }
        self.json_loop, self.focas_loop = JsonLoop("maker1"), FocasLoop("maker2", plant.folder)
        self.client = plant.client()
        self.ear = Ear(plant, self.client, self.lathes, self.json_loop)
        wait_until(lambda: LOWERED in self.ear.jobs, "a status", RECOVERY_S)
        wait_until(self._set_modes, "the lowered mode", RECOVERY_S, 1)
        worker = threading.Thread(target=self._work)
        worker.start()
        self._stack.callback(worker.join)
        self._stack.callback(self._stop.set)
        mortal = [self.lathes["lathe1"], self.lathes["lathe2"], self.focas_loop]
        for name, sources in (("edge", mortal), ("steady", [self.lathes["lathe3"]])):
            plant.start_edge(
                "".join(it.source() for it in sources),  # type: ignore[attr-defined]
                name=name,
                mqtt_url=self.links[name].url,
                env={"STANDIN_FOLDER": str(plant.folder)},
                wait=False,
            )
        self.recover()

    def _work(self) -> None:
        due = time.monotonic()
        while not self._stop.wait(max(due - time.monotonic(), 0)):
            due = max(due + PERIOD_S, time.monotonic() + PERIOD_S / 2)
            self.json_loop.step(self.client, self.plant.topic("maker1", "tags"))
            self.focas_loop.step()
            if len(self.focas_loop.truthful) % 20 == 0:
                for name, service in list(self.plant.services.items()):
                    if megabytes := service.memory_mb():
                        self.memory.append((time.time(), name, service.pid, megabytes))

    def _set_modes(self) -> bool:
        """Does what an operator would after a lost checkpoint. True if there was nothing to do."""
        wrong = [
            asset
            for asset, job in list(self.ear.jobs.items())
            if "`mode` command" in (job["reason"] or "")
            or (asset == LOWERED and job["mode"] == "auto" and "edge" not in self.plant.services)
        ]
        for asset in wrong:
            command = {"id": secrets.token_hex(8), "expires_at": (time.time() + 30) * 1000}
            command |= {"command": "mode", "mode": "advisory" if asset == LOWERED else "auto"}
            self.client.publish(self.plant.topic(asset, "commands"), command, wait=False)
        return not wrong

    def recover(self) -> tuple[float, float]:
        """Waits for work on samples from now on. Gives how long verdicts took, and setpoints."""
        since = time.time()
        recovery = self.ear.expect()
        try:
            wait_until(
                lambda: self._set_modes() and not recovery.awaited(), "recovery", RECOVERY_S, 0.3
            )
        except TimeoutError as error:
            error.add_note(f"still awaited: {recovery.awaited()}; statuses: {self.ear.jobs}")
            raise
        return max(recovery.judged.values()) - since, max(recovery.steered.values()) - since

    def wait_whole(self) -> None:
        """Until every process is ready, and every replica has its share of the work."""
        for name, service in self.plant.services.items():
            if name != "twin":
                wait_until(partial(_is_at_work, service), f"{name} to be at work", RECOVERY_S, 0.4)


def _is_at_work(service: Service) -> bool:
    if not service.running:
        raise RuntimeError(f"{service.name} ended with status {service.wait()}")
    if not service.ready():
        return False
    return service.name not in REPLICAS or "takt_lag_records{" in service.get("/metrics")[1]
