// Connects the controls, and draws the page.

function drawPage() {
  const before = choice.incident;
  readChoice();
  if (choice.incident && choice.incident !== before) {
    shownView = choice.incident.view;
    shownProfile = profileFor(shownView);
  }
  byId("service").value = choice.service;
  byId("range").textContent = choice.range ? words.range(choice.range, choice.range[1] - choice.range[0] < 1e4 ? 1 : 1e3) : "The whole report";
  byId("zoom-out").disabled = !choice.range && !choice.service;
  markIncident();
  drawTimeline();
  drawProfile();
  drawFindings();
  drawTables();
}

function startReport() {
  if (data.host) {
    byId("host").textContent = data.host;
    document.title = `${data.host}: ${document.title}`;
  }
  byId("span").textContent = data.span;
  byId("reduced").textContent = data.reduced;
  byId("quality").textContent = data.views[0].notes.at(-1);
  for (const name of new Set(data.processes.map(serviceOf)))
    byId("service").append(element("option", { value: name }, name));

  window.onpopstate = drawPage;
  byId("service").onchange = () => choose({ service: byId("service").value });
  byId("zoom-out").onclick = () => choose({ range: null, service: "" });
  byId("timeline").onpointerdown = startBrush;
  byId("timeline").onkeydown = zoomByKey;
  byId("timeline").ondblclick = () => choose({ range: null });
  byId("lanes").onscroll = drawVisibleLanes;
  drawIncidents();
  drawPage();

  // A scroll bar that comes or goes changes the width too, and sends no resize event.
  new ResizeObserver(() => {
    if (byId("axis").clientWidth === timeline.width) return;
    requestAnimationFrame(() => (drawTimeline(), flame.focus && focusFlame(flame.focus)));
  }).observe(byId("axis"));
}

load().then(() => {
  byId("loading").hidden = true;
  document.querySelector("main").hidden = false;
  byId("flame-search").oninput = () => focusFlame(flame.focus);
  byId("flame-reset").onclick = () => focusFlame(flame.root);
  if (data.diff) startDiff();
  else startReport();
  document.body.dataset.ready = performance.now();
}, (error) => {
  byId("loading").textContent = `This page's data cannot be read. The file is damaged, or the browser is older than 2023. ${error}`;
});
