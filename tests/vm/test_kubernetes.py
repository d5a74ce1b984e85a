"""The image, the chart and the sidecar, under a real kubelet and containerd."""

import json
import re

import pytest
import yaml
from cluster import BRIDGE, NODE, Cluster
from containers import IMAGE, workload_command
from guest import PATIENCE, RELEASES, patiently
from support.cli import nettrace
from support.environment import ROOT
from support.metrics import parsed
from support.sandbox import Sandbox
from support import servers

TOKEN = "test-bearer-token"
MEMORY_LIMIT = 150 << 20
BURNER = "InLoop"

NGINX = f"""
daemon off;
master_process off;
pid nginx.pid;
events {{}}
http {{
    access_log off;
    client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp;
    uwsgi_temp_path tmp; scgi_temp_path tmp;
    server {{
        listen {BRIDGE}:8080;
        root store;
        dav_methods PUT;
        create_full_put_path on;
        client_max_body_size 0;
        if ($http_authorization != "Bearer {TOKEN}") {{ return 401; }}
    }}
}}
"""
# Under emulation on a busy host, starting one program can take a minute.
EMULATED = {"probeSeconds": 120, "terminationGracePeriodSeconds": int(PATIENCE)}
SHIPPER = {"enabled": True, "secretName": "keys", "finishSeconds": int(PATIENCE)}

STORE = "/run/kubernetes/nginx/store"
SHIPPING = f"[ship archive]\nurl = http://{BRIDGE}:8080\ntoken_file = credential:archive\n"


@pytest.fixture(scope="module", params=RELEASES, ids="debian{}".format)
def cluster(request):
    with Sandbox() as sandbox:
        made = Cluster(request.param, sandbox)
        made.start()
        yield made


class Recorder:
    """The chart's release, and its one pod."""

    def __init__(self, cluster, **values):
        self.cluster = cluster
        self.change(**values)

    def change(self, **values):
        """Returns once the pod that has these values is ready."""
        cluster = self.cluster
        cluster.helm(
            *("upgrade", "--install", "nettraced", ROOT / "kubernetes/chart", "--values=-"),
            input=json.dumps({"image": cluster.image} | EMULATED | values),
        )
        cluster.kubectl("rollout", "status", "daemonset/nettraced", f"--timeout={PATIENCE}s")
        (pod,) = cluster.get("pods", "--selector=app.kubernetes.io/name=nettraced")["items"]
        self.name, self.address = pod["metadata"]["name"], pod["status"]["podIP"]

    def run(self, *args, container="daemon", **options):
        return self.cluster.kubectl("exec", self.name, "-c", container, "--", *args, **options)

    def ask(self, *args):
        return json.loads(self.run("nettrace", *args, "--json"))

    def wait_recording(self, key, value):
        def entry():
            found = [each for each in self.ask("ps")["processes"] if each.get(key) == value]
            return found and {s["state"] for s in found[0]["sessions"]} == {"running"} and found[0]

        return patiently(entry, f"{value} to be recorded")

    def statuses(self):
        found = self.cluster.get("pod", self.name)["status"]["containerStatuses"]
        return {each["name"]: each for each in found}

    def scrape(self):
        port = servers.reserve_port(self.cluster.sandbox)
        self.cluster.forward("-L", port, f"{self.address}:9464")
        status, body = servers.request(port, "GET", "/metrics")
        assert status == 200, body
        return parsed(body.decode())


def deploy(cluster, name, user):
    """Returns the name of the deployment's one pod."""
    container = {
        "name": "app",
        "image": IMAGE,
        "command": workload_command(),
        "stdin": True,
        "resources": {"limits": {"memory": MEMORY_LIMIT}},
        "securityContext": {"runAsUser": user, "seccompProfile": {"type": "RuntimeDefault"}},
    }
    spec = {"containers": [container], "automountServiceAccountToken": False}
    template = {"metadata": {"labels": {"app": name}}, "spec": spec}
    deployment = {"selector": {"matchLabels": {"app": name}}, "template": template}
    cluster.apply(
        {
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": {"name": name},
            "spec": deployment,
        }
    )
    (pod,) = patiently(lambda: cluster.get("pods", f"--selector=app={name}")["items"], name)
    return pod["metadata"]["name"]


