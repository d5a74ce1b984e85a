// All services on one time axis: a lane for each, and in it a row for each track.

const TIME = 0, COUNT = 1, SUM = 2, MAX = 3; // the parts of a point
const ROW_HEIGHT = 22; // as in page.css
const BAR_WIDTH = 3;
const TICK_SPACING = 120;
const HOVER_REACH = 4;
const SHORTEST_VIEW = 10;
const STEPS = [1, 2, 5, 10, 20, 50, 100, 200, 500]
  .concat([1, 2, 5, 10, 15, 30].flatMap((count) => [count * 1e3, count * 6e4]))
  .concat([1, 2, 3, 6, 12, 24, 48, 168, 720, 8760].map((hours) => hours * 36e5))
  .sort((a, b) => a - b);

const waits = (things) => (point) =>
  point[COUNT] === 1
    ? words.duration(point[MAX])
    : `${words.count(point[COUNT])} ${things}, ${words.duration(point[SUM])} in all, ` +
      `the longest ${words.duration(point[MAX])}`;

// Bars share a scale across services, so that the worst stands out. Levels each fill their row.
const TRACKS = [
  { name: "pauses", title: "GC pauses", part: MAX, lasts: true, format: words.duration, tell: waits("pauses") },
  { name: "exceptions", title: "Exceptions", part: COUNT, format: words.count },
  { name: "locks", title: "Lock waits", part: MAX, lasts: true, format: words.duration, tell: waits("waits") },
  { name: "heap", title: "Heap", part: MAX, level: true, format: words.bytes },
  { name: "cpu", title: "CPU", part: MAX, level: true, optional: true, format: words.cpu },
];

const timeline = {
  from: 0,
  until: Math.max(data.length, SHORTEST_VIEW),
  width: 1,
  x: (time) => ((time - timeline.from) / (timeline.until - timeline.from)) * timeline.width,
  timeAt: (x) => timeline.from + (x / timeline.width) * (timeline.until - timeline.from),
  pointerX: (event) => event.clientX - byId("axis").getBoundingClientRect().left,
};

function zoomTimeline(from, until) {
  const whole = Math.max(data.length, SHORTEST_VIEW);
  timeline.from = Math.max(0, Math.min(from, whole - SHORTEST_VIEW));
  timeline.until = Math.min(whole, Math.max(until, timeline.from + SHORTEST_VIEW));
  byId("zoom-out").disabled = timeline.until - timeline.from >= whole;
  drawTimeline();
}

function ticks() {
  const least = timeline.timeAt(TICK_SPACING) - timeline.from;
  const step = STEPS.find((each) => each >= least) ?? least;
  const times = [];
  const first = Math.ceil((data.origin + timeline.from) / step) * step - data.origin;
  for (let time = first; time <= timeline.until; time += step) times.push(time);
  return { step, times };
}

function joinPoints(a, b) {
  const greater = b[MAX] > a[MAX] ? b : a;
  return [greater[TIME], a[COUNT] + b[COUNT], a[SUM] + b[SUM], greater[MAX]];
}

// The points in view as bars, {left, right, point}, with those that share a bar joined.
function barsOf(track, processes) {
  const bars = new Map();
  for (const point of processes.flatMap((process) => process.tracks[track.name].points)) {
    const left = Math.floor(timeline.x(point[TIME]) / BAR_WIDTH) * BAR_WIDTH;
    const end = track.lasts ? timeline.x(point[TIME] + point[MAX] / 1e6) : 0;
    const right = Math.max(left + BAR_WIDTH - 1, end);
    const known = bars.get(left);
    if (right < 0 || left > timeline.width) continue;
    bars.set(left, {
      left,
      right: Math.max(right, known?.right ?? 0),
      point: known ? joinPoints(known.point, point) : point,
    });
  }
  return [...bars.values()];
}

const peakOf = (track, bars) => bars.reduce((peak, bar) => Math.max(peak, bar.point[track.part]), 0);

// Heights go by the square root, or one stall would flatten everything else.
function barPath(track, bars, peak) {
  return bars.map(({ left, right, point }) => {
    const height = Math.max(1.5, Math.sqrt(point[track.part] / (peak || 1)) * (ROW_HEIGHT - 2));
    return `M${Math.max(left, 0)} ${ROW_HEIGHT}v${-height}H${Math.min(right, timeline.width)}v${height}z`;
  });
}

