"""A cluster of Kubernetes whose one node is a guest.

The kubelet and containerd run in the guest. The control plane runs on the host's loopback, which
spares it the emulation, and the guest's SSH connection carries the traffic between the two.
"""

import json
import secrets
import shutil
import subprocess
from pathlib import Path
from typing import Any

from containers import image_archive
from guest import PATIENCE, Guest, patiently, prepare
from support.environment import CACHE, ROOT, program
from support.process import run
from support.sandbox import Sandbox
from support.servers import reserve_port
from support.workload import Workload

NODE = "node-1"
REPOSITORY = "localhost/nettraced"
PAUSE_IMAGE = "registry.example/pause:1"

# The guest's address on the bridge that its pods share. Nothing leads there from outside.
BRIDGE = "10.244.0.1"

# Debian's own slim images lack these too.
NOT_IN_SLIM = ("var/cache/apt", "var/lib/apt/lists", "usr/share/doc", "usr/share/locale")

CONTROLLERS = "daemonset,deployment,replicaset,serviceaccount,garbagecollector"

CONTAINERD = f"""
version = 2
root = "/mnt/containerd"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{PAUSE_IMAGE}"
cni.bin_dir = "/usr/lib/cni"
cni.conf_dir = "/run/kubernetes/cni"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options.SystemdCgroup = true
"""

# The guest's own containerd unpacks the images, but on the host. $0 is the guest's root.
IMPORT = """
mount --bind "$1" "$0/mnt"; mount -t proc proc "$0/proc"
mount -t tmpfs run "$0/run"; mount -t tmpfs lib "$0/var/lib"
exec chroot "$0" sh -ec '
    containerd --root /mnt/contents/containerd &
    until test -S /run/containerd/containerd.sock; do sleep 0.1; done
    for archive in /mnt/archives/*; do ctr --namespace k8s.io images import $archive; done
    kill $!; wait'
"""

NETWORK = {
    "cniVersion": "1.0.0",
    "name": "pods",
    "plugins": [
        {
            "type": "bridge",
            "bridge": "pods",
            "ipam": {"type": "host-local", "subnet": "10.244.0.0/24", "gateway": BRIDGE},
        }
    ],
}


def build_image(release: int, archive: Path) -> None:
    """Builds the Containerfile on the smallest Debian. Layers that are unchanged are reused."""
    store = CACHE / "vm/images"
    buildah = [program("buildah"), "--root", store / "root", "--runroot", store / "run"]
    base = f"localhost/debian:{release}"
    if run(*buildah, "inspect", "--type=image", base, status=None).returncode:
        left_out = [f"--exclude=./{folder}/*" for folder in NOT_IN_SLIM]
        run("tar", "-C", prepare(release, "base"), *left_out, "-cf", archive, ".")
        container = run(*buildah, "from", "scratch").stdout.strip()
        run(*buildah, "add", container, archive, "/", timeout=None)
        archive.unlink()
        run(*buildah, "commit", "--rm", container, base, timeout=None)
    image = f"{REPOSITORY}:debian-{release}"
    options = ["--isolation=chroot", "--pull-never", "--layers", f"--tag={image}"]
    arguments = [f"--build-arg=BASE={base}", "--build-arg=DEB_BUILD_OPTIONS=noopt"]
    run(*buildah, "build", *options, *arguments, ROOT, timeout=None)
    run(*buildah, "push", image, f"docker-archive:{archive}:{image}", timeout=None)


def make_disk(release: int, sandbox: Sandbox) -> None:
    """The node's second disk has its programs and the images, which it would load slowly."""
    archives, contents = sandbox.folder("archives"), sandbox.folder("contents")
    build_image(release, archives / "nettraced.tar")
    (archives / "workload.tar").write_bytes(image_archive())
    source = "#include <unistd.h>\nint main(void) { for (;;) pause(); }"
    run("cc", "-static", "-xc", "-", "-o", sandbox / "pause", input=source)
    layer = run("tar", "-C", sandbox.path, "-c", "pause", text=False).stdout
    (archives / "pause.tar").write_bytes(image_archive(PAUSE_IMAGE, layer, ["/pause"]))

    root = prepare(release, "image").parent / "guest"
    namespaces = ["unshare", "--mount", "--net", "--pid", "--fork"]
    run(*namespaces, "sh", "-ec", IMPORT, root, sandbox.path, timeout=PATIENCE)
    for name in "kubelet", "nginx":
        shutil.copy(program(name), contents)
    run(program("mke2fs"), "-t", "ext4", "-d", contents, sandbox / "disk", "4G", timeout=PATIENCE)


