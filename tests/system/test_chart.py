"""What the chart renders. tests/cluster installs it."""

import json
import re
import tomllib
from pathlib import Path

import pytest
import yaml

from harness import grafana, helm
from harness.cache import TESTS
from harness.commands import takt
from harness.helm import CHART, HelmError
from harness.locked import Authority
from harness.prometheus import ALERTS

SERVICES = ["archive", "bridge", "console", "decide", "score", "segment"]
LEAST = CHART / "ci" / "least-values.yaml"
EVERYTHING = CHART / "ci" / "everything-values.yaml"
EXAMPLES = [LEAST, EVERYTHING, CHART / "examples" / "strimzi.yaml"]


@pytest.fixture(scope="module")
def everything():
    return helm.render(EVERYTHING)


def pods(objects):
    """Each pod's template, by its component."""
    kinds = {"Pod": lambda it: it, "Deployment": lambda it: it["spec"]["template"]}
    found = [kinds[it["kind"]](it) for it in objects.values() if it["kind"] in kinds]
    return {it["metadata"]["labels"]["app.kubernetes.io/component"]: it for it in found}


def settings(objects, service):
    return tomllib.loads(objects[f"ConfigMap/takt-{service}"]["data"]["plant.toml"])


def mount(objects, pod, root, authority, model):
    """Lays the pod's volumes out under `root`, and gives its plant.toml with the paths moved."""
    certificate, key = authority.issue("client")
    secrets = {".crt": certificate.read_text(), ".key": key.read_text(), ".toml": "version = 1"}
    volumes = {volume["name"]: volume for volume in pod["spec"]["volumes"]}
    (container,) = pod["spec"]["containers"]
    for mounted in container["volumeMounts"]:
        volume, folder = volumes[mounted["name"]], root / mounted["mountPath"][1:]
        folder.mkdir(parents=True)
        if "configMap" in volume:
            for name, text in objects[f"ConfigMap/{volume['configMap']['name']}"]["data"].items():
                (folder / name).write_text(text.replace('= "/', f'= "{root}/'))
        for source in volume.get("projected", {}).get("sources", []):
            for item in source["secret"]["items"]:
                (folder / item["path"]).parent.mkdir(exist_ok=True)
                (folder / item["path"]).write_text(secrets.get(Path(item["key"]).suffix, "secret"))
        if mounted["name"] == "models":
            (folder / "lathe1").symlink_to(model)
    return root / container["workingDir"][1:] / "plant.toml"


@pytest.mark.parametrize("values", EXAMPLES, ids=lambda file: file.stem)
def test_it_passes_lint_and_each_pod_s_settings_pass_takt_check(values, tmp_path, lathe_model):
    helm.helm("lint", "--strict", CHART, f"--values={values}")
    objects, authority = helm.render(values), Authority(tmp_path / "ca")
    assert sorted(pods(objects)) == sorted([*SERVICES, "check", "test"])
    for name, pod in pods(objects).items():
        config = mount(objects, pod, tmp_path / name, authority, lathe_model)
        assert "lathe1: breakage" in takt("check", "--config", config).stdout


def test_every_pod_is_restricted_and_bounded(everything):
    for name, pod in pods(everything).items():
        spec, (container,) = pod["spec"], pod["spec"]["containers"]
        assert spec["securityContext"]["runAsNonRoot"]
        assert spec["securityContext"]["seccompProfile"] == {"type": "RuntimeDefault"}
        assert spec["automountServiceAccountToken"] is False
        assert container["securityContext"] == {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        }
        assert container["image"].startswith("registry.plant.example:5000/takt@sha256:")
        assert container["resources"]["limits"]["memory"]
        if name in SERVICES:
            assert container["livenessProbe"]["httpGet"]["path"] == "/healthz"
            assert container["readinessProbe"]["httpGet"]["path"] == "/readyz"
            for kind in ("PodDisruptionBudget", "NetworkPolicy"):
                spec = everything[f"{kind}/takt-{name}"]["spec"]
                selector = spec.get("selector") or spec["podSelector"]
                assert selector["matchLabels"].items() <= pod["metadata"]["labels"].items()


def test_of_the_services_only_the_bridge_can_reach_mqtt(everything):
    for name in SERVICES:
        policy = json.dumps(everything[f"NetworkPolicy/takt-{name}"]["spec"]["egress"])
        volumes = json.dumps(pods(everything)[name]["spec"]["volumes"])
        has = ["mqtt" in settings(everything, name), "mqtt" in volumes, "8883" in policy]
        assert has == [name == "bridge"] * 3
        assert "9093" in policy


