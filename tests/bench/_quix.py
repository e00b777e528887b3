"""Breakage on Quix Streams, with dtaidistance and onnxruntime: `python -m bench._quix ...`.

Every fourth sample it forecasts with Takt's network, and compares the last 16 samples with the
reference by DTW. That is less than Takt does, and its state is a plain dict with no checkpoint.
"""

import os
import sys
from typing import Any

import numpy as np
from dtaidistance import dtw
from quixstreams import Application

from harness import lathe

PAST, EVERY, LIMIT = 16, 4, 60.0


def main(brokers: str, source: str, sink: str, onnx: str) -> None:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    network = onnxruntime.InferenceSession(onnx, options)
    (given,) = network.get_inputs()
    window = np.zeros((1, *given.shape[1:]), np.float32)
    good = np.mean([lathe.cycle(seed) for seed in range(20)], axis=0)
    references = {tool: good[(good[:, 1] == tool) & (good[:, 2] == 1), 0] for tool in (2, 7, 4)}
    machines: dict[bytes, dict[str, Any]] = {}

    def judge(message: Any, key: bytes, *_: object) -> list[dict[str, Any]]:
        values, verdicts = message["values"], []
        tool, cut = values["running"] and values["tool"], machines.get(key)
        if cut is None or cut["tool"] != tool:
            if cut and cut["tool"] and not cut["alarmed"]:
                verdicts.append({"verdict": "ok", "tool": cut["tool"]})
            cut = machines[key] = {"tool": tool, "loads": [], "alarmed": False}
        loads = cut["loads"]
        loads.append(values["spindle_load"])
        if tool and not cut["alarmed"] and len(loads) >= PAST and len(loads) % EVERY == 0:
            seen, expected = np.array(loads[-PAST:]), references[tool][: len(loads)][-PAST:]
            window[0, :, 0], window[0, :, 1] = (seen - expected) / 60, expected / 60
            forecast = network.run(None, {given.name: window})[0]
            distance = dtw.distance_fast(seen, expected, window=4, use_pruning=False)
            if distance + abs(forecast[0, 0]) > LIMIT:
                cut["alarmed"] = True
                verdicts.append({"verdict": "alarm", "tool": tool})
        return verdicts

    app = Application(brokers, consumer_group=source, auto_offset_reset="earliest")
    readings = app.dataframe(app.topic(source, key_deserializer="bytes"))
    readings.apply(judge, expand=True, metadata=True).to_topic(app.topic(sink))
    app.run()


if __name__ == "__main__":
    main(*sys.argv[1:])
