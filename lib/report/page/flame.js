// The flame graph of the whole report, callers above their callees. A click zooms to a frame.

const FRAME_HEIGHT = 18;
const LETTER_WIDTH = 6.2;
const NARROWEST_FRAME = 0.002; // of the width
const FLAMES = new Map([
  ["time", { title: "Thread time", format: words.duration }],
  ["allocations", { title: "Allocations", format: words.bytes }],
  ["locks", { title: "Lock waits", format: words.duration }],
  ["waits", { title: "Other waits", format: words.duration }],
  ["exceptions", { title: "Exceptions", format: words.count }],
]);

const flame = { kind: null, root: null, focus: null, width: 0 };

const flameNode = (name, parent) => ({ name, parent, weight: 0, children: new Map() });

function addPath(root, names, weight) {
  let node = root;
  root.weight += weight;
  for (const name of names) {
    if (!node.children.has(name)) node.children.set(name, flameNode(name, node));
    node = node.children.get(name);
    node.weight += weight;
  }
}

function growFlame(kind) {
  const root = flameNode("All", null);
  for (const process of data.processes.filter((each) => isChosen(each) && each.flames[kind])) {
    let rest = process.flames[kind].total;
    for (const [weight, label, ...frames] of process.flames[kind].stacks) {
      const names = frames.reverse().map((frame) => data.frames[frame]);
      addPath(root, [serviceOf(process), ...names, ...(label ? [label] : [])], weight);
      rest -= weight;
    }
    if (rest > 0) addPath(root, [serviceOf(process), "[other stacks]"], rest);
  }
  return root;
}

// Blue for Microsoft's code and warm for the application's, varied by name.
function colourOf(node) {
  let hash = 0;
  for (const letter of node.name) hash = (hash * 31 + letter.codePointAt(0)) % 997;
  if (!node.parent?.parent || node.name.startsWith("[")) return "--hue:220;--saturation:10%";
  return /^(System|Microsoft|Interop)\b/.test(node.name)
    ? `--hue:${195 + (hash % 25)};--saturation:55%`
    : `--hue:${18 + (hash % 28)};--saturation:95%`;
}

function isSought(node) {
  const sought = byId("flame-search").value.trim().toLowerCase();
  return sought !== "" && node.parent !== null && node.name.toLowerCase().includes(sought);
}

// The weight of the stacks that hold a match, each counted once.
function soughtWeight(node) {
  if (isSought(node)) return node.weight;
  return [...node.children.values()].reduce((sum, child) => sum + soughtWeight(child), 0);
}

// A name that does not fit loses its type arguments, then its namespace, then its type.
function labelOf(node, width) {
  const room = (width * flame.width) / LETTER_WIDTH;
  if (node.name.length <= room || !node.parent?.parent) return node.name;
  const parts = node.name.replace(/`\d+(\[.*?\]+)?/g, "").split(/(?<!\.)\./);
  const typed = parts.slice(-2).join(".");
  return room < 3 ? "" : typed.length <= room || typed.endsWith(".MoveNext") ? typed : parts.pop();
}

function frameBox(node, depth, left, width, isOuter) {
  const box = element("div", {
    className: `frame${isOuter ? " outer" : ""}${isSought(node) ? " match" : ""}`,
    style: `top:${depth * FRAME_HEIGHT}px;left:${100 * left}%;width:${100 * width}%;${colourOf(node)}`,
    onclick: () => focusFlame(node),
  }, labelOf(node, width));
  explain(box, () => `${node.name}\n${FLAMES.get(flame.kind).format(node.weight)}, ` +
    `${words.share(node.weight / flame.root.weight)} of all`);
  return box;
}

function focusFlame(focus) {
  const outer = [];
  flame.width = byId("flame").clientWidth;
  for (let node = focus.parent; node; node = node.parent) outer.unshift(node);
  const boxes = outer.map((node, depth) => frameBox(node, depth, 0, 1, true));
  let deepest = 0;
  const place = (node, depth, left) => {
    boxes.push(frameBox(node, depth, left, node.weight / focus.weight, false));
    deepest = Math.max(deepest, depth);
    for (const child of [...node.children.values()].sort((a, b) => b.weight - a.weight)) {
      if (child.weight / focus.weight >= NARROWEST_FRAME) place(child, depth + 1, left);
      left += child.weight / focus.weight;
    }
  };
  place(focus, outer.length, 0);
  flame.focus = focus;
  fill(byId("flame"), boxes).style.height = `${(deepest + 1) * FRAME_HEIGHT}px`;
  byId("flame-reset").disabled = focus === flame.root;
  byId("flame-status").textContent = byId("flame-search").value.trim()
    ? `Found in ${words.share(soughtWeight(focus) / focus.weight)}`
    : FLAMES.get(flame.kind).format(focus.weight) + (flame.kind === "time" ? ", waiting included" : "");
}

function drawFlame(wanted = flame.kind) {
  const kinds = [...FLAMES.keys()].filter((kind) =>
    data.processes.some((process) => isChosen(process) && process.flames[kind]));
  flame.kind = kinds.includes(wanted) ? wanted : kinds[0];
  tabs(byId("flame-kinds"), kinds.map((kind) => [kind, FLAMES.get(kind).title]), flame.kind, drawFlame);
  byId("flame-search").disabled = byId("flame-reset").disabled = !flame.kind;
  if (flame.kind) {
    focusFlame((flame.root = growFlame(flame.kind)));
    return;
  }
  byId("flame-status").textContent = "";
  fill(byId("flame"), ["No stacks were recorded. The profile 'sampling' records thread time."]).style.height = "";
}