def start_store(cluster):
    guest = cluster.guest
    guest.write("/run/kubernetes/nginx/nginx.conf", NGINX)
    options = ["-e", "stderr", "-p", "/run/kubernetes/nginx", "-c", "nginx.conf"]
    guest.run("systemd-run", "--collect", "--unit=store", "/mnt/nginx", *options)
    cluster.kubectl("create", "secret", "generic", "keys", f"--from-literal=archive={TOKEN}")


def privileges(guest, name):
    """Of the one process of that name: its user, capabilities and number of seccomp filters."""
    text = guest.shell(f"cat /proc/$(pgrep --exact {name})/status")
    status = dict(re.findall(r"(\w+):\s+(\w+)", text))
    return int(status["Uid"]), int(status["CapPrm"], 16), int(status["Seccomp_filters"])


def burned(recorder, *selection):
    """Waits until CPU samples of the chosen process show the Workload's method by its name."""

    def named():
        processes = recorder.ask("report", "cpu", *selection)["processes"]
        return any(BURNER in row["method"] for each in processes for row in each["inclusive"])

    patiently(named, f"{BURNER} in the samples of {selection}")


@pytest.fixture(scope="module")
def pods(cluster):
    return {name: deploy(cluster, name, user) for name, user in [("shop", 1654), ("billing", 0)]}


@pytest.fixture(scope="module")
def recorder(cluster):
    start_store(cluster)
    return Recorder(cluster, config=SHIPPING, shipper=SHIPPER)


def test_no_process_has_more_than_it_needs(cluster, recorder):
    guest = cluster.guest
    dac_override, sys_ptrace, syslog = 1 << 1, 1 << 19, 1 << 34
    # The filters are the runtime's, that against the network, and the inspector's own.
    assert privileges(guest, "nettraced") == (60901, 0, 2)
    assert privileges(guest, "nettraced-conn") == (60901, dac_override | sys_ptrace | syslog, 2)
    assert privileges(guest, "nettraced-insp") == (60901, 0, 3)
    assert re.search(r"CapPrm:\s+0+\n", recorder.run("cat", "/proc/self/status"))
    recorder.run(
        "test",
        "-r",
        "/var/lib/nettraced",
        "-a",
        "!",
        "-w",
        "/var/lib/nettraced",
        container="shipper",
    )
    assert recorder.ask("doctor")["problems"] == []


def test_two_pods_are_recorded_and_their_ends_are_explained(cluster, pods, recorder):
    apps = {name: (pod, cluster.attach(pod)) for name, pod in pods.items()}
    pids = {}
    for name, (pod, app) in apps.items():
        assert app.hello["pid"] == 1
        entry = recorder.wait_recording("pod", pod)
        labels = [entry[key] for key in ("namespace", "workload", "container_name", "image")]
        assert labels == ["default", name, "app", IMAGE]
        assert entry["names"]["way"] == "memory"
        pids[name] = entry["pid"]
        app.run("throw", count=3)
        app.run("burn", what="Loop", ms=2000)
    for pod, _ in apps.values():
        burned(recorder, f"--label=pod={pod}")

    def scraped():
        found = recorder.scrape()
        thrown = sum(value for name, value in found.items() if name.startswith("exceptions_total"))
        return thrown >= 6 and found["cpu_samples_total"] and found

    assert patiently(scraped, "the exceptions in the metrics")["up"] == 1

    def incident(kind):
        found = recorder.ask("explain")["incidents"]
        return next((each for each in found if each["kind"] == kind), None)

    pod, app = apps["shop"]
    app.run("consume", native=10)
    kill = patiently(lambda: incident("oom_kill"), "the kill to be explained")
    assert kill["pid"] == pids["shop"] and "150 MiB" in kill["summary"]
    assert "kubepods" not in kill["summary"]
    text = recorder.run("nettrace", "explain")
    assert kill["summary"] in " ".join(text.split()) and pod in text
    patiently(lambda: "OOMKilled" in json.dumps(cluster.get("pod", pod)), "the kubelet to agree")

    apps["billing"][1].run("crash", message="no-such-invoice")
    crash = patiently(lambda: incident("crash"), "the crash to be explained")
    assert crash["pid"] == pids["billing"] and "no-such-invoice" in json.dumps(crash)

    # The kubelet starts the container again, and the new process has the same pod.
    patiently(lambda: recorder.wait_recording("pod", pod)["pid"] != pids["shop"], "a restart")
    assert all(each["ready"] and not each["restartCount"] for each in recorder.statuses().values())


