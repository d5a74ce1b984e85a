"""The daemon's metrics, as promtool accepts them."""

from .daemon import Daemon
from .environment import program
from .process import run


def parsed(text: str) -> dict[str, float]:
    """The samples by name and labels, once promtool has found nothing to say about them."""
    verdict = run(program("promtool"), "check", "metrics", input=text)
    assert verdict.stdout + verdict.stderr == ""
    pairs = [line.rsplit(" ", 1) for line in text.splitlines() if not line.startswith("#")]
    samples = {name.removeprefix("nettraced_"): float(value) for name, value in pairs}
    assert len(samples) == len(pairs)
    return samples


def metrics(recorder: Daemon) -> dict[str, float]:
    return parsed(recorder.tell("status", "--prometheus").stdout)
