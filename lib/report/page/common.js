// What all parts of the page share. Text from traced processes only ever becomes text nodes.
"use strict";

// Written by lib/report/page.c. Times are milliseconds since the report's start.
let data;

async function load() {
  const text = atob(byId("data").textContent);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  data = JSON.parse(await new Response(stream).text());
  data.origin = data.utc + data.zone; // what local clocks showed at the start, as if that were UTC
}

const DAY = 86400e3;

const byId = (id) => document.getElementById(id);

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// Unlike replaceChildren(...list), this takes a list of any length.
function fill(parent, children) {
  parent.replaceChildren();
  for (const child of children) parent.append(child);
  return parent;
}

// Shows the first `count` items, and a button for more. `make` gives an item's elements.
function fillInParts(parent, items, count, make, wrap = (button) => button) {
  const add = (shown) => {
    for (const item of items.slice(shown, shown + count)) parent.append(...make(item));
    const rest = items.length - shown - count;
    if (rest <= 0) return;
    const onclick = () => (more.remove(), add(shown + count));
    const more = wrap(element("button", { className: "more", onclick }, `Show more (${words.count(rest)} left)`));
    parent.append(more);
  };
  parent.replaceChildren();
  add(0);
  return parent;
}

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (groups.has(key)) groups.get(key).push(item);
    else groups.set(key, [item]);
  }
  return groups;
}

const sumOf = (items, valueOf) => items.reduce((sum, item) => sum + valueOf(item), 0);
const maxOf = (items, valueOf) => items.reduce((max, item) => Math.max(max, valueOf(item)), 0);

const serviceOf = (process) => process.name || "[unnamed]";
const nameOfProcess = (process) => process.title ?? serviceOf(process);

// A frame is its name, its location, and whether it is native code.
const knownFrames = [];
function frameOf(number) {
  const [name, location, native] = data.frames[number];
  return (knownFrames[number] ??= [data.texts[name], data.texts[location], native]);
}

// The frames of a stack, from the outermost.
const knownStacks = new Map();
function framesOf(stack) {
  if (!knownStacks.has(stack)) {
    const frames = [];
    for (let node = stack; node; node -= data.nodes[2 * node]) frames.push(frameOf(data.nodes[2 * node + 1]));
    knownStacks.set(stack, frames.reverse());
  }
  return knownStacks.get(stack);
}

// Buttons of which one is pressed. `choices` are pairs of a key and a title.
function tabs(parent, choices, current, choose) {
  const buttons = choices.map(([key, title]) => {
    const button = element("button", { value: key, onclick: () => choose(key) }, title);
    button.setAttribute("aria-pressed", key === current);
    return button;
  });
  const focused = parent.contains(document.activeElement);
  fill(parent, buttons);
  if (focused) parent.querySelector("[aria-pressed=true]")?.focus();
}

const SIZES = [[1, "B"], [2 ** 10, "KiB"], [2 ** 20, "MiB"], [2 ** 30, "GiB"], [2 ** 40, "TiB"]];
const DURATIONS = [[1, "ns"], [1e3, "us"], [1e6, "ms"], [1e9, "s"], [6e10, "min"], [36e11, "h"], [864e11, "d"]];

// These round as lib/base/units.c does, so that a figure reads the same as in the text.
const unitOf = (value, units) => units.findLastIndex(([size], at) => !at || value >= size - units[at - 1][0] / 2);
const rounded = (value) => (value < 100 ? Number(value.toPrecision(3)) : Math.round(value));
const scaled = (value, [size, name]) => `${rounded(value > 0.9 * size && value < size ? 1 : value / size)} ${name}`;

const words = {
  count: (value) => value.toLocaleString("en"),
  share: (value) => (!value ? "0%" : value < 0.0005 ? "<0.1%" : `${(100 * value).toFixed(1)}%`),
  cpu: (thousandths) => `${thousandths < 100 ? thousandths / 10 : Math.round(thousandths / 10)}%`,
  rate: (value) => `${rounded(value)}/s`,
  bytes: (value) => scaled(value, SIZES[unitOf(value, SIZES)]),

  duration(nanoseconds) {
    const unit = unitOf(nanoseconds || 1e9, DURATIONS);
    if (DURATIONS[unit][0] <= 1e9) return scaled(nanoseconds, DURATIONS[unit]);
    const [[minorSize, minor], [majorSize, major]] = DURATIONS.slice(unit - 1);
    const minors = Math.round(nanoseconds / minorSize);
    const ratio = majorSize / minorSize;
    return `${Math.floor(minors / ratio)} ${major}${minors % ratio ? ` ${minors % ratio} ${minor}` : ""}`;
  },

  range: ([from, until], step) =>
    `${words.time(from, step)} to ${words.time(until, step)} (${words.duration((until - from) * 1e6)})`,

  // In the zone of the machine that made the page, like its tables. `step` is the precision.
  time(time, step = 1) {
    const text = new Date(Math.floor(data.origin + time)).toISOString();
    const manyDays = Math.floor(data.origin / DAY) !== Math.floor((data.origin + data.length) / DAY);
    const end = step < 1e3 ? 23 : step < 6e4 ? 19 : 16;
    const start = data.length > 180 * DAY ? 0 : manyDays ? 5 : 11;
    return text.slice(start, step < DAY ? end : 10).replace("T", " ");
  },
};

// `describe` gives the text for a pointer event over `target`, or nothing.
function hover(target, describe) {
  const tooltip = byId("tooltip");
  target.onpointerleave = () => (tooltip.hidden = true);
  target.onpointermove = (event) => {
    tooltip.textContent = describe(event) ?? "";
    tooltip.hidden = !tooltip.textContent;
    const below = event.clientY + 18 + tooltip.offsetHeight < innerHeight;
    tooltip.style.left = `${Math.min(event.clientX + 12, Math.max(innerWidth - tooltip.offsetWidth - 20, 0))}px`;
    tooltip.style.top = `${event.clientY + (below ? 18 : -10 - tooltip.offsetHeight)}px`;
  };
}
