// Tracks, ties, contacts and control points: drawing them, and finding the one under the pointer.

const PICK_PX = 10;
const RING_PX = 20;
const MOST_LABELS = 40;
const HALO = "#000b";

const rootStyle = getComputedStyle(document.documentElement);
const colourOf = (name) => rootStyle.getPropertyValue(`--${name}`);
const isShown = (layer) => Boolean(byId(`show-${layer}`)?.checked);

class Marks {
  constructor(canvas, camera) {
    this.context = canvas.getContext("2d");
    this.camera = camera;
    this.chosen = { contacts: null, lines: null };
    this.ruler = [];
    this.drawn = [];
  }

  // `divider` runs from 0 at the left edge to 1 at the right.
  draw(divider) {
    const { context, camera, chosen } = this;
    const ratio = context.canvas.width / camera.size[0];
    context.setTransform(ratio, 0, 0, ratio, 0, 0);
    context.clearRect(0, 0, ...camera.size);
    Object.assign(context, { font: "600 12px system-ui, sans-serif", lineJoin: "bevel" });
    this.drawn = [];
    if (isShown("tracks")) {
      this.drawTracks(survey.tracks, colourOf("tracks"), 1);
      if (chosen.lines !== null) this.drawTracks([survey.tracks[chosen.lines]], "#fff", 3);
    }
    if (isShown("ties")) this.drawTies();
    if (isShown("contacts")) this.drawContacts();
    this.fade(divider * camera.size[0]);
    if (isShown("logged")) this.drawTracks(survey.loggedTracks, colourOf("logged"), 1);
    if (isShown("control")) this.drawControl();
    this.drawRuler();
  }

  // Corrected positions do not fit the seabed as it was logged.
  fade(widthPx) {
    Object.assign(this.context, { globalCompositeOperation: "destination-out", fillStyle: "#0009" });
    this.context.fillRect(0, 0, widthPx, this.camera.size[1]);
    this.context.globalCompositeOperation = "source-over";
  }

  drawTracks(tracks, colour, width) {
    const { context, camera } = this;
    Object.assign(context, { strokeStyle: colour, lineWidth: width });
    context.beginPath();
    for (const track of tracks) {
      context.moveTo(...camera.toScreen(track[0]));
      for (const point of track) context.lineTo(...camera.toScreen(point));
    }
    context.stroke();
  }

  drawTies() {
    const { context } = this;
    const [good, fair, poor, rejected] = ["good", "fair", "poor", "rejected"].map(colourOf);
    const [goodM, fairM] = survey.tieGradesM;
    const ties = this.spread("ties", 8);
    context.fillStyle = HALO;
    for (const { x, y } of ties) context.fillRect(x - 3.5, y - 3.5, 7, 7);
    for (const { x, y, index } of ties) {
      const missM = survey.ties.heldOutM[index];
      const colour = missM <= goodM ? good : missM <= fairM ? fair : poor;
      context.fillStyle = survey.ties.used[index] ? colour : rejected;
      context.fillRect(x - 2.5, y - 2.5, 5, 5);
    }
  }

  drawContacts() {
    const { context, camera } = this;
    const contacts = this.spread("contacts", 26, this.chosen.contacts);
    const labelled = contacts.length <= MOST_LABELS ? contacts.length : 10;
    contacts.forEach((mark, rank) => {
      const lengthPx = survey.contacts.lengthM[mark.index] / survey.pixelM / camera.view.step;
      const isChosen = mark.index === this.chosen.contacts;
      const colour = isChosen ? "#fff" : colourOf("contacts");
      mark.radius = Math.min(0.6 * lengthPx + 5, RING_PX);
      const radius = isChosen ? 0.6 * lengthPx + 7 : mark.radius;
      context.beginPath();
      context.arc(mark.x, mark.y, radius, 0, 2 * Math.PI);
      this.outline(colour, isChosen ? 2 : 1.4);
      if (rank < labelled) {
        const offset = 0.71 * radius + 3;
        this.label(survey.contacts.names[mark.index], mark.x + offset, mark.y - offset, colour);
      }
    });
  }

