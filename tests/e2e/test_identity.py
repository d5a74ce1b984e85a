"""The labels of containers and pods.

No engine runs here. The monitors are copies of a shell under their names, and the engines' files
are made up in their layouts. tests/vm/test_identity.py has the real ones.
"""

import json
import os
import re
import shutil
from types import SimpleNamespace

import pytest

from support import dotnet
from support.browser import page_data
from support.cli import nettrace, nettrace_json
from support.host import Host
from support.namespaces import NOBODY, after, as_user, container, quoted
from support.sandbox import Sandbox
from support.wait import wait_for

KEYS = ("container_name", "image", "pod", "namespace", "workload")
SECRET = "correct-horse-battery"
ENVIRONMENT = [f"PASSWORD={SECRET}"]
SHOP, SANDBOX, SIDECAR, DOCKER, PODMAN, CRIO = (digit * 64 for digit in "123456")
POD = "shop-7d9f8b6c5d-x2k4p"

CONFIG = """
[target system]
namespace = kube-*
record = no

[target late]
container_name = late
image = registry.example/late:*
service = Late
"""


def write(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(".tmp")
    draft.write_text(json.dumps(value))
    draft.rename(path)


def bundle(folder, annotations):
    write(folder / "config.json", {"process": {"env": ENVIRONMENT}, "annotations": annotations})
    return folder


def cri(**annotations):
    return {f"io.kubernetes.cri.{k.replace('_', '-')}": v for k, v in annotations.items()}


def stored(identity, image):
    return [{"id": identity, "metadata": json.dumps({"image-name": image})}]


class Engines:
    """Each method gives a wrapper whose command is the child of a made-up monitor."""

    def __init__(self, sandbox):
        self.folder = sandbox.folder("engines")
        for name in ("conmon", "containerd-shim-runc-v2"):
            shutil.copy(os.path.realpath("/bin/sh"), self.folder / name)
        (self.folder / "monitor.sh").write_text('shift "$1"; shift; "$@"; exit\n')

    def _monitor(self, name, *flags):
        return [self.folder / name, self.folder / "monitor.sh", len(flags), *flags]

    def shim(self, folder):
        return ["env", "--chdir", folder, *self._monitor("containerd-shim-runc-v2")]

    def conmon(self, store, identity, name):
        return self._monitor(
            "conmon", "-c", identity, "-b", store / identity / "userdata", "-n", name
        )

    def cgroup(self, path):
        file = self.folder / f"cgroup-{len(list(self.folder.iterdir()))}"
        file.write_text(f"0::{path}\n")
        return after(f"mount --bind {file} /proc/$$/cgroup")


def start_containers(sandbox, host):
    engines = Engines(sandbox)
    state, store = engines.folder / "state", engines.folder / "overlay-containers"
    pod = cri(sandbox_id=SANDBOX, sandbox_name=POD, sandbox_namespace="prod")
    in_pod = engines.shim(bundle(state / "k8s.io" / SANDBOX, pod))
    bundle(state / "k8s.io" / SHOP, pod | cri(container_name="app", image_name="shop:1.4"))
    bundle(state / "k8s.io" / SIDECAR, pod | cri(container_name="proxy", image_name="proxy:2"))
    bundle(store / CRIO / "userdata", {"io.kubernetes.cri-o.ImageName": "dns:3"})
    write(store / "volatile-containers.json", stored(PODMAN, "localhost/billing:7"))

    docker = {"Name": "/cart", "Config": {"Image": "cart:latest", "Env": ENVIRONMENT}}
    write(engines.folder / "lib/docker/containers" / DOCKER / "config.v2.json", docker)
    host.run(quoted("mount", "--bind", engines.folder / "lib", "/var/lib"))
    host.run("[ ! -d /etc/docker ] || mount -t tmpfs tmpfs /etc/docker")

    as_dns = engines.conmon(store, CRIO, "k8s_dns_dns-0_kube-system_uid_0")
    wrappers = {
        # It has named a cgroup below its own for its neighbour.
        "pod": [*in_pod, *engines.cgroup(f"/kubepods/cri-containerd-{SHOP}.scope/{SIDECAR}")],
        "docker": engines.shim(bundle(state / "moby" / DOCKER, {})),
        "podman": engines.conmon(store, PODMAN, "billing"),
        "crio": as_dns,
        "nested": [*engines.shim(bundle(state / "default/tools", {})), *container(), *as_dns],
        "late": engines.conmon(engines.folder / "late", PODMAN, "late"),
    }
    apps = {name: host.workload(*wrapper) for name, wrapper in wrappers.items()}

    # Another user may not look into the folders that the program is in.
    sandbox.path.chmod(0o755)
    sandbox.sockets.chmod(0o1777)
    for part, source in ("dotnet", dotnet.host().parent), ("app", dotnet.project("Workload")):
        host.run(quoted("mount", "-r", "--bind", source, sandbox.folder(part)))
    command = [sandbox / "dotnet/dotnet", sandbox / "app/Workload.dll"]
    posing = engines.conmon(store, PODMAN, "k8s_dns_dns-0_kube-system_uid_0")
    return engines, apps | {"user": host.workload(*as_user(), *posing, command=command)}


@pytest.fixture(scope="module")
def scene():
    with Sandbox() as sandbox:
        host = Host(sandbox)
        engines, apps = start_containers(sandbox, host)
        for app in apps.values():
            app.wait_ready()
        recorder = host.daemon(config=CONFIG)
        pids = {name: host.pid(app) for name, app in apps.items()}
        for name in apps.keys() - {"crio"}:
            recorder.wait_log(rf"recording .* \(pid {pids[name]}\)")
        recorder.wait_log(r"opted out by \[target system\]")
        write(engines.folder / "late/containers.json", stored(PODMAN, "registry.example/late:1"))

        def listed():
            found = {each["pid"]: each for each in recorder.ask("ps")["processes"]}
            return found[pids["late"]]["image"] and {name: found[pids[name]] for name in pids}

        scene = SimpleNamespace(pids=pids, listed=wait_for(listed, "the late file to be read"))
        scene.ps = recorder.tell("ps").stdout
        scene.metrics = recorder.tell("status", "--prometheus").stdout
        scene.ambiguous = recorder.tell("heap", "Workload", status=2).stderr
        scene.chosen = {name: recorder.ask("attach", name)["processes"] for name in (POD, "cart")}
        for app in apps.values():
            app.run("throw", count=1)
        recorder.stop()
        scene.spool, scene.log = recorder.output, sandbox.logs()
        yield scene


def labels(entry):
    return [entry.get(key) for key in KEYS]


def test_each_engine_gives_its_labels(scene):
    assert labels(scene.listed["pod"]) == ["app", "shop:1.4", POD, "prod", "shop"]
    assert labels(scene.listed["crio"]) == ["dns", "dns:3", "dns-0", "kube-system", "dns"]
    assert labels(scene.listed["docker"]) == ["cart", "cart:latest", None, None, None]
    assert labels(scene.listed["podman"]) == ["billing", "localhost/billing:7", None, None, None]


def test_neither_a_container_nor_a_user_can_pose_as_a_pod(scene):
    assert labels(scene.listed["nested"]) == ["tools", None, None, None, None]
    # The list that its conmon points to is root's, and so is not read for it.
    assert scene.listed["user"]["uid"] == NOBODY
    assert labels(scene.listed["user"])[1:] == [None] * 4


def test_a_target_matches_from_the_start_and_again_once_a_late_file_is_there(scene):
    assert not scene.listed["crio"]["attached"]
    assert f"recording Workload (pid {scene.pids['crio']})" not in scene.log
    assert scene.listed["late"]["service"] == "Late"


def test_no_secret_is_stored_or_logged(scene):
    kept = b"".join(path.read_bytes() for path in scene.spool.iterdir() if path.is_file())
    assert POD.encode("utf-16-le") in kept
    assert SECRET.encode() not in kept and SECRET.encode("utf-16-le") not in kept
    assert SECRET not in scene.log + json.dumps(scene.listed)


PLACES = {"pod": POD, "docker": "cart", "podman": "billing", "nested": "tools"}


def test_the_daemon_tells_processes_of_one_name_apart(scene):
    assert re.search(r"CONTAINER_NAME +IMAGE +POD +NAMESPACE +WORKLOAD", scene.ps)
    assert re.search(rf" app +shop:1.4 +{POD} +prod +shop ", scene.ps)
    assert "choose one by its pid, pod, container or unit" in scene.ambiguous
    assert re.search(r"Workload in (cart|billing|tools) \(pid \d+\)", scene.ambiguous)
    assert [each["pid"] for each in scene.chosen[POD]] == [scene.pids["pod"]]
    assert [each["place"] for each in scene.chosen["cart"]] == ["cart"]


@pytest.mark.parametrize(
    "command",
    [
        "info",
        "report overview",
        "report exceptions",
        "convert --format folded --weight exceptions -o -",
        "convert --format speedscope --weight exceptions -o -",
        "convert --format chromium -o -",
    ],
)
def test_what_reads_traces_tells_them_apart(scene, command):
    shown = nettrace(*command.split(), scene.spool).stdout
    assert all(f"Workload in {place}" in shown for place in PLACES.values())
    assert "Late in" not in shown


def test_the_page_has_a_lane_for_each_service(scene):
    page = page_data(nettrace("report", "overview", "--html", "-", scene.spool).stdout)
    (shown,) = [each for each in page["processes"] if each["pid"] == scene.pids["pod"]]
    assert (shown["name"], shown["title"]) == ("Workload in shop", f"Workload in {POD}")


def test_diff_compares_each_with_itself(scene):
    services = nettrace_json("diff", "--base", scene.spool, scene.spool)["services"]
    places = {each["place"]: each for each in services if each["service"] == "Workload"}
    assert places.keys() >= {"shop", "cart", "billing", "tools"}
    assert all(each["base"]["processes"] == 1 for each in places.values())


@pytest.mark.parametrize(
    "options, expected",
    [
        ("--label workload=shop", {"pod"}),
        ("--label container_name=CART,b* --label container_name=app", {"docker", "podman", "pod"}),
        ("--label namespace=prod --label image=cart:*", set()),
        ("--label pod=* --service Workload", {"pod"}),
        ("--label image=*/late:1", {"late"}),
        ("--service cart,shop", set()),
    ],
)
def test_labels_select(scene, options, expected):
    found = nettrace_json("report", "exceptions", *options.split(), scene.spool)["processes"]
    assert {each["pid"] for each in found} == {scene.pids[name] for name in expected}
    assert all(each["recorded"] != "no" and each["exceptions"] for each in found)


def test_a_wrong_label_is_named(scene):
    def said(label, status):
        return nettrace("print", "--label", label, scene.spool, status=status).stderr

    assert 'no label "pods"; the keys are service, assembly, unit' in said("pods=x", 2)
    assert "needs KEY=VALUE" in said("pod", 2)
    assert "container_name=biling here; did you mean 'billing'?" in said("container_name=biling", 0)


def test_summaries_and_metrics_list_the_places_of_a_service(scene):
    text = "".join(path.read_text() for path in scene.spool.glob("*.summary.jsonl"))
    lines = [json.loads(line) for line in text.splitlines()]
    assert len({(each["service"], each["time"]) for each in lines}) == len(lines)
    places = {
        place
        for line in lines
        if line["service"] == "Workload"
        for place in zip(*(line.get(f"{key}s", []) for key in KEYS))
    }
    assert places >= {("app", "shop:1.4", POD, "prod", "shop"), ("cart", "cart:latest", "", "", "")}
    (info,) = [line for line in scene.metrics.splitlines() if POD in line]
    assert info.startswith('nettraced_service_info{service="Workload",')
    assert info.endswith(f'image="shop:1.4",pod="{POD}",namespace="prod",workload="shop"}} 1')