// A level is drawn only from one reading to the next, and never across a break.
function levelPaths(track, process, peak) {
  const { points, breaks = [] } = process.tracks[track.name];
  const runs = [];
  points.forEach((point, index) => {
    const before = points[index - 1]?.[TIME];
    const y = ROW_HEIGHT - (point[MAX] / (peak || 1)) * (ROW_HEIGHT - 6);
    if (!index || breaks.some(([from]) => from >= before && from < point[TIME])) runs.push([]);
    runs[runs.length - 1].push([timeline.x(point[TIME]), y]);
  });
  return runs.flatMap((run) => {
    const line = `${run.join("L")}h2`;
    return [["area", `M${run[0][0]} ${ROW_HEIGHT}L${line}V${ROW_HEIGHT}z`], ["edge", `M${line}`]];
  });
}

function picture(paths) {
  const space = "http://www.w3.org/2000/svg";
  const shapes = paths.map(([kind, outline]) => {
    const path = document.createElementNS(space, "path");
    path.setAttribute("class", kind);
    path.setAttribute("d", outline);
    return path;
  });
  return fill(document.createElementNS(space, "svg"), shapes);
}

function bands(className, stretches) {
  return stretches.flatMap(([from, until]) => {
    const left = Math.max(timeline.x(from), 0);
    const width = Math.min(timeline.x(until), timeline.width) - left;
    return width > 0 ? [element("div", { className, style: `left:${left}px;width:${width}px` })] : [];
  });
}

// The stretches in which none of the service's processes was attached. They come in order.
function absences(processes) {
  const stretches = [];
  let reached = 0;
  for (const process of processes) {
    stretches.push([reached, process.from]);
    reached = Math.max(reached, process.until);
  }
  return [...stretches, [reached, data.length]];
}

// A service's process may be unrecorded while another is recorded; the hatching shows either.
const breaksOf = (track, processes) =>
  processes.flatMap((process) => process.tracks[track.name].breaks ?? []);

function summaryOf(track, processes, bars) {
  const all = (verdict) => processes.every((each) => each.tracks[track.name].recorded === verdict);
  if (bars.length && track.part === COUNT)
    return `${words.count(bars.reduce((sum, bar) => sum + bar.point[COUNT], 0))} in all`;
  if (bars.length) return `max ${track.format(peakOf(track, bars))}`;
  if (all("no")) return "not recorded";
  if (all("unknown")) return "unknown";
  return track.level ? "no reading" : all("yes") ? "none" : "none seen";
}

function describeRow(track, processes, bars, x) {
  const time = timeline.timeAt(x);
  const near = bars.filter((bar) => x >= bar.left - HOVER_REACH && x <= bar.right + HOVER_REACH);
  if (!near.length) {
    const off = breaksOf(track, processes).some(([from, until]) => time >= from && time < until);
    return words.time(time) + (off ? "\nNot recorded" : "");
  }
  const point = near.map((bar) => bar.point).reduce(joinPoints);
  const text = track.tell?.(point) ?? track.format(point[track.part]);
  return `${words.time(point[TIME])}\n${track.title}: ${text}`;
}

function trackRow(track, processes, bars, sharedPeak, grid) {
  const shapes = track.level
    ? processes.flatMap((process) => levelPaths(track, process, peakOf(track, bars)))
    : [["bars", barPath(track, bars, sharedPeak).join("")]];
  const plot = fill(element("div", { className: `plot ${track.name}` }), [
    picture([["grid", grid], ...shapes]),
    ...bands("absent", absences(processes)),
    ...bands("unrecorded", breaksOf(track, processes)),
  ]);
  explain(plot, (event) => describeRow(track, processes, bars, timeline.pointerX(event)));
  return element("div", { className: "row" }, element("span", {}, track.title), plot,
    element("span", {}, summaryOf(track, processes, bars)));
}

const symbolOf = (finding) => (finding.kind === "exit" ? "✖" : "▼");