def test_a_change_of_settings_restarts_the_pods_that_read_it():
    before = pods(helm.render(LEAST))

    def restarted(values):
        after = pods(helm.render(LEAST, values=values))
        return [name for name in SERVICES if after[name] != before[name]]

    assert restarted({"plant": "[assets.lathe2]"}) == SERVICES
    assert restarted({"mqtt": {"username": "other"}}) == ["bridge"]
    assert restarted({"services": {"score": {"replicas": 3}}}) == []


def test_the_archive_stays_within_its_volume_which_outlasts_the_release():
    objects = helm.render(LEAST, values={"store": {"volume": {"sizeGi": 10}}})
    assert settings(objects, "archive")["archive"]["max_gb"] == pytest.approx(
        0.8 * 10 * 1.0737, 0.01
    )
    claim = objects["PersistentVolumeClaim/takt-store"]
    assert claim["metadata"]["annotations"] == {"helm.sh/resource-policy": "keep"}


def test_keda_alone_sets_the_replicas_of_what_it_scales(everything):
    assert "replicas" not in everything["Deployment/takt-score"]["spec"]
    assert everything["Deployment/takt-decide"]["spec"]["replicas"] == 2
    scaled = everything["ScaledObject/takt-score"]["spec"]
    assert (scaled["minReplicaCount"], scaled["maxReplicaCount"]) == (2, 12)


def test_the_ingress_passes_each_route_of_the_console_and_no_metrics(everything):
    source = "".join(it.read_text() for it in TESTS.parent.glob("services/console/src/**/*.rs"))
    routes = set(re.findall(r'\.route\(\s*"(/[^/"]*)', source))
    (rule,) = everything["Ingress/takt-console"]["spec"]["rules"]
    paths = {path["path"]: path["pathType"] for path in rule["http"]["paths"]}
    assert paths == dict.fromkeys(routes, "Prefix") | {"/": "Exact"}


def test_a_packaged_chart_carries_the_alerts_and_the_dashboards(tmp_path):
    helm.helm("package", CHART, "--destination", tmp_path)
    version = takt("--version").stdout.split()[-1]
    objects = helm.render(EVERYTHING, chart=tmp_path / f"takt-{version}.tgz")
    assert (
        objects["Deployment/takt-score"]["metadata"]["labels"]["app.kubernetes.io/version"]
        == version
    )
    assert objects["PrometheusRule/takt-alerts"]["spec"] == yaml.safe_load(ALERTS.read_text())
    for name, page in grafana.dashboards().items():
        data = objects[f"ConfigMap/takt-dashboard-{name}"]["data"]
        assert json.loads(data[f"takt-{name}.json"]) == page


@pytest.mark.parametrize(
    ("values", "complaints"),
    [
        ("replicas=2 mqtt.pasword=x", ["'replicas' not allowed", "'pasword' not allowed"]),
        ("mqtt.password=hunter2 console.service.port=99999", ["/mqtt/password", "/port"]),
        ("services.score.replicas=0 site=a/b", ["/score/replicas", "/site"]),
        ("plant= mqtt.url= kafka.brokers=null", ["an asset", "mqtt.url", "kafka.brokers"]),
        ("plant=[assets", ["plant: toml"]),
        ("plant=[mqtt]\n[assets.a.wear]\nmodel='m'", ["leave out `mqtt`", "models: "]),
        ("mqtt.url=mqtts://takt:hunter2@broker", ["with no login"]),
        ("mqtt.password.secret=a mqtt.cert.secret=a", ["need mqtts://", "`username`", "`key`"]),
        ("kafka.tls=false kafka.sasl=plain kafka.ca.secret=a", ["kafka.tls", "kafka.sasl"]),
        ("store.s3.url=s3://a store.s3.endpoint=http://a:hunter2@b", ["`accessKey`", "no login"]),
        ("store.s3.url=s3://a store.volume.existingClaim=a", ["a volume or S3"]),
        ("store.s3.region=a", ["needs a `url`"]),
        ("archive.maxGb=30", ["archive.maxGb"]),
        ("services.score.replicas=7", ["score: replicas beyond"]),
        ("services.decide.maxReplicas=2", ["above `replicas`", "prometheusUrl"]),
        ("services.console.replicas=0 console.ingress.host=a", ["no replicas"]),
        ("networkPolicy.egress.mqtt[0].ports[0].port=1883", ["rules for mqtt, for kafka"]),
        ("networkPolicy.metricsFrom=null monitoring.serviceMonitor.enabled=true", ["nobody"]),
    ],
)
def test_unknown_or_contradictory_values_are_all_named_and_no_secret_is(values, complaints):
    with pytest.raises(HelmError) as refused:
        helm.helm("template", CHART, f"--values={LEAST}", f"--set={values.replace(' ', ',')}")
    said = str(refused.value)
    assert [complaint for complaint in complaints if complaint not in said] == [], said
    assert "hunter2" not in said
