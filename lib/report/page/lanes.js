// One service's lane of the timeline, with a row for each track.

const TIME = 0, COUNT = 1, SUM = 2, MAX = 3, TIMED = 4; // the parts of a point
const ROW_HEIGHT = 22; // as in page.css
const BAR_WIDTH = 3;
const HOVER_REACH = 4;
const READINGS_APART_MAX = 35e3; // The recorder reads a process's usage more often than this.

const waits = (things) => (point) =>
  point[COUNT] === 1
    ? words.duration(point[MAX])
    : `${words.count(point[COUNT])} ${things}, ${words.duration(point[SUM])} in all, ` +
      `the longest ${words.duration(point[MAX])}`;

// Events share a scale across services, so that the worst stands out. Other rows each have their own.
const TRACKS = [
  { name: "requests", title: "Requests", draw: requestsRow },
  { name: "latency", title: "Latency", draw: latencyRow },
  { name: "cpu", title: "CPU", draw: levelRow, stepped: true, format: words.cpu },
  { name: "pauses", title: "GC pauses", draw: eventsRow, part: MAX, format: words.duration, tell: waits("pauses") },
  { name: "exceptions", title: "Exceptions", draw: eventsRow, part: COUNT, format: words.count },
  { name: "locks", title: "Lock waits", draw: eventsRow, part: MAX, format: words.duration, tell: waits("waits") },
  { name: "heap", title: "Heap", draw: levelRow, format: words.bytes },
  { name: "rss", title: "Resident", draw: levelRow, format: words.bytes },
  { name: "threads", title: "Threads", draw: levelRow, format: words.count },
];

function pointsOf(process, name) {
  const track = process.tracks[name];
  let time = 0;
  return (track.points ??= track.gaps.map((gap, at) =>
    [(time += gap), track.counts?.[at] ?? 1, track.sums?.[at] ?? 0, track.maxes?.[at] ?? 0, track.timed?.[at] ?? 0]));
}

function joinPoints(a, b) {
  const greater = b[MAX] > a[MAX] ? b : a;
  return [greater[TIME], a[COUNT] + b[COUNT], a[SUM] + b[SUM], greater[MAX]];
}

// The points in view as bars, {left, right, point}, with those that share a bar joined.
function barsOf(track, processes) {
  const bars = new Map();
  for (const point of processes.flatMap((process) => pointsOf(process, track.name))) {
    const left = Math.floor(timeline.x(point[TIME]) / BAR_WIDTH) * BAR_WIDTH;
    const right = Math.max(left + BAR_WIDTH - 1, track.tell ? timeline.x(point[TIME] + point[MAX] / 1e6) : left);
    const known = bars.get(left);
    if (right < 0 || left > timeline.width) continue;
    bars.set(left, {
      left,
      right: Math.max(right, known?.right ?? right),
      point: known ? joinPoints(known.point, point) : point,
    });
  }
  return [...bars.values()];
}

// This is asked of every service, seen or not, so it makes no points.
function highestBar(track, processes) {
  const bars = new Float64Array(Math.floor(timeline.width / BAR_WIDTH) + 1);
  for (const process of processes) {
    const { gaps, counts, maxes } = process.tracks[track.name];
    for (let at = 0, time = 0; at < gaps.length; at++) {
      const x = timeline.x((time += gaps[at]));
      if (x > timeline.width || (x < 0 && !(maxes && time + maxes[at] / 1e6 >= timeline.from))) continue;
      const bar = Math.floor(Math.max(x, 0) / BAR_WIDTH);
      bars[bar] = track.part === COUNT ? bars[bar] + counts[at] : Math.max(bars[bar], maxes[at]);
    }
  }
  return Math.max(...bars);
}

// `shareOf` gives how much of the row's height a bar has. Anything but zero can be seen.
function barPath(bars, shareOf) {
  return bars.filter(shareOf).map((bar) => {
    const height = Math.max(1.5, shareOf(bar) * (ROW_HEIGHT - 3));
    return `M${Math.max(bar.left, 0)} ${ROW_HEIGHT}v${-height}H${Math.min(bar.right, timeline.width)}v${height}z`;
  }).join("");
}

