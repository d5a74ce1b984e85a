// What is chosen, and the figures of that. The choice is in the address, so the browser's history has it.

const SHORTEST_RANGE = 10;

// `range` is null for the whole report. `covered` is the range, widened to the steps of the figures.
const choice = { range: null, service: "", incident: null, covered: null, step: 0, processes: [] };

const wholeRange = () => [0, Math.max(data.length, SHORTEST_RANGE)];
const overlap = ([from, until], [otherFrom, otherUntil]) =>
  Math.max(0, Math.min(until, otherUntil) - Math.max(from, otherFrom));
const isChosen = (process) => !choice.service || serviceOf(process) === choice.service;
const isInRange = (from, until) => !choice.range || (until >= choice.covered[0] && from < choice.covered[1]);

// The times at which steps of that width begin, as nt_slices_step() has them.
const knownEdges = new Map();
function edgesOf(step) {
  if (!knownEdges.has(step)) {
    const edges = new Set([0, ...data.marks.filter((mark) => mark > 0 && mark <= data.length)]);
    for (let time = step - (((data.utc % step) + step) % step); time <= data.length; time += step) edges.add(time);
    knownEdges.set(step, [...edges].sort((a, b) => a - b));
  }
  return knownEdges.get(step);
}

// Steps nest, so the edges of the widest are edges for every process.
function cover([from, until]) {
  const edges = edgesOf(choice.step);
  return [edges.findLast((edge) => edge <= from) ?? 0, edges.find((edge) => edge >= until) ?? Infinity];
}

const shownCover = () => (choice.range ? [choice.covered[0], Math.min(choice.covered[1], data.length)] : wholeRange());

function clampRange([from, until]) {
  const [, end] = wholeRange();
  from = Math.round(Math.max(0, Math.min(from, end - SHORTEST_RANGE)));
  until = Math.round(Math.min(end, Math.max(until, from + SHORTEST_RANGE)));
  return until - from < end ? [from, until] : null;
}

function readChoice() {
  const keys = new URLSearchParams(location.hash.slice(1));
  const incident = data.incidents[keys.get("incident") - 1] ?? null;
  const range = incident ? [incident.from, incident.until] : ["from", "until"].map((key) => parseInt(keys.get(key), 10));
  const service = incident?.service ?? keys.get("service");
  choice.incident = incident;
  choice.range = range.every(Number.isFinite) ? clampRange(range) : null;
  choice.service = data.processes.some((process) => serviceOf(process) === service) ? service : "";
  choice.processes = data.processes.filter(isChosen);
  choice.step = maxOf(choice.processes, (process) => process.step) || DAY;
  choice.covered = choice.range && cover(choice.range);
}

// Takes what changes, out of `range` and `service`; or else the number of an `incident`, from 1.
function choose({ range = choice.range, service = choice.service, incident }) {
  range &&= clampRange(range);
  const keys = incident ? { incident } : { ...(range && { from: range[0], until: range[1] }), ...(service && { service }) };
  const hash = `#${new URLSearchParams(keys)}`;
  try {
    if (hash !== (location.hash || "#")) history.pushState(null, "", hash);
  } catch {
    location.hash = hash; // A sandboxed frame may refuse the other way.
  }
  drawPage();
}

// Says "yes", "partly", "no" or "unknown" of a process's topic in the chosen range.
function recordedOf(process, topic) {
  const { recorded, breaks, joined } = process.topics[topic];
  if (!choice.range || recorded !== "partly") return recorded;
  const off = sumOf(breaks, (each) => overlap(each, choice.covered));
  return !off ? "yes" : joined || off < overlap([process.from, process.until], choice.covered) ? "partly" : "no";
}

// The rows of one kind that have something in the chosen range. lib/report/page-slices.c has their layout.
function rowsOf(process, kind) {
  const { rows, figures } = process.slices[kind];
  const edges = edgesOf(process.step);
  const [from, until] = choice.covered ?? [0, Infinity];
  const found = [];
  for (const row of rows) {
    const sums = { name: data.texts[row[0]], stack: row[1], caller: row[2], count: 0, sum: 0, max: 0, timed: 0, failed: 0 };
    let step = 0, inside = 0;
    for (let at = 4; at < row.length; at += figures + 1) {
      step += row[at];
      if (edges[step] < from || edges[step] >= until) continue;
      inside += figures + 1;
      sums.count += row[at + 1];
      sums.sum += row[at + Math.min(figures, 2)];
      if (figures >= 3) sums.max = Math.max(sums.max, row[at + 3]);
      if (figures >= 5) (sums.timed += row[at + 4]), (sums.failed += row[at + 5]);
    }
    if (inside === row.length - 4) sums.sum = row[3]; // Slices are rounded, and this is not.
    if (inside) found.push(sums);
  }
  return found;
}

// Says in words why a figure of the chosen processes may be less than what happened.
function caveatOf(kind) {
  const present = choice.processes.filter((process) => isInRange(process.from, process.until));
  const verdicts = new Set(present.map((process) => recordedOf(process, process.slices[kind].topic)));
  if (!present.length) return "No process was attached then.";
  if (verdicts.size === 1 && verdicts.has("no")) return "This was not recorded.";
  if (verdicts.has("unknown")) return "The trace does not say whether this was recorded.";
  if (verdicts.has("no") || verdicts.has("partly")) return "This was recorded only in part.";
  return present.some((process) => process.incomplete) ? "Events were lost, or may have been." : "";
}

function describeCover() {
  if (!choice.range) return "Covers the whole report.";
  const widened = shownCover().some((edge, end) => edge !== choice.range[end]);
  return `Covers ${words.range(shownCover(), shownCover().some((edge) => (data.origin + edge) % 1e3) ? 1 : 1e3)}` +
    (widened ? `, as figures follow the zoom in steps of ${words.duration(choice.step * 1e6)}.` : ".");
}
