"""The trace engine of Chromium's DevTools, which is behind its Performance panel, as a reader."""

import contextlib
import itertools
import json
import os
import select
import socket
from pathlib import Path
from typing import Any

from .environment import program
from .sandbox import Sandbox
from .wait import DEADLINE, wait_for

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    " --disable-component-update --disable-sync --remote-debugging-pipe"
).split()

# Every name fails to resolve, so the browser reaches no network.
OFFLINE = "--host-resolver-rules=MAP * ~NOTFOUND"

IMPORT = """async text => {
  const Trace = await import('./models/trace/trace.js');
  const model = Trace.TraceModel.Model.createWithAllHandlers();
  await model.parse(JSON.parse(text).traceEvents);
  const data = model.parsedTrace().data;
  const halves = JSON.parse(text).traceEvents.filter(event => 'be'.includes(event.ph));
  return {
    processes: [...data.Meta.processNames].map(([pid, event]) => ({pid, name: event.args.name})),
    threads: Trace.Handlers.Threads.threadsInTrace(data).map(thread => ({
      pid: thread.pid,
      tid: thread.tid,
      name: thread.name,
      entries: thread.entries.map(entry => (
        {...entry, parent: thread.entryToNode.get(entry)?.parent?.entry.name ?? null})),
    })),
    pairs: Trace.Helpers.Trace.createMatchedSortedSyntheticEvents(halves).map(pair => ({
      pid: pair.pid,
      name: pair.name,
      dur: pair.dur,
      args: [pair.args.data.beginEvent.args, pair.args.data.endEvent.args],
    })),
  };
}"""


class _Browser:
    """Speaks the DevTools protocol over descriptors 3 and 4, in messages that end in a zero."""

    def __init__(self, sandbox: Sandbox, link: socket.socket, far_end: socket.socket) -> None:
        flags = [*FLAGS, OFFLINE, f"--user-data-dir={sandbox.folder('chromium')}"]
        flags += ["--no-sandbox"] if os.geteuid() == 0 else []
        command = ["sh", "-c", 'exec "$@" 3<&0 4>&0 </dev/null', "sh", program("chromium")]
        self.process = sandbox.start(*command, *flags, env={"HOME": sandbox.path}, stdin=far_end)
        far_end.close()
        self._link = link
        self._unread = b""
        self._ids = itertools.count(1)
        self.session: dict[str, str] = {}

    def call(self, method: str, **params: object) -> Any:
        request = {"id": next(self._ids), "method": method, "params": params, **self.session}
        self._link.sendall(json.dumps(request).encode() + b"\0")
        while (answer := self._receive()).get("id") != request["id"]:
            pass
        assert "error" not in answer and "exceptionDetails" not in answer["result"], answer
        return answer["result"]

    def _receive(self) -> Any:
        while b"\0" not in self._unread:
            assert select.select([self._link], [], [], 2 * DEADLINE)[0], "Chromium did not answer"
            more = self._link.recv(1 << 20)
            assert more, f"Chromium ended:\n{self.process.log}"
            self._unread += more
        message, _, self._unread = self._unread.partition(b"\0")
        return json.loads(message)

    def evaluate(self, script: str) -> Any:
        result = self.call(
            "Runtime.evaluate", expression=script, returnByValue=True, awaitPromise=True
        )
        return result["result"].get("value")


def import_traces(sandbox: Sandbox, *paths: Path) -> list[dict[str, Any]]:
    """For each file, what the engine makes of it: see IMPORT. Times are in microseconds."""
    link, far_end = socket.socketpair()
    with contextlib.closing(link):
        browser = _Browser(sandbox, link, far_end)
        page = browser.call("Target.createTarget", url="about:blank")
        browser.session = browser.call("Target.attachToTarget", flatten=True, **page)
        browser.call("Page.navigate", url="devtools://devtools/bundled/devtools_app.html")
        ready = "location.protocol == 'devtools:' && document.readyState == 'complete'"
        wait_for(lambda: bool(browser.evaluate(ready)), "DevTools to load")
        return [browser.evaluate(f"({IMPORT})({json.dumps(path.read_text())})") for path in paths]