// Each of the four kinds of row returns its shapes, its bars, a summary, and what to tell of some bars.

function tellPoint(track, near) {
  const point = near.map((bar) => bar.point).reduce(joinPoints);
  return `${words.time(point[TIME])}\n${track.title}: ${track.tell?.(point) ?? track.format(point[track.part ?? MAX])}`;
}

// Heights go by the square root, or one stall would flatten everything else.
function eventsRow(track, processes) {
  const bars = barsOf(track, processes);
  const peak = timeline.peakOf(track);
  const isCoarse = choice.range && widthOf(track.name, processes) > 1; // A point may reach past an edge.
  return {
    bars,
    shapes: [["bars", barPath(bars, (bar) => Math.sqrt(bar.point[track.part] / peak))]],
    summary: track.part === COUNT
      ? `${isCoarse ? "~" : ""}${words.count(sumOf(bars, (bar) => bar.point[COUNT]))} in all`
      : `max ${track.format(maxOf(bars, (bar) => bar.point[MAX]))}`,
    tell: (near) => tellPoint(track, near),
  };
}

// A mean is dated at the middle of its interval, and holds for all of that.
function stepsOf(run, left, right) {
  return run.flatMap(([x, y], index) => {
    const before = run[index - 1] && (x - run[index - 1][0]) / 2;
    const after = run[index + 1] && (run[index + 1][0] - x) / 2;
    return [[Math.max(left, x - (before ?? after ?? 0)), y], [Math.min(right, x + (after ?? before ?? 0)), y]];
  });
}

// A level is drawn only from one reading to the next, and never across a break.
function levelPaths(track, process, peak) {
  const points = pointsOf(process, track.name);
  const breaks = breaksOf(track, process);
  const runs = [];
  points.forEach((point, index) => {
    const before = points[index - 1]?.[TIME];
    const y = ROW_HEIGHT - (point[MAX] / (peak || 1)) * (ROW_HEIGHT - 5);
    if (!index || breaks.some(([from]) => from >= before && from < point[TIME])) runs.push([]);
    runs[runs.length - 1].push([timeline.x(point[TIME]), y]);
  });
  return runs.flatMap((readings) => {
    const run = track.stepped ? stepsOf(readings, timeline.x(process.from), timeline.x(process.until)) : readings;
    const line = `${run.join("L")}h2`;
    return [["area", `M${run[0][0]} ${ROW_HEIGHT}L${line}V${ROW_HEIGHT}z`], ["edge", `M${line}`]];
  });
}

// The readings on either side of the view count too, as the line runs to them.
function levelRow(track, processes) {
  const bars = barsOf(track, processes);
  const near = processes.flatMap((process) => pointsOf(process, track.name).filter((point, at, all) =>
    (all[at + 1] ?? point)[TIME] >= timeline.from && (all[at - 1] ?? point)[TIME] <= timeline.until));
  const peak = maxOf(near, (point) => point[MAX]);
  return {
    bars,
    shapes: processes.flatMap((process) => levelPaths(track, process, peak)),
    summary: `max ${track.format(maxOf(bars, (bar) => bar.point[MAX]))}`,
    tell: (bars) => tellPoint(track, bars),
  };
}

// The steps in view, as bars with the `parts` of each process: pairs of that process and its point.
function steppedBars(name, processes, width) {
  const parts = processes.flatMap((process) => pointsOf(process, name).map((point) => [process, point]));
  const steps = groupBy(parts, ([, point]) => Math.floor((data.utc + point[TIME]) / width) * width - data.utc);
  return [...steps].filter(([time]) => time + width > timeline.from && time < timeline.until).map(([time, parts]) => {
    const [left, right] = [timeline.x(time), timeline.x(time + width)];
    return { time, width, parts, left, right: Math.max(right - (right - left > 5 ? 1 : 0), left + 1), reach: 0 };
  });
}

