// Where things are. A point is [x, y] in pixels of the overview, from its top left corner.

const byId = (id) => document.getElementById(id);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const distance = (a, b) => Math.hypot(...a.map((value, axis) => value - b[axis]));

const survey = JSON.parse(byId("map-data").textContent);

const DEGREE = Math.PI / 180;
const EQUATOR_M = 6378137;
const ECCENTRICITY_SQUARED = 0.00669437999014;

function earthNormal(point) {
  const [u, v] = point.map((value, axis) => (value - survey.size[axis] / 2) / survey.earth.reach);
  const polynomial = (terms, at) => terms.reduceRight((sum, term) => sum * at + term, 0);
  return survey.earth.terms.map((rows) => polynomial(rows.map((row) => polynomial(row, v)), u));
}

function latitudeLongitude(point) {
  const [x, y, z] = earthNormal(point);
  return [Math.atan2(z, Math.hypot(x, y)) / DEGREE, Math.atan2(y, x) / DEGREE];
}

// Over the ellipsoid, so that it holds on a map that stretches the ground.
function groundDistanceM(a, b) {
  if (!survey.earth) return distance(a, b) * survey.pixelM;
  const inSpace = (point) => {
    const [x, y, z] = earthNormal(point);
    const radius = EQUATOR_M / Math.sqrt(1 - ECCENTRICITY_SQUARED * z * z);
    return [radius * x, radius * y, radius * z * (1 - ECCENTRICITY_SQUARED)];
  };
  return distance(inSpace(a), inSpace(b));
}

// Degrees clockwise from the top of the screen.
const screenBearing = (a, b) => Math.atan2(b[0] - a[0], a[1] - b[1]) / DEGREE;

function northOnScreen([x, y]) {
  if (!survey.earth) return 0;
  const rise = (dx, dy) => earthNormal([x + dx, y + dy])[2] - earthNormal([x - dx, y - dy])[2];
  return screenBearing([0, 0], [rise(10, 0), rise(0, 10)]);
}

function mapCoordinates([x, y]) {
  const [a, b, c, d, e, f] = survey.transform;
  const digits = Math.max(Math.ceil(Math.log10((20 * survey.pixelM) / Math.abs(a))), 0);
  return `x ${(a * x + b * y + c).toFixed(digits)}, y ${(d * x + e * y + f).toFixed(digits)}`;
}

// As chart plotters want it.
function degreesAndMinutes(degrees, letters) {
  const parts = Math.round(Math.abs(degrees) * 6e5);
  const minutes = ((parts % 6e5) / 1e4).toFixed(4).padStart(7, "0");
  return `${Math.floor(parts / 6e5)}° ${minutes}′ ${letters[Number(degrees < 0)]}`;
}

function describePlace(point) {
  const degrees = survey.earth ? latitudeLongitude(point).map((value) => value.toFixed(7)) : null;
  return (degrees ? `lat ${degrees[0]}, lon ${degrees[1]}\n` : "") + mapCoordinates(point);
}