def test_a_new_configuration_replaces_the_pod_which_first_ships_its_last_file(
    cluster, pods, recorder
):
    pod, app = pods["shop"], cluster.attach(pods["shop"])
    recorder.wait_recording("pod", pod)
    app.run("throw", count=1, message="before-the-rollout")
    last = patiently(lambda: recorder.ask("status")["spool"]["open_file"], "an open file")
    assert last.startswith(f"{NODE}-")

    # The new pod has no shipper, so whatever arrives is from the old one.
    recorder.change(config="[labels]\nrack = 7\n")
    recorder.wait_recording("pod", pod)
    assert recorder.scrape()['labels_info{rack="7"}'] == 1
    assert "before-the-rollout" in recorder.run("nettrace", "print", "--event=ExceptionThrown")
    assert "left unfinished" not in cluster.kubectl("logs", recorder.name)

    machine = cluster.guest.shell("cat /etc/machine-id").strip()
    shipped = f"{STORE}/traces/*/host={NODE}/machine={machine}/{last.removesuffix('.part')}.zst"
    copy = cluster.sandbox / "shipped.nettrace.zst"
    copy.write_bytes(cluster.guest.run("sh", "-c", f"cat {shipped}", text=False).stdout)
    assert "before-the-rollout" in nettrace("print", copy).stdout


def test_a_stuck_daemon_is_replaced(cluster, recorder):
    cluster.guest.shell("kill -STOP $(pgrep --exact nettraced)")
    patiently(lambda: recorder.statuses()["daemon"]["restartCount"], "the liveness probe")
    patiently(lambda: recorder.statuses()["daemon"]["ready"], "the new daemon")
    recorder.run("nettrace", "status", "--check")


def test_the_sidecar_records_under_the_strictest_policy(cluster):
    policy = {"pod-security.kubernetes.io/enforce": "restricted"}
    cluster.apply(
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "strict", "labels": policy}}
    )
    cluster.kubectl("wait", "--for=create", "--namespace=strict", "serviceaccount/default")
    manifest = yaml.safe_load((ROOT / "kubernetes/sidecar.yaml").read_text())
    manifest["metadata"]["namespace"] = "strict"
    spec = manifest["spec"]
    # This cluster has no controller that publishes the certificate that goes with a token.
    spec["automountServiceAccountToken"] = False
    spec["initContainers"][0]["image"] = "{repository}:{tag}".format(**cluster.image)
    spec["containers"][0] |= {"image": IMAGE, "command": workload_command(), "stdin": True}
    cluster.apply(manifest)
    app = cluster.attach("shop", "--namespace=strict", "--container=shop")

    def ask(*args):
        pod = ["shop", "--namespace=strict", "--container=nettraced"]
        return cluster.kubectl("exec", *pod, "--", "nettrace", *args)

    cluster.wait_log("recording Workload", "shop", "--namespace=strict", "--container=nettraced")
    app.run("throw", count=3, message="from-beside")
    patiently(lambda: "from-beside" in ask("print"), "the exceptions")
    assert "Workload." in ask("report", "exceptions")
    assert "Looked at: exits" in ask("explain")
    (entry,) = json.loads(ask("ps", "--json"))["processes"]
    assert entry["names"]["way"] == "memory"
    cluster.kubectl("delete", "pod", "shop", "--namespace=strict")
