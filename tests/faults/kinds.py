"""The kinds of fault.

Each is a generator that yields once Takt can recover: when the fault is over, or as soon as a
replica is dead. What follows is tidied up after the recovery.
"""

import random
import shutil
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from faults.machines import Lathe
from faults.record import LIFETIME_S, Harm
from faults.stand import MORTAL, MOSQUITTO_QUEUE, RECOVERY_S, REPLICAS, Stand
from harness import kafka, lathe
from harness.process import Process, wait_until

# Past a consumer group's session, and a broker's in ZooKeeper.
SESSION_S = 7.0
BLANK = b"\0\xff"
DAY_S = 86_400
TOPICS = dict(zip(REPLICAS, ("results", "readings", "pieces", "scores", "readings"), strict=True))
Course = Iterator[None]
Damage = Callable[[bytes, random.Random], bytes]


@dataclass(frozen=True)
class Kind:
    name: str
    course: Callable[[Stand, random.Random], Course]
    takes: str
    """What it needs to itself. `life` is that of the process `takt`."""
    harms: tuple[Harm, ...] = ()
    assets: tuple[str, ...] = ()
    """Those whose samples it may harm. None means all."""
    reach_s: float | None = None
    """How long before it began samples may be lost. By default, all that were not yet archived."""
    weight: float = 1


def flip(content: bytes, dice: random.Random) -> bytes:
    """One bit of a byte that is in use, but for a checkpoint's version."""
    while content[at := dice.randrange(2, len(content))] in BLANK:
        pass
    return content[:at] + bytes([content[at] ^ 1 << dice.randrange(8)]) + content[at + 1 :]


