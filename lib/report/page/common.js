// What all parts of the page share. Text from traced processes only ever becomes text nodes.
"use strict";

// Written by lib/report/page.c. Times are milliseconds since the report's start.
const data = JSON.parse(document.getElementById("data").textContent);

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

const serviceOf = (process) => process.name || "[unnamed]";

function isChosen(process) {
  const chosen = byId("service").value;
  return !chosen || serviceOf(process) === chosen;
}

// Buttons of which one is pressed. `choices` are pairs of a key and a title.
function tabs(parent, choices, current, choose) {
  const buttons = choices.map(([key, title]) => {
    const button = element("button", { value: key, onclick: () => choose(key) }, title);
    button.setAttribute("aria-pressed", key === current);
    return button;
  });
  fill(parent, buttons);
}

function scaled(value, units) {
  const [size, name] = units.filter(([size], index) => index === 0 || size <= value).pop();
  const amount = value / size;
  return `${amount < 100 ? Number(amount.toPrecision(3)) : Math.round(amount)} ${name}`;
}

const words = {
  count: (value) => value.toLocaleString("en"),
  share: (value) => `${(100 * value).toFixed(1)}%`,
  cpu: (thousandths) => `${Math.round(thousandths / 10)}%`,
  bytes: (value) =>
    scaled(value, [[1, "B"], [2 ** 10, "KiB"], [2 ** 20, "MiB"], [2 ** 30, "GiB"], [2 ** 40, "TiB"]]),
  duration: (nanoseconds) =>
    scaled(nanoseconds, [[1, "ns"], [1e3, "µs"], [1e6, "ms"], [1e9, "s"], [6e10, "min"], [36e11, "h"]]),

  // In the zone of the machine that made the page, like its tables. `step` is the precision.
  time(time, step = 1) {
    const text = new Date(Math.floor(data.origin + time + 1e-3)).toISOString();
    const manyDays = Math.floor(data.origin / DAY) !== Math.floor((data.origin + data.length) / DAY);
    const end = step < 1e3 ? 23 : step < 6e4 ? 19 : 16;
    const start = data.length > 180 * DAY ? 0 : manyDays ? 5 : 11;
    return text.slice(start, step < DAY ? end : 10).replace("T", " ");
  },
};

// `describe` gives the text for a pointer event over `target`, or nothing.
function explain(target, describe) {
  const tooltip = byId("tooltip");
  target.onpointerleave = () => (tooltip.hidden = true);
  target.onpointermove = (event) => {
    tooltip.textContent = describe(event) ?? "";
    tooltip.hidden = !tooltip.textContent;
    const below = event.clientY + 18 + tooltip.offsetHeight < innerHeight;
    tooltip.style.left = `${Math.min(event.clientX + 12, innerWidth - tooltip.offsetWidth - 20)}px`;
    tooltip.style.top = `${event.clientY + (below ? 18 : -10 - tooltip.offsetHeight)}px`;
  };
}
