"""5,000 OPC UA tags at 10 Hz, through takt-edge into the log.

asyncua has the nodes, the session and the subscription. It cannot encode 50,000 values a second,
so NumPy does that for it. Every value differs, and is looked for in what the edge sent.
"""

import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from asyncua import ua
from asyncua.ua.object_ids import ObjectIds

from harness.opcua import UaServer, address
from harness.plant import Plant
from harness.process import wait_until
from harness.readings import readings
from harness.rows import Timing
from harness.servers import run_mosquitto

TAGS = 5000
RATE_HZ = 10
SCANS = 200
# A MonitoredItemNotification with a Double, a source time and a server time.
ITEM = np.dtype(
    [
        ("handle", "<u4"),
        ("mask", "u1"),
        ("type", "u1"),
        ("value", "<f8"),
        ("source", "<i8"),
        ("server", "<i8"),
    ]
)
EPOCH_TICKS = 116_444_736_000_000_000


class Scans:
    """Stands in for a subscription's queues, and is as deep as the edge asked for."""

    def __init__(self, subscription: Any) -> None:
        items = subscription.monitored_item_srv._monitored_items.values()
        by_name = {item.read_value_id.NodeId.Identifier: item for item in items}
        self._handles = [by_name[f"t{tag}"].client_handle for tag in range(TAGS)]
        self._queue: deque[bytes] = deque(maxlen=min(item.queue_size for item in items))
        subscription._triggered_datachanges = self._queue
        subscription._pop_triggered_datachanges = self._pop

    def push(self, scan: int) -> None:
        items = np.zeros(TAGS, ITEM)
        items["handle"], items["mask"], items["type"] = self._handles, 0b1101, 11
        items["value"] = scan * TAGS + np.arange(TAGS)
        # Each tag has a time of its own, as when a gateway polls them in turn.
        items["source"] = items["server"] = EPOCH_TICKS + time.time_ns() // 100 - np.arange(TAGS)
        self._queue.append(TAGS.to_bytes(4, "little") + items.tobytes() + bytes(4))

    def _pop(self, result: Any, _limit: object) -> int:
        if not self._queue:
            return 0
        kind = ua.FourByteNodeId(ua.Int32(ObjectIds.DataChangeNotification_Encoding_DefaultBinary))
        scan = ua.ExtensionObject(kind, ua.ByteString(self._queue.popleft()))
        result.NotificationMessage.NotificationData.append(scan)
        return TAGS


def rows(work: Path) -> Iterator[Timing]:
    with run_mosquitto(work) as mqtt, Plant(work, mqtt) as plant, UaServer() as server:
        names = [f"t{tag}" for tag in range(TAGS)]
        server.add(dict.fromkeys(names, -1.0))
        plant.configure("[assets.line]")
        plant.start()
        client, topic = plant.client(), plant.topic("line", "readings/+")
        client.subscribe(topic)
        edge = plant.start_edge(
            '[sources.plc]\nasset = "line"\n[sources.plc.opcua]\n'
            f'url = "{server.url}"\nsecurity = "none"\nperiod_ms = {1000 // RATE_HZ}\n'
            + "".join(f'tags.{name} = "{address(name)}"\n' for name in names)
        )
        wait_until(lambda: any(it.tables for it in readings(client.messages(topic))), "a first row")
        scans = Scans(*server.subscriptions())
        start_s, cpu_s = time.monotonic(), edge.cpu_seconds()
        for scan in range(SCANS):
            time.sleep(max(0, start_s + scan / RATE_HZ - time.monotonic()))
            scans.push(scan)
        share = (edge.cpu_seconds() - cpu_s) / (time.monotonic() - start_s)
        time.sleep(2)
        if edge.terminate() != 0:
            raise RuntimeError(edge.log_tail())
        found = readings(client.messages(topic))
    seen = np.zeros((SCANS, TAGS), bool)
    for table in (table for reading in found for table in reading.tables):
        for name, values in table.columns.items():
            for value in values:
                scan, tag = divmod(int(value), TAGS)
                if value >= 0 and name == names[tag]:
                    seen[scan, tag] = True
    name = f"OPC UA, {TAGS:,} tags at {RATE_HZ} Hz"
    lost = int((~seen).sum())
    yield Timing(name=f"{name}: lost", ours=lost, unit="values", higher_is_better=False, target=0)
    yield Timing(name=f"{name}: CPU", ours=100 * share, unit="% of a core", higher_is_better=False)