const widthOf = (name, processes) => maxOf(processes, (process) => process.tracks[name].width);
const tellStep = (bar) => words.range([bar.time, bar.time + bar.width], 1e3);

// Where only a part of a step was recorded, the rate is that part's.
function rateOf({ time, width, parts }, processes) {
  const lived = (process, from, length) => overlap([process.from, process.until], [from, from + length]);
  const estimate = sumOf(parts, ([process, point]) => point[COUNT] *
    Math.max(1, lived(process, point[TIME], process.tracks.requests.width) / (point[TIMED] || Infinity)));
  return (1e3 * estimate) / Math.max(Math.min(width, sumOf(processes, (each) => lived(each, time, width))), 500);
}

function requestsRow(track, processes) {
  const width = widthOf("requests", processes);
  const countOf = (bar) => sumOf(bar?.parts ?? [], ([, point]) => point[COUNT]);
  const failures = new Map(steppedBars("failures", processes, width).map((bar) => [bar.time, bar]));
  const bars = steppedBars("requests", processes, width).map((bar) =>
    ({ ...bar, rate: rateOf(bar, processes), count: countOf(bar), failed: countOf(failures.get(bar.time)) }));
  const peak = maxOf(bars, (bar) => bar.rate);
  return {
    bars,
    shapes: [["bars soft", barPath(bars, (bar) => bar.rate / peak)],
      ["bars failed", barPath(bars, (bar) => (bar.rate / peak) * Math.min(bar.failed / bar.count, 1))]],
    summary: `max ${words.rate(peak)}`,
    tell: ([bar]) => `${tellStep(bar)}\nRequests: ${words.count(bar.count)} began, about ${words.rate(bar.rate)}; ` +
      `${words.count(bar.failed)} failed`,
  };
}

