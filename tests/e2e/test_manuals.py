"""The man pages and the bash completion say what --help says."""

import os
import re

import pytest
from support.cli import command_names, nettrace
from support.environment import BUILD, ROOT, built, program
from support.process import run

COMPLETE = """
source completion/nettrace.bash
COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
"_$1" "$1" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
printf '%s\\n' "${COMPREPLY[@]}"
"""


def complete(*words, path=BUILD):
    search = {"PATH": f"{path}:{os.environ['PATH']}"}
    result = run("bash", "-c", COMPLETE, "-", *words, cwd=ROOT, env=search)
    assert result.stderr == ""
    return set(result.stdout.splitlines()) - {""}


def options_in(text):
    rows = re.findall(r"^  (-.*?)(?:  |$)", text, re.MULTILINE)
    return {"--help", *re.findall(r"--[a-z-]+", " ".join(rows))}


def test_the_man_pages_are_in_step_with_help_and_the_docs():
    run(ROOT / "scripts/update-man", "--check", env={"NETTRACED_BUILD": BUILD})


def test_the_man_pages_format_without_warnings():
    pages = sorted(ROOT.glob("man/*.[1-8]"))
    assert len(pages) >= 4
    for page in pages:
        assert run(program("groff"), "-t", "-man", "-Tutf8", "-ww", "-z", page).stderr == ""


def test_every_command_and_option_is_completed():
    assert complete("nettrace", "") == set(command_names())
    for command in command_names():
        expected = options_in(nettrace(command, "--help").stdout)
        assert complete("nettrace", command, "--") == expected, command
    assert complete("nettraced", "--") == options_in(run(built("nettraced"), "--help").stdout)


@pytest.mark.parametrize(
    "line, expected",
    [
        ("nettrace --control x.sock rep", "report repair"),
        ("nettrace report over", "overview"),
        ("nettrace report gc over", ""),
        ("nettrace print --format ", "text json"),
        ("nettrace print --format = j", "json"),
        ("nettrace convert -f c", "ctf chromium"),
        ("nettrace convert --weight a", "allocations"),
        ("nettrace print --since ", ""),
        ("nettraced --profile default,sam", "default,sampling"),
    ],
)
def test_values_are_completed(line, expected):
    assert complete(*line.split(" ")) == set(expected.split())


def test_the_completed_profiles_are_the_built_in_ones():
    shipped = (ROOT / "conf/nettraced.conf").read_text()
    listed = re.search(r"Built in: (.*?)\.", shipped, re.DOTALL)[1]
    assert complete("nettraced", "--profile", "") == set(re.findall(r"[a-z-]+", listed)) - {"and"}


def test_the_daemons_processes_are_completed(workload, daemon):
    app = workload(name="Orders")
    recorder = daemon()
    recorder.wait_recording(app)
    start = ["nettrace", "--control", recorder.control]
    assert complete(*start, "attach", "") == {"Orders", str(app.pid)}
    assert complete(*start, "print", "--pid", "") == {str(app.pid)}


def test_a_name_is_completed_as_text(sandbox):
    fake = sandbox.folder("bin") / "nettrace"
    answer = """{"pid":1,"name":"a $(echo b)"}"""
    fake.write_text(f"#!/bin/sh\n[ $1 = ps ] || exec {built('nettrace')} \"$@\"\necho '{answer}'\n")
    fake.chmod(0o755)
    assert complete("nettrace", "detach", "a", path=fake.parent) == {r"a\ \$\(echo\ b\)"}
