// Each view's tables, which come already worded.

let shownView = "overview";

const isShown = ({ process }) => process === undefined || isChosen(data.processes[process]);

function stackCell(stack) {
  const [first, ...rest] = stack.map((frame) => data.frames[frame]);
  if (!rest.length) return element("td", {}, first ?? "no stack was recorded");
  return element("td", {}, fill(element("details"),
    [element("summary", {}, first), ...rest.map((name) => element("div", {}, name))]));
}

function tableOf({ columns, rows }) {
  const cell = (tag, text, index) => element(tag, { className: columns[index].numeric ? "numeric" : "" }, text);
  const head = element("tr", {}, ...columns.map((column, index) => cell("th", column.title, index)));
  if (rows[0].stack) head.append(element("th", {}, "Stack"));
  const body = rows.filter(isShown).map((row) => element("tr", {},
    ...row.cells.map((text, index) => cell("td", text, index)), ...(row.stack ? [stackCell(row.stack)] : [])));
  return element("table", {}, element("thead", {}, head), fill(element("tbody"), body));
}

function tableParts(table) {
  const process = data.processes[table.process];
  const owner = process ? ` in ${serviceOf(process)} (pid ${process.pid})` : "";
  return [
    element("h3", {}, table.title, element("span", {}, owner)),
    tableOf(table),
    ...(table.omitted ? [element("p", {}, `and ${words.count(table.omitted)} more`)] : []),
  ];
}

function drawTables(name = shownView) {
  const view = data.views.find((each) => each.name === name);
  shownView = name;
  tabs(byId("views"), data.views.map((each) => [each.name, each.name]), name, drawTables);
  fill(byId("tables"), [
    ...view.tables.filter(isShown).flatMap(tableParts),
    ...view.notes.map((note) => element("p", {}, note)),
  ]);
}
