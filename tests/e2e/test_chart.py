"""The Helm chart, as Helm renders it. tests/vm/test_kubernetes.py runs it."""

import json
import re
import signal
from pathlib import Path

import pytest
import yaml
from support.cli import nettrace
from support.environment import ROOT, built, program
from support.process import run
from support.wait import DEADLINE, wait_for

CHART = ROOT / "kubernetes/chart"

EVERY_PART = {
    "config": '[ship archive]\nurl = s3://traces\n[labels]\nteam = "a: {{ b }} #1"\n',
    "shipper": {
        "enabled": True,
        "secretName": "keys",
        "awsRoleArn": "arn:aws:iam::111122223333:role/traces",
        "env": [{"name": "AWS_REGION", "value": "eu-west-1"}],
    },
    "metrics": {"podMonitor": {"enabled": True, "labels": {"release": "prometheus"}}},
}
FEWEST_PARTS = {"cpuSamples": {"enabled": False}, "metrics": {"enabled": False}}


def helm(values, *args, **options):
    text = json.dumps({"image": {"repository": "registry.example:5000/nettraced"}} | values)
    command = [program("helm"), *args, CHART, "--values", "-"]
    return run(*command, input=text, env={"KUBECONFIG": "/dev/null"}, **options)


def render(values):
    documents = yaml.safe_load_all(helm(values, "template", "nettraced").stdout)
    return {each["kind"]: each for each in documents}


def is_awaited(folder):
    """Whether some process waits for the lock on it."""
    return re.search(rf"-> FLOCK .*:{folder.stat().st_ino} ", Path("/proc/locks").read_text())


def pod_of(objects):
    return objects["DaemonSet"]["spec"]["template"]


@pytest.mark.parametrize("values", [EVERY_PART, FEWEST_PARTS], ids=["every", "fewest"])
def test_the_chart_is_whole_and_the_daemon_accepts_its_configuration(sandbox, values):
    helm(values, "lint", "--strict")
    objects = render(values)
    pod, data = pod_of(objects)["spec"], objects["ConfigMap"]["data"]
    volumes = {each["name"]: each for each in pod["volumes"]}
    assert {m["name"] for each in pod["containers"] for m in each["volumeMounts"]} == set(volumes)
    assert data["values.conf"] == values.get("config", "")

    sandbox.folder("conf.d")
    for item in volumes["config"]["configMap"]["items"]:
        (sandbox / item["path"]).write_text(data[item["key"]])
    flags = [word.replace("$(NODE_NAME)", "node-1") for word in pod["containers"][0]["command"][1:]]
    checked = run(
        built("nettraced"), *flags, "--check-config", f"--config={sandbox / 'nettraced.conf'}"
    )
    assert checked.stdout.count(": ok") == 2
    assert pod["containers"][0]["image"].endswith(":" + nettrace("--version").stdout.split()[1])


def test_each_container_has_only_its_own_rights_and_the_manual_names_them():
    objects = render(EVERY_PART)
    pod = pod_of(objects)["spec"]
    assert objects["PodMonitor"]["metadata"]["labels"]["release"] == "prometheus"
    assert not pod["automountServiceAccountToken"] and not {"hostNetwork", "hostIPC"} & set(pod)
    rights, mounts, writable = {}, {}, {}
    for each in pod["initContainers"] + pod["containers"]:
        context, name = each["securityContext"], each["name"]
        assert context["readOnlyRootFilesystem"] and not context["allowPrivilegeEscalation"]
        assert context["capabilities"]["drop"] == ["ALL"] and "privileged" not in context
        assert "cpu" not in each["resources"]["limits"]
        assert (
            name == "folders"
            or f"{context['runAsUser']}:nettrace" in (ROOT / "Containerfile").read_text()
        )
        rights[name] = set(context["capabilities"].get("add", []))
        mounts[name] = {mount["name"] for mount in each["volumeMounts"]}
        writable[name] = {m["name"] for m in each["volumeMounts"] if not m.get("readOnly")}

    assert rights["shipper"] == rights["metrics"] == writable["metrics"] == set()
    assert mounts["metrics"] == {"config", "metrics"}
    assert writable["shipper"] == {"receipts"} and "control" not in mounts["shipper"]
    assert writable["daemon"] == {"traces", "control", "tmp", "metrics"}
    assert {"credentials", "aws-token"} <= mounts["shipper"] - mounts["daemon"]

    manual = (ROOT / "docs/kubernetes.md").read_text()
    paths = {each["hostPath"]["path"] for each in pod["volumes"] if "hostPath" in each}
    for word in paths | rights["daemon"] | rights["folders"]:
        assert f"`{re.sub('/(traces|receipts)$', '', word)}`" in manual

    daemon = pod_of(render(FEWEST_PARTS))["spec"]["containers"][0]
    assert daemon["securityContext"]["capabilities"]["add"] == [
        "SYS_PTRACE",
        "DAC_OVERRIDE",
        "SYSLOG",
    ]


def test_a_change_of_the_configuration_replaces_the_pods():
    before, after = (pod_of(render({"config": text})) for text in ("", "[labels]\nrack = 7"))
    assert before["spec"] == after["spec"] and before["metadata"] != after["metadata"]


def test_a_stopping_shipper_waits_for_the_last_file(sandbox, fake_runtime, daemon):
    sent, config = sandbox.folder("sent"), sandbox / "nettraced.conf"
    destination = f"[ship copy]\ncommand = cp {{file}} {sent}/{{name}}\n"
    config.write_text(f"[output]\ndirectory = out\nmin_free = off\n{destination}")
    recorder = daemon("--config", config)
    recorder.wait_recording(fake_runtime())
    values = {"shipper": {"enabled": True, "finishSeconds": int(DEADLINE)}}
    *shell, script = pod_of(render(values))["spec"]["containers"][1]["command"]
    script = script.replace("/var/lib/nettraced", str(recorder.output))
    script = script.replace("nettrace-ship", f"{built('nettrace-ship')} --config {config}")
    shipper = sandbox.start(*shell, script)
    shipper.wait_log("shipping")

    shipper.signal(signal.SIGTERM)
    wait_for(lambda: is_awaited(recorder.output), "the shipper to wait for the spool")
    (file,) = recorder.stop()
    assert shipper.wait() == 0
    nettrace("verify", sent / f"{file.name}.zst")


@pytest.mark.parametrize(
    "values, complaint",
    [
        ({"image": {}}, "set image.repository"),
        ({"image": {"repository": "registry.example:5000/nettraced:1"}}, "as image.tag"),
        ({"shiper": {"enabled": True}}, "shiper"),
        ({"hostPath": "traces"}, "hostPath"),
        ({"config": "[Ship archive]\nurl = s3://traces"}, "set shipper.enabled"),
    ],
)
def test_a_mistake_in_the_values_is_named(values, complaint):
    assert complaint in helm(values, "template", "nettraced", status=1).stderr
