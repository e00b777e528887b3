"""Runs Helm on Takt's chart."""

import json
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from harness import programs
from harness.cache import TESTS

CHART = TESTS.parent / "helm" / "takt"


class HelmError(Exception):
    pass


def program() -> Path:
    return programs.conda("kubernetes-helm", "4.2.0") / "bin" / "helm"


def helm(*words: str | Path, values: Mapping[str, Any] | None = None) -> str:
    """Its standard output. `values` go on top of any files among the words."""
    command = [program(), *words, *(["--values=-"] if values else [])]
    given = json.dumps(values)
    done = subprocess.run(command, input=given, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise HelmError(done.stderr + done.stdout)
    return done.stdout


def render(
    *files: Path, values: Mapping[str, Any] | None = None, chart: Path = CHART
) -> dict[str, Any]:
    """The objects of a release named takt, by `Kind/name`."""
    text = helm("template", "takt", chart, *(f"--values={file}" for file in files), values=values)
    objects = filter(None, yaml.safe_load_all(text))
    return {f"{found['kind']}/{found['metadata']['name']}": found for found in objects}
