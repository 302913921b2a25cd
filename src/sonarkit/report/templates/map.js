// Puts the map together, and joins it to its controls and to the tables.

const SCALE_BAR_PX = 160;
const DIVIDER_ASIDE = 5;

const [frame, surface, swipe, tip] = ["frame", "marks", "swipe", "tip"].map(byId);
const camera = new Camera(redraw);
const mosaic = new Mosaic(byId("mosaic"), redraw);
const marks = new Marks(surface, camera);
let pointer = null;
// The ends that were picked with the ruler, or null when it is put away.
let measured = null;

const divider = () => (isShown("swipe") ? swipe.value / 100 : 0);

function redraw() {
  mosaic.draw(camera, divider());
  marks.draw(divider());
  if (swipe) {
    byId("swipe-parts").hidden = !isShown("swipe");
    byId("divider").style.left = `${swipe.value}%`;
  }
  byId("tie-legend")?.toggleAttribute("hidden", !isShown("ties"));
  showScaleAndNorth();
  showWhatIsPointedAt();
}

function showScaleAndNorth() {
  const [x, y] = camera.toMap(camera.middle);
  const mostM = groundDistanceM([x, y], [x + SCALE_BAR_PX * camera.view.step, y]);
  const decade = 10 ** Math.floor(Math.log10(mostM));
  const barM = decade * ([5, 2].find((size) => size * decade <= mostM) ?? 1);
  const [label, bar] = byId("scale").children;
  label.textContent = barM < 1000 ? `${Number(barM.toPrecision(1))} m` : `${barM / 1000} km`;
  bar.style.width = `${(SCALE_BAR_PX * barM) / mostM}px`;
  byId("north").firstElementChild.style.rotate = `${northOnScreen([x, y]).toFixed(2)}deg`;
}

function showWhatIsPointedAt() {
  const mark = pointer && !measured && marks.pick(pointer);
  const text = measured ? describeRuler() : mark && describeMark(mark);
  byId("position").textContent = describePlace(camera.toMap(pointer ?? camera.middle));
  byId("crosshair").hidden = Boolean(pointer);
  surface.classList.toggle("pointing", Boolean(mark));
  tip.hidden = !text;
  if (!text) return;
  const at = marks.ruler.length ? camera.toScreen(marks.ruler.at(-1)) : pointer ?? camera.middle;
  if (tip.textContent !== text) tip.textContent = text;
  tip.style.left = `${clamp(at[0] + 14, 0, camera.size[0] - tip.offsetWidth)}px`;
  tip.style.top = `${clamp(at[1] + 18, 0, camera.size[1] - tip.offsetHeight)}px`;
}

function describeRuler() {
  const [a, b] = marks.ruler;
  if (!b) return a ? "Pick the other end" : "Pick one end";
  const bearing = Math.round(screenBearing(a, b) - northOnScreen(a) + 720) % 360;
  return `${groundDistanceM(a, b).toFixed(2)} m, bearing ${bearing}°`;
}

function hover(at) {
  pointer = at;
  if (measured?.length === 1) {
    marks.ruler = [...measured, camera.toMap(at ?? camera.middle)];
    marks.draw(divider());
  }
  showWhatIsPointedAt();
}

function tap(at) {
  pointer = at;
  if (measured) {
    marks.ruler = measured = [...(measured.length === 1 ? measured : []), camera.toMap(at)];
  } else {
    const mark = marks.pick(at);
    if (mark && mark.layer in marks.chosen) choose(mark.layer, mark.index);
  }
  redraw();
}

function choose(layer, index) {
  marks.chosen[layer] = index;
  tables[layer].choose(index);
  if (layer === "contacts") showChosenContact();
}

// The panel beside the map repeats the contact's row, with larger pictures.
function showChosenContact() {
  const { chosen, headings } = tables.contacts;
  const point = survey.contacts.points[marks.chosen.contacts];
  const facts = [...chosen.cells]
    .map((cell, column) => [headings[column].textContent, cell.textContent])
    .slice(1, -2);
  if (survey.earth) {
    const [latitude, longitude] = latitudeLongitude(point);
    const inMinutes = [degreesAndMinutes(latitude, "NS"), degreesAndMinutes(longitude, "EW")];
    facts.splice(-1, 0, ["In minutes", inMinutes.join("\n")]);
  }
  const list = document.createElement("dl");
  for (const [name, value] of facts) {
    list.appendChild(document.createElement("dt")).textContent = name;
    list.appendChild(document.createElement("dd")).textContent = value;
  }
  byId("chosen-name").textContent = chosen.cells[0].textContent;
  byId("chosen-details").replaceChildren(list, chosen.querySelector(".passes").cloneNode(true));
  enableNeighbours();
}

function enableNeighbours() {
  byId("previous").disabled = !tables.contacts.neighbour(-1);
  byId("next").disabled = !tables.contacts.neighbour(1);
}

function visit(layer, row) {
  const index = Number(row.dataset.index);
  pointer = null;
  choose(layer, index);
  byId(`show-${layer === "lines" ? "tracks" : layer}`).checked = true;
  if (layer === "lines") return camera.show(survey.tracks[index], 60);
  // The divider would cut through it.
  if (swipe) swipe.value = Math.min(swipe.value, DIVIDER_ASIDE);
  const { points, lengthM } = survey[layer];
  camera.show([points[index]], Math.max(3 * (lengthM?.[index] ?? 0), 25));
}

function toggleMeasuring() {
  measured = measured ? null : [];
  marks.ruler = [];
  byId("measure").setAttribute("aria-pressed", Boolean(measured));
  surface.classList.toggle("measuring", Boolean(measured));
  redraw();
}

function fitCanvases() {
  const size = [frame.clientWidth, frame.clientHeight];
  if (!size[0] || !size[1]) return;
  for (const canvas of frame.querySelectorAll("canvas")) {
    [canvas.width, canvas.height] = size.map((side) => Math.round(side * devicePixelRatio));
  }
  frame.style.setProperty("--width", size[0]);
  frame.style.setProperty("--height", size[1]);
  camera.resize(size);
}

const on = (id, type, action) => byId(id)?.addEventListener(type, action);

listenForGestures(surface, camera, { hover, tap });
on("map", "input", redraw);
on("zoom-in", "click", () => camera.move({ factor: 2 }));
on("zoom-out", "click", () => camera.move({ factor: 0.5 }));
on("zoom-all", "click", () => camera.goTo(camera.whole));
on("measure", "click", toggleMeasuring);
on("map", "keydown", ({ key }) => key === "Escape" && measured && toggleMeasuring());
on("palette", "input", ({ target }) => (document.body.dataset.palette = target.value));
on("brightness", "input", ({ target }) => {
  document.body.style.setProperty("--brightness", `brightness(${2 ** target.value})`);
});
on("chosen-name", "click", () => visit("contacts", tables.contacts.chosen));
on("previous", "click", () => visit("contacts", tables.contacts.neighbour(-1)));
on("next", "click", () => visit("contacts", tables.contacts.neighbour(1)));
on("contacts-table", "listed", enableNeighbours);
for (const layer of ["contacts", "lines", "control"]) {
  on(`${layer}-table`, "click", ({ target }) => {
    if (!target.matches(".link, img")) return;
    visit(layer, target.closest("tr"));
    surface.focus({ preventScroll: true });
    byId("map").scrollIntoView();
  });
}

if (tables.contacts) choose("contacts", 0);
fitCanvases();
new ResizeObserver(fitCanvases).observe(frame);
