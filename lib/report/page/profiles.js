// Gives the flame graph the stacks of the chosen services and range.

// `views` are those of the incidents that a kind says most about.
const PROFILES = new Map([
  ["cpu", { title: "CPU", format: words.duration, note: "Times are estimates from samples." }],
  ["time", { title: "Thread time", format: words.duration, note: "Waiting is included." }],
  ["allocations", { title: "Allocations", format: words.bytes, note: "Sizes are estimates from samples.", views: ["allocations", "gc", "memory"] }],
  ["locks", { title: "Lock waits", format: words.duration, views: ["contention"] }],
  ["waits", { title: "Other waits", format: words.duration, views: ["threadpool", "threads"] }],
  ["exceptions", { title: "Exceptions", format: words.count, views: ["exceptions"] }],
]);

let shownProfile = null;

const pathsOf = (kind) => choice.processes.flatMap((process) => rowsOf(process, kind).map((row) =>
  ({ service: serviceOf(process), stack: row.stack, label: row.name, weight: row.sum })));

const profileFor = (view) =>
  [...PROFILES].find(([kind, { views }]) => views?.includes(view) && pathsOf(kind).length)?.[0] ?? "cpu";

function drawProfile(wanted = shownProfile) {
  const kinds = [...PROFILES.keys()].filter((kind) => choice.processes.some((process) => process.slices[kind].rows.length));
  const kind = (shownProfile = kinds.includes(wanted) ? wanted : kinds[0]);
  tabs(byId("flame-kinds"), kinds.map((each) => [each, PROFILES.get(each).title]), kind, drawProfile);
  if (!kind) {
    byId("flame-note").textContent = "";
    showFlame([], { empty: "No stacks were recorded. The table 'cpu' says why there are no CPU samples." });
    return;
  }

  const { format, note } = PROFILES.get(kind);
  const folded = sumOf(choice.processes, (process) => process.slices[kind].folded);
  showFlame(pathsOf(kind), { format, empty: "The recording has none in this range." });
  byId("flame-note").textContent = [describeCover(), caveatOf(kind), note,
    folded && `The ${words.count(folded)} lightest stacks of the whole report are under [other stacks].`].filter(Boolean).join(" ");
}