class Cluster:
    """All of it ends with the sandbox."""

    def __init__(self, release: int, sandbox: Sandbox) -> None:
        self.guest = Guest(release, "node")
        self.sandbox = sandbox
        self.config = sandbox / "kubeconfig"
        self.image = {"repository": REPOSITORY, "tag": f"debian-{release}"}

    def start(self) -> None:
        make_disk(self.guest.release, self.sandbox)
        self._start_node()
        self._start_control_plane()
        self._start_kubelet()

    def forward(self, direction: str, port: int, to: str) -> None:
        """Leads a port of the host's loopback into the guest (-L), or the other way (-R)."""
        run(*self.guest.ssh("-O", "forward", direction, f"127.0.0.1:{port}:{to}"))

    def _start_node(self) -> None:
        guest = self.guest
        guest.boot(self.sandbox / "disk")
        self.sandbox.defer(guest.shut_down)
        guest.write("/run/kubernetes/cni/pods.conflist", json.dumps(NETWORK))
        guest.write("/etc/containerd/config.toml", CONTAINERD)
        guest.shell(
            f"""mount /dev/vdb /mnt
            ip link add pods up type bridge
            ip address add {BRIDGE}/24 dev pods
            systemctl start containerd"""
        )

    def _start_control_plane(self) -> None:
        sandbox = self.sandbox
        port = reserve_port(sandbox)
        store, peers = (f"http://127.0.0.1:{reserve_port(sandbox)}" for _ in range(2))
        token, key = secrets.token_hex(), sandbox / "accounts.key"
        (sandbox / "tokens").write_text(f"{token},admin,admin,system:masters\n")
        run(program("openssl"), "genrsa", "-out", key, 2048)
        sandbox.start(
            *(program("etcd"), f"--data-dir={sandbox / 'etcd'}", f"--listen-peer-urls={peers}"),
            *(f"--listen-client-urls={store}", f"--advertise-client-urls={store}"),
        )
        sandbox.start(
            *(program("kube-apiserver"), f"--etcd-servers={store}", f"--secure-port={port}"),
            *("--bind-address=127.0.0.1", "--advertise-address=127.0.0.1"),
            *("--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.96.0.0/24"),
            *(f"--cert-dir={sandbox / 'tls'}", f"--token-auth-file={sandbox / 'tokens'}"),
            *(f"--service-account-key-file={key}", f"--service-account-signing-key-file={key}"),
            *("--service-account-issuer=https://cluster.example", "--authorization-mode=RBAC"),
            "--kubelet-preferred-address-types=InternalIP",
            # The cache needs a newer etcd.
            "--watch-cache=false",
            # No controller runs that would take this taint away again.
            "--disable-admission-plugins=TaintNodesByCondition",
        )
        server = {"server": f"https://127.0.0.1:{port}", "insecure-skip-tls-verify": True}
        config = {
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "admin"}}],
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": "admin", "user": {"token": token}}],
        }
        self.config.write_text(json.dumps(config))
        self.config.chmod(0o600)
        patiently(lambda: self.kubectl("get", "--raw=/readyz", status=None) == "ok", "the API")
        common = [f"--kubeconfig={self.config}", "--secure-port=0", "--leader-elect=false"]
        sandbox.start(program("kube-scheduler"), *common)
        sandbox.start(program("kube-controller-manager"), *common, f"--controllers={CONTROLLERS}")
        self.forward("-R", port, f"127.0.0.1:{port}")

    def _start_kubelet(self) -> None:
        guest, port = self.guest, reserve_port(self.sandbox)
        settings = {
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "address": "127.0.0.1",
            "port": port,
            "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
            "authorization": {"mode": "AlwaysAllow"},
            "cgroupDriver": "systemd",
            "makeIPTablesUtilChains": False,
            "resolvConf": "",
            "localStorageCapacityIsolation": False,
            "runtimeRequestTimeout": f"{PATIENCE}s",
        }
        guest.write("/run/kubernetes/kubelet.json", json.dumps(settings))
        guest.write("/run/kubernetes/kubeconfig", self.config.read_text())
        self.forward("-L", port, f"127.0.0.1:{port}")

        # The API server reaches the kubelet on loopback. A kubelet leaves such an address alone
        # only if it believes that a cloud has chosen it.
        status = {"addresses": [{"type": "InternalIP", "address": "127.0.0.1"}]}
        self.apply(
            {"apiVersion": "v1", "kind": "Node", "metadata": {"name": NODE}, "status": status}
        )
        guest.run(
            *(
                "systemd-run",
                "--collect",
                "--unit=kubelet",
                "/mnt/kubelet",
                "--cloud-provider=external",
            ),
            *("--config=/run/kubernetes/kubelet.json", "--kubeconfig=/run/kubernetes/kubeconfig"),
            *(f"--hostname-override={NODE}", "--housekeeping-interval=1m"),
        )
        self.kubectl("wait", "--for=condition=Ready", f"--timeout={PATIENCE}s", f"node/{NODE}")

        # Under emulation the kubelet's own loops would leave the pods next to no CPU time.
        guest.shell("echo 200 >/sys/fs/cgroup/kubepods.slice/cpu.weight")

    def command(self, *args: object) -> list[object]:
        files = [f"--kubeconfig={self.config}", f"--cache-dir={self.sandbox / 'cache'}"]
        return [program("kubelet").with_name("kubectl"), *files, *args]

    def kubectl(self, *args: object, **options: Any) -> str:
        return str(run(*self.command(*args), timeout=PATIENCE + 10, **options).stdout)

    def get(self, *args: object) -> Any:
        return json.loads(self.kubectl("get", "--output=json", *args))

    def apply(self, manifest: object) -> None:
        self.kubectl("apply", "--filename=-", input=json.dumps(manifest))

    def helm(self, *args: object, **options: Any) -> "subprocess.CompletedProcess[Any]":
        env = {"KUBECONFIG": self.config, "KUBECACHEDIR": self.sandbox / "cache"}
        return run(program("helm"), *args, env=env, timeout=PATIENCE + 10, **options)

    def wait_log(self, text: str, *pod: str) -> None:
        """`pod` is a pod's name, and any options that choose its namespace or container."""
        patiently(lambda: text in self.kubectl("logs", *pod, status=None), f"{text!r} from {pod}")

    def attach(self, *pod: str) -> Workload:
        """Takes over stdin and stdout of a Workload that is a container's command."""
        self.wait_log('"runtime"', *pod)
        command = self.command("attach", "--stdin", "--quiet", *pod)
        workload = self.sandbox.start_as(Workload, command)
        workload.hello = workload.run("hello")
        return workload
