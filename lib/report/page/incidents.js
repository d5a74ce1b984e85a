// The incidents, which the page opens on, and the lesser things that stand out.

const INCIDENTS_AT_ONCE = 5;
const FINDINGS_AT_ONCE = 100;

const symbolOf = (finding) => ({ exit: "✖", routine: "■" })[finding.kind] ?? "▼";

const titleOf = (incident) => incident.kind.replaceAll("_", " ")
  .replace(/\b(cpu|gc|sql|oom)\b|^./g, (letters) => letters.toUpperCase()).replace(/\bio\b/, "I/O").replace("N plus one", "N+1");

// The first of several lines begins with a label, such as "Cause:", and the others with its indent.
function incidentLines(text) {
  let current = "";
  return text.split("\n").filter(Boolean).flatMap((line) => {
    const [, label, rest] = line.match(/^(?: {3}([A-Z][\w ]*):)? *(.*)/s);
    current = label ?? current;
    return [element("dt", {}, label ?? ""), element("dd", { className: ["Code", "More"].includes(current) ? "code" : "" }, rest.replace(/ \(--frames\)$/, ""))];
  });
}

function incidentItem(incident) {
  const number = data.incidents.indexOf(incident) + 1;
  const when = incident.until - incident.began < 1e3 ? words.time(incident.began) : words.range([incident.began, incident.until], 1e3);
  const onclick = (event) => {
    if (!event.target.closest("button") && !getSelection().isCollapsed) return; // Its text is being copied.
    choose({ incident: number });
    byId("controls").previousElementSibling.scrollIntoView({ block: "start" });
  };
  return [element("li", { className: "incident", value: number, onclick },
    element("button", { title: "Zoom to this incident" },
      element("span", { className: "number" }, String(number)), element("b", {}, serviceOf({ name: incident.service })),
      element("span", { className: "title" }, titleOf(incident)),
      element("time", {}, when, incident.ongoing ? ", and not over" : "")),
    element("dl", {}, ...incidentLines(incident.text)))];
}

function drawIncidents() {
  const count = data.incidents.length;
  const none = data.verdict === null ? "Incidents were not looked for, as the input could be read only once" : "No incident was found in what was recorded";
  byId("incident-count").textContent = count ? `${count} ${count > 1 ? "incidents, the most serious first" : "incident"}` : none;
  byId("verdict").textContent = data.verdict ?? "";
  fillInParts(byId("incidents"), data.incidents, INCIDENTS_AT_ONCE, incidentItem, (button) => element("li", {}, button));
}

function markIncident() {
  for (const item of document.querySelectorAll(".incident"))
    item.firstChild.setAttribute("aria-pressed", data.incidents[item.value - 1] === choice.incident);
}

function findingItem([service, finding]) {
  const reach = Math.max(data.length / 40, 5e3);
  const onclick = () => {
    choose({ range: [finding.time - reach, finding.until + reach] });
    byId("timeline").scrollIntoView({ block: "nearest" });
  };
  return [element("li", {}, element("button", { onclick, title: "Zoom to this" },
    element("time", {}, words.time(finding.time)),
    element("span", { className: finding.kind }, symbolOf(finding)),
    element("b", {}, service), element("span", {}, data.texts[finding.text])))];
}

function drawFindings() {
  const omitted = data.omitted + sumOf(choice.processes, (process) => process.omitted);
  const findings = choice.processes
    .flatMap((process) => process.findings.map((finding) => [serviceOf(process), finding]))
    .concat(data.findings.map((finding) => ["Host", finding]))
    .filter(([, finding]) => isInRange(finding.time, finding.until))
    .sort((a, b) => a[1].time - b[1].time);
  fillInParts(byId("findings"), findings, FINDINGS_AT_ONCE, findingItem, (button) => element("li", {}, button));
  if (omitted || !findings.length)
    byId("findings").append(element("li", { className: "hint" }, omitted
      ? `The page has no room for ${words.count(omitted)} more, which may be of any time.`
      : `Nothing${choice.range ? " in this range" : ""}, in what was recorded.`));
}