  drawControl() {
    const { context } = this;
    for (const { x, y, index } of this.spread("control", 12)) {
      context.beginPath();
      for (const [dx, dy] of [[0, -8], [8, 0], [0, 8], [-8, 0]]) context.lineTo(x + dx, y + dy);
      context.closePath();
      this.outline(colourOf("control"), 2);
      this.label(survey.control.names[index], x + 11, y + 15, colourOf("control"));
    }
  }

  drawRuler() {
    const { context, camera } = this;
    const ends = this.ruler.map((point) => camera.toScreen(point));
    context.beginPath();
    for (const end of ends) context.lineTo(...end);
    for (const [x, y] of ends) context.rect(x - 2, y - 2, 4, 4);
    this.outline("#fff", 2);
  }

  outline(colour, width) {
    Object.assign(this.context, { strokeStyle: HALO, lineWidth: width + 1.2 }).stroke();
    Object.assign(this.context, { strokeStyle: colour, lineWidth: width }).stroke();
  }

  label(text, x, y, colour) {
    Object.assign(this.context, { strokeStyle: HALO, lineWidth: 3 }).strokeText(text, x, y);
    Object.assign(this.context, { fillStyle: colour }).fillText(text, x, y);
  }

  // A layer's points in view, and only the first of each square, so that the work is bounded by
  // the screen. The squares lie on the map, so the choice does not flicker during a pan.
  spread(layer, gapPx, first = null) {
    const { camera } = this;
    const { points } = survey[layer];
    const side = 2 ** Math.round(Math.log2(gapPx * camera.view.step));
    const [taken, marks] = [new Set(), []];
    const place = (point, index) => {
      const [x, y] = camera.toScreen(point);
      if (x < 0 || y < 0 || x > camera.size[0] || y > camera.size[1]) return;
      const square = Math.floor(point[0] / side) * 2 ** 24 + Math.floor(point[1] / side);
      if (!taken.has(square)) marks.push({ layer, index, x, y, radius: 0 });
      taken.add(square);
    };
    if (first !== null) place(points[first], first);
    points.forEach(place);
    this.drawn = this.drawn.concat(marks);
    return marks;
  }

  // The nearest mark to a point of the screen, or else a track, as { layer, index }; or null.
  pick(at) {
    let [best, nearest] = [null, Infinity];
    for (const mark of this.drawn) {
      const away = Math.hypot(mark.x - at[0], mark.y - at[1]);
      if (away < Math.max(PICK_PX, mark.radius) && away < nearest) [best, nearest] = [mark, away];
    }
    if (best || !isShown("tracks")) return best;
    const point = this.camera.toMap(at);
    nearest = (PICK_PX / 2) * this.camera.view.step;
    survey.tracks.forEach((track, index) => {
      for (let end = 1; end < track.length; end++) {
        const away = distanceToSegment(point, track[end - 1], track[end]);
        if (away < nearest) [best, nearest] = [{ layer: "lines", index }, away];
      }
    });
    return best;
  }
}

function distanceToSegment(point, a, b) {
  const [x, y, dx, dy] = [point[0] - a[0], point[1] - a[1], b[0] - a[0], b[1] - a[1]];
  const share = clamp((x * dx + y * dy) / (dx * dx + dy * dy || 1), 0, 1);
  return Math.hypot(x - share * dx, y - share * dy);
}

function describeMark({ layer, index }) {
  if (layer === "lines") return survey.lineNames[index];
  if (layer === "control") return `Control point ${survey.control.names[index]}`;
  if (layer === "contacts") {
    return `${survey.contacts.names[index]}, ${survey.contacts.lengthM[index]} m long`;
  }
  const { lines, beforeM, heldOutM, used } = survey.ties;
  const [a, b] = lines[index].map((line) => survey.lineNames[line]);
  const [before, heldOut] = [beforeM, heldOutM].map((misses) => misses[index].toFixed(2));
  return `${used[index] ? "Tie" : "Rejected tie"} of ${a} and ${b}
${before} m apart as logged, ${heldOut} m held out`;
}
