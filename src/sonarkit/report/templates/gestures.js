// Mouse, touch and keyboard. `hover` and `tap` get a point of the screen; `hover` null on leaving.

const TAP_PX = 6;
const KEY_PAN_PX = 80;
const KEY_SHIFTS = { ArrowLeft: [1, 0], ArrowRight: [-1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };
const KEY_FACTORS = { "+": 2, "=": 2, "-": 0.5, _: 0.5 };

function listenForGestures(surface, camera, { hover, tap }) {
  const pressed = new Map();
  let travelled = 0;

  const pointOf = (event) => {
    const { left, top } = surface.getBoundingClientRect();
    return [event.clientX - left, event.clientY - top];
  };
  const grip = () => {
    const [a, b = a] = pressed.values();
    return { middle: [(a[0] + b[0]) / 2, (a[1] + b[1]) / 2], spread: distance(a, b) || 1 };
  };

  surface.addEventListener("pointerdown", (event) => {
    if (event.button) return;
    surface.setPointerCapture(event.pointerId);
    pressed.set(event.pointerId, pointOf(event));
    travelled = pressed.size > 1 ? Infinity : 0;
  });
  surface.addEventListener("pointermove", (event) => {
    if (pressed.has(event.pointerId)) {
      const before = grip();
      pressed.set(event.pointerId, pointOf(event));
      const { middle, spread } = grip();
      const shift = middle.map((value, axis) => value - before.middle[axis]);
      travelled += Math.hypot(...shift);
      camera.move({ shift, factor: spread / before.spread, about: middle, eased: false });
    }
    hover(event.pointerType === "touch" ? null : pointOf(event));
  });
  surface.addEventListener("pointerup", (event) => {
    if (pressed.delete(event.pointerId) && travelled < TAP_PX) tap(pointOf(event));
  });
  surface.addEventListener("pointercancel", (event) => pressed.delete(event.pointerId));
  surface.addEventListener("mouseleave", () => hover(null));
  surface.addEventListener("dblclick", (event) => {
    camera.move({ factor: event.shiftKey ? 0.5 : 2, about: pointOf(event) });
  });
  // On the parent, so that it also works over the divider's handle.
  surface.parentElement.addEventListener("wheel", (event) => {
    event.preventDefault();
    // Some browsers count lines, and a touchpad's pinch comes as small steps with Ctrl.
    const pixels = event.deltaY * (event.deltaMode ? 32 : 1) * (event.ctrlKey ? 4 : 1);
    camera.move({ factor: 2 ** (-clamp(pixels, -240, 240) / 240), about: pointOf(event) });
  });
  surface.addEventListener("keydown", (event) => {
    const { key } = event;
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (key in KEY_SHIFTS) camera.move({ shift: KEY_SHIFTS[key].map((sign) => sign * KEY_PAN_PX) });
    else if (key in KEY_FACTORS) camera.move({ factor: KEY_FACTORS[key] });
    else if (key === "0" || key === "Home") camera.goTo(camera.whole);
    else if (key !== "Enter") return;
    event.preventDefault();
    if (key === "Enter") tap(camera.middle);
    else hover(null);
  });
}