function marksRow(findings) {
  const inView = findings.filter(({ time }) => time >= timeline.from && time <= timeline.until);
  const marks = inView.flatMap((finding) => {
    const style = `left:${timeline.x(finding.time)}px`;
    const mark = element("div", { className: `mark ${finding.kind}`, style }, symbolOf(finding));
    const together = (other) => Math.abs(timeline.x(other.time) - timeline.x(finding.time)) < 2 * HOVER_REACH;
    explain(mark, () => inView.filter(together).map((each) => `${words.time(each.time)} ${each.text}`).join("\n"));
    if (finding.kind !== "exit") return [mark];
    return [element("div", { className: "ending exit", style: `${style};margin:14px -1px` }), mark];
  });
  return element("div", { className: "row marks" }, element("span"),
    fill(element("div", { className: "plot" }), marks));
}

function lane(name, processes, rows) {
  const pids = processes.length > 3
    ? `${processes.length} processes`
    : `pid ${processes.map((process) => process.pid).join(", ")}`;
  return element("div", { className: "lane", style: `--lane-height:${rows.length * ROW_HEIGHT + 2}px` },
    element("div", { className: "service" }, element("b", {}, name), element("span", {}, pids)),
    marksRow([...processes.flatMap((process) => process.findings), ...data.findings]), ...rows);
}

function services() {
  const found = new Map();
  for (const process of data.processes.filter(isChosen)) {
    if (!found.has(serviceOf(process))) found.set(serviceOf(process), []);
    found.get(serviceOf(process)).push(process);
  }
  return [...found];
}

function drawTimeline() {
  timeline.width = Math.max(byId("axis").clientWidth, 1);
  const { step, times } = ticks();
  const grid = times.map((time) => `M${Math.round(timeline.x(time)) + 0.5} 0v${ROW_HEIGHT}`).join("") +
    `M0 ${ROW_HEIGHT - 0.5}H${timeline.width}`;
  const shown = services();
  const rowsByTrack = TRACKS
    .filter((track) => !track.optional || data.processes.some((each) => each.tracks[track.name].points.length))
    .map((track) => {
      const bars = shown.map(([, processes]) => barsOf(track, processes));
      const peak = peakOf(track, bars.flat());
      return shown.map(([, processes], index) => trackRow(track, processes, bars[index], peak, grid));
    });
  fill(byId("axis"), times.map((time) =>
    element("span", { style: `left:${timeline.x(time)}px` }, words.time(time, step))));
  fill(byId("lanes"), shown.map(([name, processes], index) =>
    lane(name, processes, rowsByTrack.map((rows) => rows[index]))));
}

function startBrush(down) {
  const brush = byId("brush");
  const within = (event) => Math.max(0, Math.min(timeline.pointerX(event), timeline.width));
  const ends = (event) => [within(down), within(event)].sort((a, b) => a - b);
  if (down.button !== 0 || !down.target.closest(".plot")) return;
  window.onpointermove = (event) => {
    const [left, right] = ends(event);
    brush.hidden = false;
    brush.style = `left:${byId("axis").offsetLeft + left}px;width:${right - left}px`;
  };
  window.onpointerup = window.onpointercancel = (event) => {
    const [left, right] = ends(event);
    brush.hidden = true;
    window.onpointermove = window.onpointerup = window.onpointercancel = null;
    if (event.type === "pointerup" && right - left > HOVER_REACH)
      zoomTimeline(timeline.timeAt(left), timeline.timeAt(right));
  };
}

function findingItem([service, finding]) {
  const reach = Math.max(data.length / 40, 5e3);
  const onclick = () => {
    zoomTimeline(finding.time - reach, finding.time + reach);
    byId("timeline").scrollIntoView({ block: "nearest" });
  };
  return element("li", {}, element("button", { onclick, title: "Zoom the timeline to this" },
    element("time", {}, words.time(finding.time)),
    element("span", { className: finding.kind }, symbolOf(finding)),
    element("b", {}, service), element("span", {}, finding.text)));
}

function drawFindings() {
  const findings = data.processes.filter(isChosen)
    .flatMap((process) => process.findings.map((finding) => [serviceOf(process), finding]))
    .concat(data.findings.map((finding) => ["Host", finding]))
    .sort((a, b) => a[1].time - b[1].time);
  fill(byId("findings"), findings.length
    ? findings.map(findingItem)
    : [element("li", { className: "hint" }, "Nothing, in what was recorded.")]);
}
