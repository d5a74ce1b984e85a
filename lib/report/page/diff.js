// The page of `nettrace diff`: its tables, and a differential flame graph of one service.
// lib/diff/page.c writes its data, in which each of the `processes` is a whole service.

// A frame stays grey unless its two weights differ by this many standard deviations.
const NOISE_DEVIATIONS = 3;

function drawDiffFlame(service, widths) {
  const byBase = widths === "base";
  const paths = service.stacks.map(([base, after, ...names]) => ({
    service: serviceOf(service),
    frames: names.map((name) => [data.texts[name], "", 0]),
    weight: byBase ? base : after,
    base: byBase ? after : base,
  }));
  const sides = (node) => (byBase ? [node.weight, node.base] : [node.base, node.weight]);
  const format = (weight) => `${words.duration(weight / service.exposure)} per ${service.per}`;

  // If nothing changed, both sides estimate one weight, each with the noise of its own samples.
  const isNoise = ([base, after]) => {
    const { baseSample, afterSample } = service;
    const variance = base * afterSample + after * baseSample;
    return (after - base) ** 2 <= NOISE_DEVIATIONS ** 2 * variance;
  };
  const colour = (node) => {
    const [base, after] = sides(node);
    if (isNoise([base, after])) return "--hue:220;--saturation:0%";
    const strength = Math.abs(after - base) / Math.max(base, after);
    return `--hue:${after > base ? 5 : 210};--saturation:${Math.round(25 + 75 * strength)}%`;
  };
  const tell = (node) => {
    const [base, after] = sides(node);
    return `Base: ${format(base)}\nAfter: ${format(after)}${isNoise([base, after]) ? "\nThis is within noise." : ""}`;
  };

  tabs(byId("flame-kinds"), [["after", "Widths after"], ["base", "Widths in the base"]], widths,
    (chosen) => drawDiffFlame(service, chosen));
  showFlame(paths, { format, colour, tell, empty: "This side has no samples to compare." });
  const samples = (side, each) => words.count(Math.round(sumOf(service.stacks, (stack) => stack[side]) / (each || 1)));
  byId("flame-note").textContent = paths.length
    ? `${service.what} per ${service.per}, estimated from about ${samples(0, service.baseSample)} samples in the base ` +
      `and ${samples(1, service.afterSample)} after it. Red has grown, blue has shrunk, and grey is ` +
      "within noise. Code that is gone shows only with the base's widths."
    : "";
}

function drawDiff() {
  choice.service = byId("service").value;
  const tables = data.diff.tables.map(wordedTable).filter(({ process }) => !process || isChosen(process));
  const titled = ({ process, ...table }) => (process ? { ...table, title: `${serviceOf(process)}: ${table.title}` } : table);
  fill(byId("tables"), [
    ...tables.map(titled).flatMap(tableParts),
    ...data.diff.notes.map((note) => element("p", {}, note)),
  ]);
  const chosen = data.processes.filter(isChosen);
  drawDiffFlame(chosen.find((service) => service.stacks.length) ?? chosen[0], "after");
}

function startDiff() {
  const [tables, graph] = ["tables", "flame"].map((id) => byId(id).closest("section"));
  for (const id of ["range", "zoom-out", "views"]) byId(id).remove();
  document.querySelector("main").replaceChildren(byId("controls"), tables, graph);
  tables.querySelector("h2").textContent = "What changed";
  document.title = "nettrace diff";
  byId("host").textContent = "diff";
  byId("span").textContent = data.span;
  for (const name of data.processes.map(serviceOf)) byId("service").append(element("option", { value: name }, name));
  byId("service").onchange = drawDiff;
  window.onresize = () => flame.focus && focusFlame(flame.focus);
  drawDiff();
}
