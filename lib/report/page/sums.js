// The tables that are added up anew for a zoomed range. They have the text report's titles and words.

function addUp(rows) {
  const sums = { ...rows[0], max: maxOf(rows, (row) => row.max) };
  for (const key of ["count", "sum", "timed", "failed"]) sums[key] = sumOf(rows, (row) => row[key]);
  return sums;
}

// Each of these regroups a process's rows, and names the groups.
const methodOf = ([name, location]) => name + location;
const byKey = (keyOf) => (rows) => [...groupBy(rows, keyOf)].map(([name, group]) => ({ ...addUp(group), name }));
const byName = byKey((row) => row.name);
const byCaller = byKey((row) => methodOf(frameOf(row.caller)));
const byLeaf = byKey((row) => {
  const frames = framesOf(row.stack);
  return methodOf(frames[0]?.[0] === "[other stacks]" ? frames[0] : frames.at(-1) ?? frameOf(row.caller));
});
const byEachFrame = (rows) => byName(rows.flatMap((row) =>
  [...new Set(framesOf(row.stack))].map((frame) => ({ ...row, name: methodOf(frame) }))));

// A column is its title, and what it shows of a row, given the sum of all rows. Text stands last.
const timeColumn = (title) => [title, (row) => words.duration(row.sum)];
const countColumn = (title) => [title, (row) => String(row.count)];
const nameColumn = (title) => [title, (row) => row.name, "text"];
const SHARE = ["Share", (row, whole) => words.share(row.sum / whole)];
const ALLOCATED = ["Allocated", (row) => words.bytes(row.sum)];
const FAILED = ["Failed", (row) => String(row.failed)];
const MEAN = ["Mean", (row) => (row.timed ? words.duration(row.sum / row.timed) : "-")];
const SLOWEST = ["Slowest", (row) => (row.timed ? words.duration(row.max) : "-")];
const LONGEST = ["Longest", (row) => (row.count ? words.duration(row.max) : "-")];
const CALLER = ["Method", (row) => frameOf(row.caller)[0], "text"];
const WAITS = [timeColumn("Waited"), countColumn("Waits"), LONGEST];
const traffic = (things) => [timeColumn("Total"), countColumn(things), FAILED, MEAN, SLOWEST];

// A table without `group` has a row for each stack. One with `parts` has a row for each process.
const SUMS = {
  overview: [{
    title: "Services",
    parts: [["routes", [countColumn("Requests"), FAILED, MEAN, SLOWEST]], ["cpu", [timeColumn("CPU time")]],
      ["pauses", [timeColumn("GC pauses"), LONGEST]], ["exceptions", [countColumn("Exceptions")]],
      ["locks", [timeColumn("Lock waits")]]],
  }],
  requests: [
    { title: "Requests", parts: [["routes", [countColumn("Requests"), FAILED, MEAN, SLOWEST]], ["dependencies", [countColumn("Calls")]]] },
    { title: "By route", kind: "routes", group: byName, columns: [...traffic("Requests"), nameColumn("Route")] },
    { title: "Calls by dependency", kind: "dependencies", group: byName, columns: [...traffic("Calls"), nameColumn("Dependency")] },
    { title: "Calls by statement or path", kind: "operations", group: byName, columns: [...traffic("Calls"), nameColumn("Call")] },
  ],
  cpu: [
    { title: "CPU time", parts: [["cpu", [countColumn("Samples"), timeColumn("CPU time")]]] },
    { title: "By the application's method that it was spent for", kind: "cpu", group: byCaller, columns: [timeColumn("CPU time"), SHARE, nameColumn("Method")] },
    { title: "CPU time in the method itself", kind: "cpu", group: byLeaf, columns: [timeColumn("Self"), SHARE, nameColumn("Method")] },
    { title: "CPU time with callees", kind: "cpu", group: byEachFrame, columns: [timeColumn("With callees"), SHARE, nameColumn("Method")] },
  ],
  gc: [{ title: "Garbage collection", parts: [["pauses", [countColumn("Pauses"), timeColumn("Stopped"), LONGEST]]] }],
  exceptions: [
    { title: "Exceptions", parts: [["exceptions", [countColumn("Thrown")]]] },
    { title: "By type", kind: "exceptions", group: byName, columns: [countColumn("Count"), SHARE, nameColumn("Type")] },
    { title: "By type and stack", kind: "exceptions", columns: [countColumn("Count"), nameColumn("Type"), CALLER] },
  ],
  contention: [
    { title: "Lock contention", parts: [["locks", WAITS]] },
    { title: "Lock waits by stack", kind: "locks", columns: [...WAITS, CALLER] },
    { title: "Waits for events, semaphores and tasks by stack", kind: "waits", columns: [...WAITS, CALLER] },
  ],
  allocations: [
    { title: "Allocations", parts: [["allocations", [ALLOCATED, countColumn("Samples")]]] },
    { title: "By type", kind: "allocations", group: byName, columns: [ALLOCATED, SHARE, countColumn("Samples"), nameColumn("Type")] },
    { title: "By type and stack", kind: "allocations", columns: [ALLOCATED, SHARE, countColumn("Samples"), nameColumn("Type"), CALLER] },
  ],
  top: [
    { title: "Thread time", parts: [["time", [countColumn("Samples"), timeColumn("Thread time")]]] },
    { title: "Thread time in the method itself, idle threads included", kind: "time", group: byLeaf, columns: [timeColumn("Self"), SHARE, nameColumn("Method")] },
  ],
};

const headsOf = (columns) => columns.map(([title, , text]) => [title, !text]);

// As in the text, a dash is what was not recorded, and a question mark what may not have been.
function summaryTable({ title, parts }, processes) {
  const rows = processes.map((process) => {
    const verdicts = parts.map(([kind]) => recordedOf(process, process.slices[kind].topic));
    const figures = parts.flatMap(([kind, columns], at) => {
      const found = rowsOf(process, kind);
      return columns.map(([, show]) => (!found.length && { no: "-", unknown: "?" }[verdicts[at]]) || show(addUp(found)));
    });
    const recorded = new Set(verdicts).size > 1 ? "partly" : verdicts[0];
    return { cells: [String(process.pid), nameOfProcess(process), ...figures, recorded] };
  });
  const columns = [["PID", true], ["Process", false], ...parts.flatMap(([, each]) => headsOf(each)), ["Recorded", false]];
  return { title, columns, rows };
}

function rankedTable({ title, kind, group, columns }, process) {
  const found = rowsOf(process, kind);
  const whole = sumOf(found, (row) => row.sum);
  const ranked = (group?.(found) ?? found).sort((a, b) => b.sum - a.sum);
  const rows = ranked.slice(0, data.limit).map((row) =>
    ({ cells: columns.map(([, show]) => show(row, whole)), lines: group ? undefined : stackLines(row.stack) }));
  return { title, process, columns: headsOf(columns), lines: !group && "Stack", rows, omitted: ranked.length - rows.length };
}
