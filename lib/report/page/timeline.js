// All services on one time axis. Only the lanes that can be seen are drawn.

const LANE_HEIGHT = (TRACKS.length + 1) * ROW_HEIGHT + 24;
const INCIDENT_MARGIN = 0.5; // of its length, so that what is normal shows beside it
const TICK_SPACING = 110;
const STEPS = [1, 2, 5, 10, 20, 50, 100, 200, 500]
  .concat([1, 2, 5, 10, 15, 30].flatMap((count) => [count * 1e3, count * 6e4]))
  .concat([1, 2, 3, 6, 12, 24, 48, 168, 720, 8760].map((hours) => hours * 36e5))
  .sort((a, b) => a - b);

const timeline = {
  from: 0,
  until: 1,
  width: 1,
  grid: "",
  services: [],
  peaks: new Map(),
  x: (time) => ((time - timeline.from) / (timeline.until - timeline.from)) * timeline.width,
  timeAt: (x) => timeline.from + (x / timeline.width) * (timeline.until - timeline.from),
  pointerX: (event) => event.clientX - byId("axis").getBoundingClientRect().left,

  // The highest bar of a track among all the chosen services.
  peakOf(track) {
    if (!timeline.peaks.has(track))
      timeline.peaks.set(track, maxOf(timeline.services, ([, processes]) => highestBar(track, processes)));
    return timeline.peaks.get(track) || 1;
  },
};

function ticks() {
  const least = timeline.timeAt(TICK_SPACING) - timeline.from;
  const step = STEPS.find((each) => each >= least) ?? least;
  const times = [];
  const first = Math.ceil((data.origin + timeline.from) / step) * step - data.origin;
  for (let time = first; time <= timeline.until; time += step) times.push(time);
  return { step, times };
}

// The services of incidents come first, in the incidents' order.
function chosenServices() {
  const rank = ([name]) => data.incidents.findIndex((incident) => incident.service === name) + 1 || Number.MAX_VALUE;
  return [...groupBy(choice.processes, serviceOf)].sort((a, b) => rank(a) - rank(b));
}

function drawVisibleLanes() {
  const { scrollTop, children } = byId("lanes");
  const last = Math.min((scrollTop + innerHeight) / LANE_HEIGHT + 1, children.length);
  for (let at = Math.max(Math.floor(scrollTop / LANE_HEIGHT) - 1, 0); at < last; at++)
    if (!children[at].firstChild) fill(children[at], laneRows(...timeline.services[at]));
}

function drawTimeline() {
  const [from, until] = choice.range ?? wholeRange();
  const margin = choice.incident ? Math.max((until - from) * INCIDENT_MARGIN, 5e3) : 0;
  [timeline.from, timeline.until] = clampRange([from - margin, until + margin]) ?? wholeRange();
  timeline.services = chosenServices();
  timeline.peaks.clear();
  fill(byId("lanes"), timeline.services.map(() => element("div", { className: "lane", style: `height:${LANE_HEIGHT}px` })));
  byId("timeline").style.setProperty("--scroll-bar", `${byId("lanes").offsetWidth - byId("lanes").clientWidth}px`);
  timeline.width = Math.max(byId("axis").clientWidth, 1);

  const { step, times } = ticks();
  timeline.grid = times.map((time) => `M${Math.round(timeline.x(time)) + 0.5} 0v${ROW_HEIGHT}`).join("") +
    `M0 ${ROW_HEIGHT - 0.5}H${timeline.width}`;
  fill(byId("axis"), times.map((time) =>
    element("span", { style: `left:${timeline.x(time)}px` }, words.time(time, step))));
  fill(byId("shades"), bands("shade", choice.range ? [[-Infinity, choice.covered[0]], [choice.covered[1], Infinity]] : []));
  drawVisibleLanes();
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
      choose({ range: [timeline.timeAt(left), timeline.timeAt(right)] });
  };
}

// Each key moves the two ends of the range by these shares of its length.
const ZOOM_KEYS = {
  ArrowLeft: [-0.25, -0.25],
  ArrowRight: [0.25, 0.25],
  "+": [0.25, -0.25],
  "=": [0.25, -0.25],
  "-": [-0.5, 0.5],
  0: [-Infinity, Infinity],
};

function zoomByKey(event) {
  const moves = ZOOM_KEYS[event.key];
  const [from, until] = choice.range ?? wholeRange();
  if (!moves || event.ctrlKey || event.altKey || event.metaKey) return;
  event.preventDefault();
  let [first, second] = moves.map((share) => share * (until - from));
  if (first === second) first = second = Math.max(-from, Math.min(first, data.length - until));
  choose({ range: [from + first, until + second] });
}
