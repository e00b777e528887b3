"""The dashboards' queries, with Grafana's variables filled in. No Grafana runs."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from harness.cache import TESTS

FOLDER = TESTS.parent / "deploy" / "grafana"


@dataclass(frozen=True)
class Query:
    name: str
    """DASHBOARD/PANEL/LETTER"""
    text: str

    def about(self, site: str, asset: str = ".+") -> str:
        periods = {"__range": "5m", "__interval": "2s", "__rate_interval": "10s"}
        variables = {"site": site, "asset": asset, **periods}
        return re.sub(r"\$(\w+)", lambda found: variables[found[1]], self.text)


def dashboards() -> dict[str, Any]:
    files = sorted((FOLDER / "dashboards").glob("*.json"))
    return {file.stem: json.loads(file.read_text(encoding="utf-8")) for file in files}


def queries() -> Iterator[Query]:
    """Those of panels and annotations, and the selector of each variable."""
    for name, page in dashboards().items():
        for panel in page["panels"]:
            for target in panel.get("targets", []):
                yield Query(f"{name}/{panel['title']}/{target['refId']}", target["expr"])
        for annotation in page["annotations"]["list"]:
            yield Query(f"{name}/annotation/{annotation['name']}", annotation["expr"])
        for variable in page["templating"]["list"]:
            if found := re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]):
                having = f"count by ({found[2]}) ({found[1]}) unless on ({found[2]}) vector(1)"
                yield Query(f"{name}/variable/{variable['name']}", having)


def query(name: str) -> Query:
    return next(found for found in queries() if found.name == name)
