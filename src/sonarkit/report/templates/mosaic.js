// The seabed: as logged to the left of the divider, and corrected to its right.

class Mosaic {
  constructor(canvas, redraw) {
    this.context = canvas.getContext("2d");
    const load = ({ box, url }) => ({
      box,
      image: Object.assign(new Image(), { onload: redraw, src: url }),
    });
    this.before = survey.before && load(survey.before);
    this.after = load(survey.after);
    this.detail = survey.detail.map(load);
  }

  // `divider` runs from 0 at the left edge to 1 at the right.
  draw(camera, divider) {
    const { width, height } = this.context.canvas;
    const split = Math.round(divider * width);
    const magnified = (camera.view.step * camera.size[0]) / width < 1;
    const detailed = magnified && this.detail.length && this.detail.every(isLoaded);
    this.context.clearRect(0, 0, width, height);
    if (split > 0) this.drawBetween(camera, [this.before], 0, split);
    this.drawBetween(camera, detailed ? this.detail : [this.after], split, width);
  }

  drawBetween(camera, pictures, from, to) {
    const { context } = this;
    const { width, height } = context.canvas;
    // Whole pixels of the canvas, or hairlines would show between the tiles.
    const onCanvas = (point) =>
      camera.toScreen(point).map((value) => Math.round((value * width) / camera.size[0]));
    context.save();
    context.beginPath();
    context.rect(from, 0, to - from, height);
    context.clip();
    context.imageSmoothingQuality = "medium";
    for (const { box, image } of pictures.filter(isLoaded)) {
      const [[left, top], [right, bottom]] = [box.slice(0, 2), box.slice(2)].map(onCanvas);
      if (right > from && left < to && bottom > 0 && top < height) {
        context.drawImage(image, left, top, right - left, bottom - top);
      }
    }
    context.restore();
  }
}

const isLoaded = ({ image }) => image.complete;
