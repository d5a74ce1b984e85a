"""A container image with .NET in it, and Podman and containerd to run it in a guest."""

import hashlib
import io
import json
import re
import tarfile
from pathlib import Path
from typing import Sequence

from guest import Guest
from support import dotnet
from support.process import run

IMAGE = "registry.example/shop/workload:1.0"

# Neither path exists outside the container.
DOTNET = "/usr/share/dotnet/dotnet"
PROJECTS = {"Workload": "/app", "Crashes": "/crashes"}

TOOLS = ("/bin/sh", "/bin/sleep")


def _layer() -> bytes:
    """The host's runtime, the projects, a shell, and the libraries that they load."""
    home = dotnet.host().parent
    runtime = max((home / "shared/Microsoft.NETCore.App").glob(f"{dotnet.installed()}.*"))
    needed = run("ldd", *TOOLS, home / "dotnet", runtime / "libcoreclr.so").stdout
    files = {path: Path(path) for path in [*TOOLS, *re.findall(r"(/\S+) \(0x", needed)]}
    for path in (home / "dotnet", home / "host", runtime):
        files[str(Path(DOTNET).parent / path.relative_to(home))] = path
    files |= {folder: dotnet.project(name) for name, folder in PROJECTS.items()}

    def for_anyone(member: tarfile.TarInfo) -> tarfile.TarInfo:
        member.mode = 0o755
        return member

    layer = io.BytesIO()
    with tarfile.open(fileobj=layer, mode="w", dereference=True) as tar:
        tmp = tarfile.TarInfo("tmp")
        tmp.type, tmp.mode = tarfile.DIRTYPE, 0o1777
        tar.addfile(tmp)
        for name, path in files.items():
            tar.add(path, name, filter=for_anyone)
    return layer.getvalue()


def image_archive(name: str = IMAGE, layer: bytes = b"", command: Sequence[str] = ()) -> bytes:
    """The image as `docker save` would write it."""
    layer = layer or _layer()
    config = {
        "architecture": "amd64",
        "os": "linux",
        "config": {"Env": ["PATH=/bin", "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1"], "Cmd": command},
        "rootfs": {"type": "layers", "diff_ids": ["sha256:" + hashlib.sha256(layer).hexdigest()]},
    }
    manifest = [{"Config": "config.json", "RepoTags": [name], "Layers": ["layer.tar"]}]
    members = {
        "layer.tar": layer,
        "config.json": json.dumps(config).encode(),
        "manifest.json": json.dumps(manifest).encode(),
    }
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for path, content in members.items():
            member = tarfile.TarInfo(path)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return archive.getvalue()


def in_podman(guest: Guest, name: str, *options: str) -> list[str]:
    """A wrapper that runs a command in a container of the image, which is loaded if need be."""
    if guest.run("podman", "image", "exists", IMAGE, status=None).returncode:
        guest.run("podman", "load", input=image_archive(), text=False)
    fixed = ["--interactive", "--rm", "--replace", "--network=none", f"--name={name}"]
    return ["podman", "run", *fixed, *options, IMAGE]


def load_into_containerd(guest: Guest, namespace: str = "default") -> None:
    """Starts it first, since the boot does not. The kubelet's namespace is "k8s.io"."""
    guest.run("systemctl", "start", "containerd")
    images = ["ctr", "--namespace", namespace, "images"]
    if IMAGE not in guest.run(*images, "list", "--quiet").stdout:
        guest.run(*images, "import", "-", input=image_archive(), text=False)


def in_containerd(guest: Guest, name: str, *options: str) -> list[str]:
    load_into_containerd(guest)
    return ["ctr", "run", "--rm", *options, IMAGE, name]


def workload_command(name: str = "Workload") -> list[str]:
    """Inside the image."""
    return [DOTNET, f"/app/{name}.dll"]