function latencyRow(track, processes) {
  const bars = steppedBars("latency", processes, widthOf("latency", processes))
    .map((bar) => ({ ...bar, point: bar.parts.map(([, point]) => point).reduce(joinPoints) }));
  const peak = maxOf(bars, (bar) => bar.point[MAX]);
  const meanOf = (bar) => bar.point[SUM] / bar.point[COUNT];
  return {
    bars,
    shapes: [["bars faint", barPath(bars, (bar) => Math.sqrt(bar.point[MAX] / peak))],
      ["bars", barPath(bars, (bar) => Math.sqrt(meanOf(bar) / peak))]],
    summary: `max ${words.duration(peak)}`,
    tell: ([bar]) => `${tellStep(bar)}\nLatency of the requests that began then: ` +
      `mean ${words.duration(meanOf(bar))}, slowest ${words.duration(bar.point[MAX])}`,
  };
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

// What has no topic comes from the recorder's readings, and is unknown far from any.
function breaksOf(track, process) {
  const { topic, width } = process.tracks[track.name];
  if (topic !== undefined) {
    const { recorded, breaks } = process.topics[topic];
    return recorded === "no" || recorded === "unknown" ? [[process.from, process.until]] : breaks;
  }
  const times = [process.from, ...pointsOf(process, track.name).map((point) => point[TIME]), process.until];
  return times.slice(1).map((until, at) => [times[at], until])
    .filter(([from, until]) => times.length === 2 || until - from > READINGS_APART_MAX + 2 * width);
}

// Whether its breaks were too many to keep apart, so that they cover recorded moments too.
const isJoined = (track, process) => process.topics[process.tracks[track.name].topic]?.joined;

// Says why a row is empty.
function emptySummary(track, processes) {
  const view = [timeline.from, timeline.until];
  const present = processes.filter((process) => process.until >= view[0] && process.from <= view[1]);
  const verdicts = present.map((process) => process.topics[process.tracks[track.name].topic]?.recorded);
  const lived = sumOf(present, (process) => overlap([process.from, process.until], view));
  const off = sumOf(present.flatMap((process) => breaksOf(track, process)), (each) => overlap(each, view));
  if (!present.length) return "not attached";
  if (verdicts.every((verdict) => verdict === "unknown")) return "unknown";
  if (off && off >= lived && !present.some((process) => isJoined(track, process))) return "not recorded";
  if (track.draw === levelRow || track.draw === latencyRow) return "no reading";
  if (present.some((process) => pointsOf(process, track.name).some(([time]) =>
    time > view[0] - process.tracks[track.name].width && time < view[1] + process.tracks[track.name].width)))
    return "too coarse"; // A point close by may stand for events in the view.
  return off || present.some((process) => process.incomplete) ? "none seen" : "none";
}

// One process of a service may be unrecorded while another is recorded; the hatching shows either.
function trackRow(track, processes) {
  const { bars, shapes, summary, tell } = track.draw(track, processes);
  const breaks = processes.flatMap((process) => breaksOf(track, process));
  const plot = fill(element("div", { className: `plot ${track.name}` }), [
    picture([["grid", timeline.grid], ...shapes]),
    ...bands("absent", absences(processes)),
    ...bands("unrecorded", breaks),
  ]);
  hover(plot, (event) => {
    const x = timeline.pointerX(event);
    const time = timeline.timeAt(x);
    const near = bars.filter(({ left, right, reach = HOVER_REACH }) => x >= left - reach && x <= right + reach + 1);
    if (near.length) return tell(near);
    if (!breaks.some(([from, until]) => time >= from && time < until)) return words.time(time);
    return `${words.time(time)}\nNot recorded${processes.some((each) => isJoined(track, each)) ? ", or only in bursts" : ""}`;
  });
  return element("div", { className: "row" }, element("span", {}, track.title), plot,
    element("span", {}, bars.length ? summary : emptySummary(track, processes)));
}

// What began before the view and lasts into it is marked at the edge.
function marksOf(findings) {
  const inView = findings.filter(({ time, until }) => until >= timeline.from && time <= timeline.until);
  const xOf = ({ time }) => Math.max(timeline.x(time), 0);
  return inView.flatMap((finding) => {
    const style = `left:${xOf(finding)}px`;
    const mark = element("div", { className: `mark ${finding.kind}`, style }, symbolOf(finding));
    const together = (other) => Math.abs(xOf(other) - xOf(finding)) < 2 * HOVER_REACH;
    hover(mark, () => inView.filter(together).map((each) => `${words.time(each.time)} ${data.texts[each.text]}`).join("\n"));
    return finding.kind === "exit" ? [element("div", { className: "ending exit", style }), mark] : [mark];
  });
}

// Where incidents overlap, the chosen one is on top, and else the more serious.
function incidentBands(name) {
  return data.incidents.flatMap((incident, index) => {
    const least = timeline.timeAt(8 + 8 * String(index + 1).length) - timeline.from;
    const until = Math.max(incident.until, incident.began + least);
    const found = incident.service === name ? bands("during", [[incident.began, until]]) : [];
    for (const band of found) {
      band.append(`${index + 1}  ${titleOf(incident)}`);
      band.classList.toggle("lesser", Boolean(choice.incident) && incident !== choice.incident);
      band.style.zIndex = incident === choice.incident ? 0 : -1 - index;
      band.onclick = () => choose({ incident: index + 1 });
      hover(band, () => `Incident ${index + 1}: ${titleOf(incident)}`);
    }
    return found;
  });
}

function laneRows(name, processes) {
  const pids = processes.length > 3
    ? `${processes.length} processes`
    : `pid ${processes.map((process) => process.pid).join(", ")}`;
  const findings = [...processes.flatMap((process) => process.findings), ...data.findings];
  const onclick = () => choose({ service: choice.service ? "" : name });
  return [
    element("div", { className: "row heading" },
      element("button", { className: "service", title: name, onclick }, element("b", {}, name)),
      fill(element("div", { className: "plot" }), incidentBands(name)), element("span", { title: pids }, pids)),
    element("div", { className: "row marks" }, element("span"), fill(element("div", { className: "plot" }), marksOf(findings))),
    ...TRACKS.map((track) => trackRow(track, processes)),
  ];
}
