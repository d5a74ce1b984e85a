// Connects the controls, and draws the page.

function drawPage() {
  drawFindings();
  drawFlame();
  drawTables();
  drawTimeline();
}

if (data.host) {
  byId("host").textContent = data.host;
  document.title = `${data.host}: ${document.title}`;
}
byId("span").textContent = data.span;
byId("quality").textContent = data.views[0].notes[data.views[0].notes.length - 1];
for (const [name] of services()) byId("service").append(element("option", { value: name }, name));

byId("service").onchange = drawPage;
byId("timeline").onpointerdown = startBrush;
byId("zoom-out").onclick = byId("timeline").ondblclick = () => zoomTimeline(0, Infinity);
byId("flame-search").oninput = () => focusFlame(flame.focus);
byId("flame-reset").onclick = () => focusFlame(flame.root);

// A scroll bar that comes or goes changes the width too, and sends no resize event.
new ResizeObserver(() => {
  if (byId("axis").clientWidth !== timeline.width) requestAnimationFrame(drawTimeline);
}).observe(byId("axis"));

drawPage();
