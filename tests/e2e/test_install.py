"""The Debian package and `make install`: built from a clone with the commands of the docs, and
installed on a throwaway machine. The RPM is built by rpm_package.py; here its spec is checked."""

import fnmatch
import os
import re
import shutil

import pytest
from support.environment import ROOT, built, program
from support.installing import CONFIG, check_installation, clone, documented, git_url
from support.machine import Machine
from support.process import run
from support.systemd import UNITS

SLOW = {"timeout": 900}

RPM_MACROS = {
    "name": "nettraced",
    "_prefix": "/usr",
    "_bindir": "/usr/bin",
    "_datadir": "/usr/share",
    "_mandir": "/usr/share/man",
    "_sysconfdir": "/etc",
}


def one_compile(sandbox):
    """Variables under which the second build takes the objects of the first from ccache.

    That needs the same flags in both. To save time there is no optimisation, and no unit test.
    """
    env = {
        "CC": f"{program('ccache')} gcc",
        "CCACHE_DIR": sandbox.folder("ccache"),
        "CCACHE_NOHASHDIR": 1,
        "CCACHE_NOCPP2": 1,
        "DEB_BUILD_MAINT_OPTIONS": "hardening=+all",
        "DEB_BUILD_OPTIONS": "noopt nocheck noautodbgsym parallel=2 reproducible=-all",
    }
    for name in ("CFLAGS", "CPPFLAGS"):
        env[name] = run(program("dpkg-buildflags"), "--get", name, env=env).stdout.strip()
    return env


def check_package(sandbox, source, env):
    run(*documented("dpkg-buildpackage --no-sign -b"), cwd=source, env=env, **SLOW)
    (package,) = source.parent.glob("*.deb")
    findings = run(program("lintian"), "--fail-on", "error", package, status=None, **SLOW)
    assert findings.returncode == 0, findings.stdout + findings.stderr
    removal = run("dpkg-deb", "--info", package, "prerm").stdout
    for unit in (*UNITS, "nettrace-ship.service"):
        assert re.search(rf"deb-systemd-invoke stop .*{unit}", removal), f"{unit} would run on"

    machine = Machine(sandbox, source.parent)
    machine.run("dpkg", "--install", package)
    version = machine.run("dpkg-query", "--show", "--showformat=${Version}", "nettraced").stdout
    assert machine.run("nettraced", "--version").stdout == f"nettraced {version}\n"
    machine.run("getent", "passwd", "nettraced", "nettrace-ship")
    enabled = machine.run("systemctl", "is-enabled", *UNITS, "nettrace-ship.service").stdout
    assert enabled.split() == ["enabled", "enabled", "disabled"]
    files = machine.run("dpkg", "--listfiles", "nettraced").stdout
    check_installation(machine, re.search(r"(.*)/nettraced\.service", files)[1], source.parent)
    for name in ("man1/nettrace.1.gz", "man8/nettraced.8.gz", "completions/nettrace"):
        assert f"/{name}\n" in files

    # An upgrade keeps the operator's configuration, and a removal the traces.
    machine.write(CONFIG, "# mine\n")
    machine.run("dpkg", "--install", package)
    machine.run("dpkg", "--remove", "nettraced")
    assert (machine / CONFIG).read_text() == "# mine\n"
    assert list((machine / "/var/lib/nettraced").glob("*.nettrace"))

    machine.run("dpkg", "--purge", "nettraced")
    places = ["/etc", "/var/lib", "/usr/bin", "/lib/systemd", "/usr/share/doc"]
    assert machine.run("find", *places, "-name", "nettrace*").stdout == ""


def check_make_install(sandbox, source, env):
    env = env | {"NETTRACED_BUILD": ""}
    run(*documented("scripts/install-deps build"), cwd=source, env=env, **SLOW)
    # The package is built with this option, so ccache needs it here too.
    run(*documented("scripts/build"), "--disable-dependency-tracking", cwd=source, env=env, **SLOW)

    machine = Machine(sandbox, source.parent)
    machine.run("env", f"--chdir={source}", *documented("make -C build install"))
    machine.run(*documented("systemd-sysusers"))
    machine.run("systemctl", "enable", "nettraced")
    check_installation(machine, "/usr/local/lib/systemd/system", source.parent)

    machine.run("systemctl", "disable", "nettraced")
    machine.run("make", "-C", source / "build", "uninstall")
    places = ["/etc", *(f"/usr/local/{name}" for name in ("bin", "lib", "share"))]
    assert machine.run("find", *places, "-path", "*nettrace*", "!", "-type", "d").stdout == ""


@pytest.mark.rebuilds
@pytest.mark.timeout(1800)
def test_a_clone_installs_records_and_goes_away_as_a_package_and_by_make(sandbox):
    url, env = git_url(sandbox), one_compile(sandbox)
    sources = [clone(url, sandbox.folder(name)) for name in ("package", "make")]
    shutil.rmtree(sandbox / "origin")
    check_package(sandbox, sources[0], env)
    check_make_install(sandbox, sources[1], env)


def test_the_rpm_spec_lists_what_make_installs(sandbox):
    folders = ["prefix=/usr", "sysconfdir=/etc", f"DESTDIR={sandbox.folder('root')}"]
    run("make", "-C", built("Makefile").parent, "install", *folders, env={"MAKEFLAGS": ""})
    paths = [path for path in (sandbox / "root").rglob("*") if not path.is_dir()]
    installed = ["/" + os.path.relpath(path, sandbox / "root") for path in paths]

    spec = (ROOT / "rpm/nettraced.spec").read_text()
    section = re.sub(r"%{(\w+)}", lambda m: RPM_MACROS[m[1]], spec.partition("\n%files\n")[2])
    listed = re.findall(r"^(?:%doc |%config\S* )?(/.*)", section, re.MULTILINE)
    patterns = [f"{entry}*" if entry.endswith("/") else entry for entry in listed]
    assert [pattern for pattern in patterns if not fnmatch.filter(installed, pattern)] == []
    assert [name for name in installed if not any(fnmatch.fnmatch(name, p) for p in patterns)] == []


def test_the_rpm_spec_asks_for_what_configure_does():
    spec, configure = ((ROOT / name).read_text() for name in ("rpm/nettraced.spec", "configure.ac"))
    required = {"".join(each) for each in re.findall(r"pkgconfig\((.*?)\)(.*)", spec)}
    assert required == set(re.findall(r"PKG_CHECK_MODULES\(\[\w+\], \[(.*?)\]", configure))
    assert f"[nettraced], [{re.search(r'Version: +(.*)', spec)[1]}]" in configure