def tear(content: bytes, dice: random.Random) -> bytes:
    """Up to 16 KiB of what is in use are cut off."""
    used = len(content.rstrip(BLANK))
    return content[: used - dice.randint(1, min(16 << 10, used // 2))]


def _spoil(file: Path, damage: Damage, dice: random.Random) -> None:
    file.write_bytes(damage(file.read_bytes(), dice))


@contextmanager
def _frozen(process: Process) -> Iterator[None]:
    process.send(signal.SIGSTOP)
    try:
        yield
    finally:
        process.send(signal.SIGCONT)


@contextmanager
def _dead(process: Process) -> Iterator[None]:
    process.kill()
    yield
    process.start()


@contextmanager
def _cut(stand: Stand, link: str) -> Iterator[None]:
    stand.links[link].cut()
    yield
    stand.links[link].restore()


def lose_replica(name: str, stand: Stand, dice: random.Random) -> Course:
    with _dead(stand[name]):
        yield


def restart(name: str, stand: Stand, dice: random.Random) -> Course:
    with _dead(stand[name]):
        time.sleep(dice.uniform(0, 1))
    yield


def freeze(name: str, stand: Stand, dice: random.Random) -> Course:
    with _frozen(stand[name]):
        time.sleep(SESSION_S + dice.uniform(1, 3))
    yield


def scale(name: str, stand: Stand, dice: random.Random) -> Course:
    if status := stand[name].terminate():
        raise RuntimeError(f"{name} answered SIGTERM with status {status}")
    time.sleep(dice.uniform(1, 3))
    stand[name].start()
    yield


def fill_disk(name: str, stand: Stand, dice: random.Random) -> Course:
    stand[name].limit_files(0)
    time.sleep(dice.uniform(4, 7))
    stand[name].limit_files(None)
    yield


def cut_link(link: str, stand: Stand, dice: random.Random) -> Course:
    with _cut(stand, link):
        time.sleep(dice.uniform(1, 8))
    yield


def stall_link(link: str, stand: Stand, dice: random.Random) -> Course:
    stand.links[link].stall()
    time.sleep(dice.uniform(3, 11))
    stand.links[link].restore()
    yield


def kill_mosquitto(stand: Stand, dice: random.Random) -> Course:
    with _dead(stand.mosquitto):
        time.sleep(dice.uniform(0, 3))
    yield


def overflow_mosquitto(stand: Stand, dice: random.Random) -> Course:
    def overflows() -> int:
        return stand.mosquitto.log().count("messages are being dropped")

    def flood() -> bool:
        for _ in range(MOSQUITTO_QUEUE + 20):
            stand.client.publish(
                stand.plant.topic("maker1", "tags"), {"values": {"x": 1}}, wait=False
            )
        time.sleep(2)
        return overflows() > before

    before = overflows()
    with _cut(stand, "bridge"):
        wait_until(flood, "Mosquitto to drop messages")
    yield


def _leader(stand: Stand, dice: random.Random) -> Process:
    return kafka.leader(stand.kafka, f"takt.{stand.plant.site}.readings", dice.randrange(2))


def _wait_in_sync(stand: Stand, count: int) -> None:
    wait_until(lambda: len(kafka.in_sync(stand.kafka)) == count, "Kafka's replicas", RECOVERY_S, 1)


def kill_leader(stand: Stand, dice: random.Random) -> Course:
    with _dead(_leader(stand, dice)):
        yield
        _wait_in_sync(stand, 2)
    _wait_in_sync(stand, 3)


def freeze_leader(stand: Stand, dice: random.Random) -> Course:
    with _frozen(_leader(stand, dice)):
        time.sleep(SESSION_S + dice.uniform(1, 3))
    yield
    _wait_in_sync(stand, 3)


@contextmanager
def _both_away(stand: Stand, name: str) -> Iterator[None]:
    """Neither replica works, and whichever goes on must do so from the checkpoints."""
    with _frozen(stand["takt"]), _dead(stand[name]):
        time.sleep(SESSION_S)
        yield


def pass_consumer(name: str, stand: Stand, dice: random.Random) -> Course:
    with _both_away(stand, name):
        kafka.empty_topic(stand.kafka, f"takt.{stand.plant.site}.{TOPICS[name]}")
    yield


def spoil_checkpoints(
    name: str, damage: Damage | None, stand: Stand, dice: random.Random
) -> Course:
    """The newest of each asset is followed by a damaged copy. With no `damage`, all are removed."""
    topic = f"takt.{stand.plant.site}.checkpoints.{'archive.' * (name == 'archive')}{TOPICS[name]}"
    with _both_away(stand, name):
        newest = {
            (it.partition, it.key): it for it in kafka.read_topic(stand.kafka, topic, last=12)
        }
        spoilt = [
            replace(it, value=damage(it.value, dice) if damage else None)
            for it in newest.values()
            if it.value and len(it.value) > 4 and (damage or b"/" not in (it.key or b""))
        ]
        kafka.write_topic(stand.kafka, topic, spoilt)
    yield


def boot_offline(damage: Damage | None, stand: Stand, dice: random.Random) -> Course:
    """The edge dies with a backlog, and boots with no network."""
    with _cut(stand, "edge"):
        time.sleep(dice.uniform(4, 6))
        with _dead(stand["edge"]):
            if damage:
                _spoil(stand.plant.folder / "edge-data" / "spool.redb", damage, dice)
        time.sleep(2)
    yield


def spoil_journal(damage: Damage, stand: Stand, dice: random.Random) -> Course:
    with _dead(stand["takt"]):
        _spoil(stand.plant.folder / "plant-data" / "journal.redb", damage, dice)
    yield


def backlog(seconds: int, stand: Stand, dice: random.Random) -> Course:
    """The lathe gives that much work at once, while its edge is cut off."""
    rows, edge = seconds * lathe.RATE_HZ, stand["steady"]
    with _cut(stand, "steady"):
        stand.lathes["lathe3"].owed += rows
        # A row is five numbers of eight bytes.
        wait_until(lambda: edge.metric("takt_edge_spool_bytes") > 40 * rows, "it", 600, 0.5)
        time.sleep(2 * LIFETIME_S)
    yield


def set_clocks(error_s: float | None, stand: Stand, dice: random.Random) -> Course:
    """Of an adapter and of a JSON publisher, for a while. With no `error_s` they show 1970."""
    adapter = stand.lathes["lathe3"]
    step_s = error_s or 1000 - adapter.clock()
    adapter.step_clock(step_s)
    stand.json_loop.clock_error_s = error_s or 1000 - time.time()
    time.sleep(dice.uniform(4, 6))
    # An adapter's small step forward is a pause to Takt, so a small step back stays.
    if abs(step_s) >= DAY_S:
        adapter.step_clock(-step_s)
    stand.json_loop.clock_error_s = 0
    yield


def claim_twice(stand: Stand, dice: random.Random) -> Course:
    shutil.rmtree(stand.plant.folder / "twin-data", ignore_errors=True)
    with Lathe("lathe3", 0, decoy=True) as decoy:
        twin = stand.plant.start_edge(decoy.source(), name="twin", wait=False)
        time.sleep(dice.uniform(5, 8))
        twin.kill()
    yield


def _damaged(
    name: str, course: Callable[..., Course], *about: object, **more: object
) -> list[Kind]:
    ways = (("torn tail", tear), ("flipped byte", flip))
    return [Kind(f"{name}: {way}", partial(course, it), *about, **more) for way, it in ways]  # type: ignore[arg-type]


def _each(
    name: str,
    course: Callable[..., Course],
    takes: str,
    *harms: Harm,
    of: tuple[str, ...] = REPLICAS,
) -> list[Kind]:
    """One for each service. Together they are as likely as two other kinds."""
    return [
        Kind(f"{name} ({it})", partial(course, it), f"{it} {takes}", harms, weight=2 / len(of))
        for it in of
    ]


def _spoilt(damage: Damage | None) -> Callable[..., Course]:
    return lambda name, stand, dice: spoil_checkpoints(name, damage, stand, dice)


_LOSS = (Harm.SAMPLES,)
_CLOCK = ("clocks", (Harm.GAP,), ("lathe3",))
_ALL = (Harm.SAMPLES, Harm.VERDICTS, Harm.HEARING)
TWIN = Kind("two edges claim one source", claim_twice, "twin")
HOUR = Kind("an hour's backlog", partial(backlog, 3600), "steady clocks twin", weight=0)

_COMMON = [
    Kind("edge killed", partial(restart, "edge"), "edge", _LOSS, MORTAL, reach_s=3),
    Kind("edge frozen", partial(freeze, "edge"), "edge"),
    Kind("edge boots with no network", partial(boot_offline, None), "edge link", _LOSS, MORTAL, -1),
    *_damaged("spool", boot_offline, "edge link", _LOSS, MORTAL, weight=0.5),
    Kind("disk full (edge)", partial(fill_disk, "edge"), "edge"),
    Kind("link cut (edge)", partial(cut_link, "edge"), "link"),
    Kind("link stalled (edge)", partial(stall_link, "edge"), "link"),
    Kind("link cut (steady edge)", partial(cut_link, "steady"), "steady"),
    Kind("link stalled (steady edge)", partial(stall_link, "steady"), "steady"),
    Kind("clock a day ahead", partial(set_clocks, DAY_S), *_CLOCK, weight=0.5),
    Kind("clock in 1970", partial(set_clocks, None), *_CLOCK, weight=0.5),
    Kind("clock steps back", partial(set_clocks, -4.5), *_CLOCK, weight=0.5),
    TWIN,
]
ONE_MACHINE = [
    *_COMMON,
    Kind("killed (takt)", partial(restart, "takt"), "takt life", (Harm.HEARING,), weight=3),
    Kind("frozen (takt)", partial(freeze, "takt"), "takt", (Harm.HEARING,)),
    Kind("disk full (takt)", partial(fill_disk, "takt"), "takt"),
    *_damaged("journal", spoil_journal, "takt life", _ALL),
]
CLUSTER = [
    *_COMMON,
    *_each("replica dies", lose_replica, ""),
    *_each("killed", restart, ""),
    *_each("frozen", freeze, "", Harm.HEARING),
    *_each("scaled down and up", scale, ""),
    Kind("frozen (takt)", partial(freeze, "takt"), "takt", (Harm.HEARING,), weight=0.5),
    Kind("disk full (archive)", partial(fill_disk, "archive"), "archive"),
    Kind("link cut (bridge)", partial(cut_link, "bridge"), "bridge-link"),
    Kind("link stalled (bridge)", partial(stall_link, "bridge"), "bridge-link", (Harm.HEARING,)),
    Kind("Mosquitto killed", kill_mosquitto, "mosquitto", (Harm.HEARING,)),
    Kind("Mosquitto's queue overflows", overflow_mosquitto, "mosquitto bridge-link"),
    Kind("Kafka leader killed", kill_leader, "kafka", weight=0.4),
    Kind("Kafka leader frozen", freeze_leader, "kafka", weight=0.4),
    *(
        replace(kind, weight=kind.weight / 4)
        for kind in (
            *_each("retention passes", pass_consumer, "takt kafka", *_ALL),
            *_each("checkpoints: torn tail", _spoilt(tear), "takt kafka", Harm.HEARING),
            *_each("checkpoints: flipped byte", _spoilt(flip), "takt kafka", Harm.HEARING),
            *_each("checkpoints lost", _spoilt(None), "takt kafka", *_ALL[1:], of=REPLICAS[1:4]),
        )
    ),
]
