// A flame graph, callers above their callees. A click zooms to a frame.
//
// It is drawn from paths, {service, stack, label, weight, base}. A frame's width goes by `weight`.
// `base` is a second weight, which a path may have: it is added up too, for `colour` and `tell`.

const FRAME_HEIGHT = 18;
const LETTER_WIDTH = 6.2;
const NARROWEST_FRAME = 0.002; // of the width

const flame = { root: null, focus: null, look: null, width: 0, sought: "" };

// A step is a frame, or else a name alone. There is none past the end of the path.
function stepOf(path, depth) {
  if (!depth) return [path.service];
  const frames = (path.frames ??= framesOf(path.stack));
  return frames[depth - 1] ?? (path.label && depth === frames.length + 1 ? [path.label] : undefined);
}

function flameNode(name, parent, paths) {
  const depth = parent ? parent.depth + 1 : 0;
  return {
    name, parent, paths, depth,
    native: parent && stepOf(paths[0], parent.depth)[2],
    weight: sumOf(paths, (path) => path.weight),
    base: sumOf(paths, (path) => path.base ?? 0),
  };
}

// Children are made only when they are to be drawn. The heaviest comes first.
function childrenOf(node) {
  return (node.children ??= [...groupBy(node.paths, (path) => stepOf(path, node.depth)?.[0])]
    .filter(([name]) => name !== undefined)
    .map(([name, paths]) => flameNode(name, node, paths))
    .sort((a, b) => b.weight - a.weight));
}

// Overloads and builds share a node, so it can have several locations.
const locationsOf = (node) =>
  node.parent ? [...new Set(node.paths.map((path) => stepOf(path, node.depth - 1)[1]))].join("") : "";

// Green for native code, blue for Microsoft's and warm for the application's, varied by name.
function colourOf(node) {
  let hash = 0;
  for (const letter of node.name) hash = (hash * 31 + letter.codePointAt(0)) % 997;
  if (!node.parent?.parent || node.name.startsWith("[")) return "--hue:220;--saturation:10%";
  if (node.native) return `--hue:${95 + (hash % 35)};--saturation:40%`;
  return /^(System|Microsoft|Interop)\b/.test(node.name)
    ? `--hue:${195 + (hash % 25)};--saturation:55%`
    : `--hue:${18 + (hash % 28)};--saturation:95%`;
}

const isSought = (name) => flame.sought !== "" && name.toLowerCase().includes(flame.sought);

// The weight of the paths that hold a match in this frame or below it, each counted once.
function soughtWeight(node) {
  return sumOf(node.paths, (path) => {
    for (let depth = Math.max(node.depth - 1, 0), step; (step = stepOf(path, depth)); depth++)
      if (isSought(step[0])) return path.weight;
    return 0;
  });
}

// A name that does not fit loses its type arguments, then its namespace, then its type.
function labelOf(node, width) {
  const room = (width * flame.width) / LETTER_WIDTH;
  if (room < 3) return "";
  if (node.name.length <= room || !node.parent?.parent || node.native) return node.name;
  const parts = node.name.replace(/<[^.]*>/g, "").split(/(?<!\.)\./);
  const typed = parts.slice(-2).join(".");
  return typed.length <= room || /\.lambda[#@]/.test(typed) ? typed : parts.pop();
}

function frameBox(node, left, width, isOuter) {
  const { colour = colourOf, format, tell } = flame.look;
  const box = element("div", {
    className: `frame${isOuter ? " outer" : ""}${node.parent && isSought(node.name) ? " match" : ""}`,
    style: `top:${node.depth * FRAME_HEIGHT}px;left:${100 * left}%;width:${100 * width}%;${colour(node)}`,
    onclick: () => focusFlame(node),
  }, labelOf(node, width));
  hover(box, () => `${node.name}${locationsOf(node)}\n` +
    (tell?.(node) ?? `${format(node.weight)}, ${words.share(node.weight / flame.root.weight)} of all`));
  return box;
}

function focusFlame(focus) {
  const boxes = [];
  let deepest = 0;
  const place = (node, left) => {
    boxes.push(frameBox(node, left, node.weight / focus.weight, false));
    deepest = Math.max(deepest, node.depth);
    for (const child of childrenOf(node)) {
      if (child.weight / focus.weight >= NARROWEST_FRAME) place(child, left);
      left += child.weight / focus.weight;
    }
  };
  flame.focus = focus;
  flame.width = byId("flame").clientWidth;
  flame.sought = byId("flame-search").value.trim().toLowerCase();
  for (let node = focus.parent; node; node = node.parent) boxes.unshift(frameBox(node, 0, 1, true));
  place(focus, 0);
  fill(byId("flame"), boxes).style.height = `${(deepest + 1) * FRAME_HEIGHT}px`;
  byId("flame-reset").disabled = focus === flame.root;
  byId("flame-status").textContent = flame.sought
    ? `Found in ${words.share(soughtWeight(focus) / focus.weight)}`
    : flame.look.format(focus.weight);
}

// `look` has `format` for a weight, and `empty`, the text for no paths. It may have `colour` and `tell` for a node.
function showFlame(paths, look) {
  flame.look = look;
  flame.root = flameNode("All", null, paths);
  byId("flame-search").disabled = byId("flame-reset").disabled = !flame.root.weight;
  if (flame.root.weight) {
    focusFlame(flame.root);
    return;
  }
  flame.focus = null;
  byId("flame-status").textContent = "";
  fill(byId("flame"), [element("p", { className: "hint" }, look.empty)]).style.height = "";
}
