// What part of the map is in view. A view is its middle and its `step`: map pixels a screen pixel.

const EASING_MS = 70;
const MOST_MAGNIFIED = 24;

class Camera {
  constructor(redraw) {
    this.redraw = redraw;
    this.size = [1, 1];
    this.view = this.goal = this.whole = { x: 0, y: 0, step: 1 };
    this.finestStep = survey.detailM / survey.pixelM / MOST_MAGNIFIED;
    this.gentle = !matchMedia("(prefers-reduced-motion: reduce)").matches;
    this.lastFrame = null;
  }

  resize(size) {
    const showedAll = this.goal === this.whole;
    const [width, height] = survey.size;
    const step = 1.03 * Math.max(width / size[0], height / size[1]);
    this.size = size;
    this.whole = { x: width / 2, y: height / 2, step };
    if (showedAll) this.view = this.goal = this.whole;
    this.redraw();
  }

  get middle() {
    return this.size.map((side) => side / 2);
  }

  toScreen([x, y]) {
    const { view, size } = this;
    return [(x - view.x) / view.step + size[0] / 2, (y - view.y) / view.step + size[1] / 2];
  }

  toMap([x, y]) {
    const { view, size } = this;
    return [view.x + (x - size[0] / 2) * view.step, view.y + (y - size[1] / 2) * view.step];
  }

  // Shift by screen pixels, and magnify about a point of the screen.
  move({ shift = [0, 0], factor = 1, about = this.middle, eased = true }) {
    const from = eased ? this.goal : this.view;
    const step = this.allowed(from.step / factor);
    const [dx, dy] = about.map(
      (value, axis) => (value - this.middle[axis]) * (from.step - step) - shift[axis] * from.step,
    );
    const [x, y] = [from.x + dx, from.y + dy].map((value, axis) => {
      const slack = 0.4 * step * this.size[axis];
      return clamp(value, -slack, survey.size[axis] + slack);
    });
    this.goTo({ x, y, step }, eased);
  }

  // Fit the points, with at least this much ground in view.
  show(points, leastM) {
    const [[x, wide], [y, tall]] = [0, 1].map((axis) => {
      const values = points.map((point) => point[axis]);
      const [low, high] = [Math.min(...values), Math.max(...values)];
      const span = Math.max(1.3 * (high - low), leastM / survey.pixelM);
      return [(low + high) / 2, span / this.size[axis]];
    });
    this.goTo({ x, y, step: this.allowed(Math.max(wide, tall, 4 * this.finestStep)) });
  }

  allowed(step) {
    return clamp(step, Math.min(this.finestStep, this.whole.step / 2), 2 * this.whole.step);
  }

  goTo(goal, eased = true) {
    this.goal = goal;
    if (!eased || !this.gentle) this.view = goal;
    if (this.lastFrame !== null) return;
    this.lastFrame = performance.now();
    requestAnimationFrame(() => this.advance());
  }

  // Easing all three numbers alike keeps the ground under the pointer still during a zoom.
  advance() {
    const { view, goal } = this;
    const now = performance.now();
    const left = Math.exp((this.lastFrame - now) / EASING_MS);
    const [dx, dy, dStep] = ["x", "y", "step"].map((key) => left * (view[key] - goal[key]));
    const arrived = Math.hypot(dx, dy, dStep * this.size[0]) < goal.step / 2;
    this.view = arrived ? goal : { x: goal.x + dx, y: goal.y + dy, step: goal.step + dStep };
    this.lastFrame = arrived ? null : now;
    if (!arrived) requestAnimationFrame(() => this.advance());
    this.redraw();
  }
}
