"""What the daemon needed for a moment, it gives back. scripts/soak shows the long run."""

import pytest
from support import proc
from support.environment import sanitized
from support.fake_runtime import FAKE_PROVIDER
from support.faults import PROMPT, ShimmedDisk
from support.wait import wait_for

MIB = 1024  # in the KiB of /proc

pytestmark = pytest.mark.glibc_heap


@pytest.fixture(autouse=True)
def glibc_allocates():
    if sanitized("nettraced"):
        pytest.skip("the sanitizer's allocator holds on to what is freed, so no heap shrinks")


def wait_until_below(recorder, kib):
    def has_shrunk():
        # This runs a round of maintenance, which the timer would do too.
        recorder.ask("status")
        return proc.anonymous_kib(recorder.pid) < kib

    wait_for(has_shrunk, f"the daemon to shrink to {kib} KiB")


def test_a_large_spool_leaves_no_memory_behind(daemon):
    recorder = daemon("--set", "output.host_name=web")
    recorder.wait_ready()
    before = proc.anonymous_kib(recorder.pid)
    for sequence in range(1, 10_001):
        for suffix in ("nettrace", "summary.jsonl"):
            (recorder.output / f"web-20260101T000000Z-{sequence:06}.{suffix}").touch()
    # Not once: glibc begins to keep large blocks only after it has seen one freed.
    for _ in range(4):
        recorder.wait_status("spool", files=10_000)
    # One listing takes over three times this.
    wait_until_below(recorder, before + MIB)


def test_a_backlog_leaves_no_memory_behind(sandbox, fake_runtime):
    disk = ShimmedDisk(sandbox)
    recorder = disk.daemon("--providers", FAKE_PROVIDER, config=PROMPT)
    recorder.wait_ready()
    before = proc.anonymous_kib(recorder.pid)
    disk.fail("stalled")
    fake_runtime(count=1_500_000, rate=0).wait_sent()
    wait_for(lambda: proc.anonymous_kib(recorder.pid) > before + 8 * MIB, "a backlog")
    disk.mend()
    wait_until_below(recorder, before + 2 * MIB)
