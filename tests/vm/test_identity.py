"""Names and images from real engines, read under the packaged unit's hardening.

The engines are real. The application is the fake runtime, which starts much sooner under emulation.
"""

import io
import tarfile

import pytest

from containers import image_archive
from guest import in_unit, patiently
from support.environment import built

IMAGE = "registry.example/shop/empty:1.0"
SECRET = "correct-horse-battery"
WITH_SECRET = f"--env=PASSWORD={SECRET}"

APPLICATION = ["/opt/fake-runtime", "--name=Workload"]

# The image is empty, and gets the guest's programs mounted.
FOLDERS = ("/usr", "/opt")
RUN = ["run", "--rm", "--network=none", WITH_SECRET, *(f"-v{each}:{each}:ro" for each in FOLDERS)]


@pytest.fixture(scope="module", autouse=True)
def application(booted):
    booted.put("/opt", built("fake-runtime"))


def load(guest, *command):
    layer = io.BytesIO()
    with tarfile.open(fileobj=layer, mode="w") as tar:
        tmp = tarfile.TarInfo("tmp")
        tmp.type, tmp.mode = tarfile.DIRTYPE, 0o1777
        tar.addfile(tmp)
        for name in ("bin", "lib", "lib64"):
            link = tarfile.TarInfo(name)
            link.type, link.linkname = tarfile.SYMTYPE, f"usr/{name}"
            tar.addfile(link)
    guest.run(*command, input=image_archive(IMAGE, layer.getvalue()), text=False)


def attached(guest, count):
    """Returns the entries of `nettrace ps` by their container's name or else their unit."""

    def look():
        found = [each for each in guest.nettrace("ps")["processes"] if each["attached"]]
        return len(found) == count and found

    entries = patiently(look, f"{count} processes to be attached")
    return {each["container_name"] or each["unit"]: each for each in entries}


def check_recorded_as(guest, name, image):
    """The first Attach has the name already, and the secret is nowhere."""
    entry = attached(guest, 1)[name]
    assert (entry["image"], entry["pod"]) == (image, None)
    selection = ["--label", f"container_name={name}", "--pid", entry["pid"], "--event", "Attach"]
    assert guest.wait_events(*selection)[0]["fields"]["ContainerName"] == name
    printed = guest.run("nettrace", "print", "--pid", entry["pid"]).stdout
    assert SECRET not in guest.journal() + printed


def test_three_units_and_a_container_of_one_assembly_are_told_apart(guest):
    units = ["front.service", "back.service", "batch.service"]
    load(guest, "podman", "load")
    guest.workload("podman", *RUN, "-i", "--name=shop", IMAGE, *APPLICATION)
    for unit in units:
        guest.workload(*in_unit(unit), *APPLICATION)
    found = attached(guest, 4)
    assert found.keys() == {*units, "shop"} and found["shop"]["image"] == IMAGE

    def reported():
        pids = ",".join(str(each["pid"]) for each in found.values())
        report = guest.run("nettrace", "report", "overview", "--pid", pids, status=None).stdout
        return all(f"Workload in {place}" in report for place in found)

    listed = guest.run("nettrace", "ps").stdout
    assert all(f" {place} " in listed for place in found)
    patiently(reported, "the report to name each place")
    (chosen,) = guest.nettrace("attach", "shop")["processes"]
    assert chosen["pid"] == found["shop"]["pid"]


def test_docker_with_a_data_root_of_its_own(guest):
    settings = '{"data-root": "/srv/docker", "bridge": "none", "iptables": false}'
    guest.write("/etc/docker/daemon.json", settings)
    try:
        guest.run("systemctl", "start", "docker")
        load(guest, "docker", "load")
        guest.workload("docker", *RUN, "-i", "--name=cart", IMAGE, *APPLICATION)
        check_recorded_as(guest, "cart", IMAGE)
    finally:
        guest.close_workloads()
        guest.shell("systemctl stop docker.socket docker; rm /etc/docker/daemon.json")


def test_what_rootless_podman_exec_starts(guest):
    guest.shell("id keeper || useradd --create-home keeper")
    podman = ["runuser", "-u", "keeper", "--", "env", "--chdir=/", "podman"]
    load(guest, *podman, "load")
    guest.run(*podman, *RUN, "--detach", "--name=mine", IMAGE, "sleep", "3600")
    try:
        guest.workload(*podman, "exec", "-i", "mine", *APPLICATION)
        check_recorded_as(guest, "mine", IMAGE)
    finally:
        guest.close_workloads()
        guest.run(*podman, "rm", "--force", "--time=0", "mine")


def test_containerd(guest):
    guest.run("systemctl", "start", "containerd")
    load(guest, "ctr", "images", "import", "-")
    mounts = [f"--mount=type=bind,src={each},dst={each},options=rbind:ro" for each in FOLDERS]
    guest.workload("ctr", "run", "--rm", WITH_SECRET, *mounts, IMAGE, "tools", *APPLICATION)
    check_recorded_as(guest, "tools", None)
