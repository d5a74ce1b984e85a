"""The trace engine of Chromium's DevTools, which is behind its Performance panel, as a reader."""

from pathlib import Path
from typing import Any

from .browser import open_browser
from .sandbox import Sandbox

IMPORT = """return (async text => {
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
})(arguments[0])"""


def import_traces(sandbox: Sandbox, *paths: Path) -> list[dict[str, Any]]:
    """For each file, what the engine makes of it: see IMPORT. Times are in microseconds."""
    with open_browser(sandbox) as browser:
        browser.get("devtools://devtools/bundled/devtools_app.html")
        return [browser.execute_script(IMPORT, path.read_text()) for path in paths]
