// Each view's tables. Those of the whole report come already worded, as lib/report/page-result.c describes.

const PROCESSES_AT_ONCE = 8;
const ROWS_AT_ONCE = 100;

let shownView = "overview";

const stackLines = (stack) => framesOf(stack).map(methodOf).reverse();

function linesCell([first, ...rest]) {
  if (!rest.length) return element("td", {}, first ?? "no stack was recorded");
  return element("td", {}, fill(element("details"),
    [element("summary", {}, first), ...rest.map((name) => element("div", {}, name))]));
}

function tableParts({ title, process, columns, lines, rows, omitted, note }) {
  if (!rows.length && !note) return [];
  const cell = (tag, text, index) =>
    element(tag, { className: columns[index][1] ? "numeric" : text.length > 40 ? "long" : "" }, text);
  const head = element("tr", {}, ...columns.map(([name], index) => cell("th", name, index)), ...(lines ? [element("th", {}, lines)] : []));
  const body = fillInParts(element("tbody"), rows, ROWS_AT_ONCE,
    (row) => [element("tr", {}, ...row.cells.map((text, index) => cell("td", text, index)), ...(lines ? [linesCell(row.lines)] : []))],
    (button) => element("tr", {}, element("td", { colSpan: columns.length }, button)));
  const owner = process ? ` in ${nameOfProcess(process)} (pid ${process.pid})` : "";
  note ??= omitted && `and ${words.count(omitted)} more`;
  return [
    element("h3", {}, title, element("span", {}, owner)),
    ...(rows.length ? [element("div", { className: "table" }, element("table", {}, element("thead", {}, head), body))] : []),
    ...(note ? [element("p", {}, note)] : []),
  ];
}

// A table whose rows have times keeps those of the range.
function wordedTable(table) {
  const width = table.columns.length;
  const cut = choice.range && table.timed;
  const rows = table.rows
    .filter((row) => (row[0] === null || isChosen(data.processes[row[0]])) && (!cut || isInRange(row.at(-2), row.at(-1))))
    .map((row) => ({
      cells: row.slice(1, width + 1).map((cell) => (typeof cell === "number" ? data.texts[cell] : cell)),
      lines: table.lines === "Stack" ? stackLines(row[width + 1]) : row[width + 1],
    }));
  const note = cut && table.omitted
    ? `Of the whole report's first ${table.rows.length}, ${rows.length} touch this range. Its other ${words.count(table.omitted)} are not on the page.`
    : undefined;
  return { ...table, process: data.processes[table.process], rows, note };
}

// Lays out the tables about all processes, and then those of each.
function tableList(tables, processes, sums = []) {
  const owned = groupBy(tables, (table) => data.processes[table.process]);
  const worded = (process) => (owned.get(process) ?? []).map(wordedTable);
  const joint = sums.filter((table) => table.parts).map((table) => summaryTable(table, processes));
  const ranked = sums.filter((table) => !table.parts);
  const owners = processes.filter((process) => owned.has(process) || ranked.some(({ kind }) => process.slices[kind].rows.length));
  return [
    ...[...joint, ...worded(undefined)].flatMap(tableParts),
    fillInParts(element("div"), owners, PROCESSES_AT_ONCE,
      (process) => [...ranked.map((table) => rankedTable(table, process)), ...worded(process)].flatMap(tableParts)),
  ];
}

// What cannot follow the zoom stands apart, under a title that says so.
function zoomedTables(view, notes) {
  const present = choice.processes.filter((process) => isInRange(process.from, process.until));
  const parts = tableList(view.tables.filter((table) => table.timed), present, SUMS[view.name]);
  const whole = element("details", { id: "whole-tables", open: !SUMS[view.name] },
    element("summary", {}, "For the whole report: these tables and notes do not follow the zoom"));
  const open = () => whole.open && whole.children.length === 1 &&
    whole.append(...tableList(view.tables.filter((table) => !table.timed), choice.processes), ...notes);
  whole.ontoggle = open;
  open();
  return [element("div", { id: "range-tables" }, ...parts), whole];
}

function drawTables(name = shownView) {
  const view = data.views.find((each) => each.name === name) ?? data.views[0];
  const notes = view.notes.map((note) => element("p", {}, note));
  const lossy = choice.range && choice.processes.some((process) => process.incomplete);
  const names = new Set([...Object.keys(SUMS), ...data.views.map((each) => each.name)]);
  shownView = view.name;
  tabs(byId("views"), [...names].map((each) => [each, each]), view.name, drawTables);
  byId("tables-note").textContent = describeCover() + (lossy ? " Events were lost, or may have been." : "");
  fill(byId("tables"), choice.range ? zoomedTables(view, notes) : [...tableList(view.tables, choice.processes), ...notes]);
}
