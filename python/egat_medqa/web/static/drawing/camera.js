const MAX_ZOOM = 8;
const MIN_ZOOM = 0.02;

/** The part of the drawing that is on screen. A point is shown at `zoom` times its place, plus `x` and `y`. */
export class Camera {
  x = 0;
  y = 0;
  zoom = 1;
  width = 0;
  height = 0;

  /** Nodes stop growing at their natural size, so that zooming further makes room between them. */
  get scale() {
    return Math.min(this.zoom, 1);
  }

  /** A box of the layout at this zoom. */
  zoomed({ x, y, width, height }) {
    return { x: x * this.zoom, y: y * this.zoom, width: width * this.scale, height: height * this.scale };
  }

  /** The box that is on screen, among zoomed boxes. */
  get view() {
    return { x: this.width / 2 - this.x, y: this.height / 2 - this.y, width: this.width, height: this.height };
  }

  /** The box that is on screen, in the layout. */
  get layoutView() {
    return Object.fromEntries(Object.entries(this.view).map(([name, value]) => [name, value / this.zoom]));
  }

  centreOn({ x, y }) {
    [this.x, this.y] = [this.width / 2 - x * this.zoom, this.height / 2 - y * this.zoom];
  }

  fit(box) {
    this.zoom = Math.max(MIN_ZOOM, Math.min(1, this.width / box.width, this.height / box.height));
    this.centreOn(box);
  }

  /** The screen's point `fixed` stays where it is. */
  zoomBy(factor, fixed = { x: this.width / 2, y: this.height / 2 }) {
    const zoom = Math.max(MIN_ZOOM, Math.min(this.zoom * factor, MAX_ZOOM));
    this.x = fixed.x - ((fixed.x - this.x) * zoom) / this.zoom;
    this.y = fixed.y - ((fixed.y - this.y) * zoom) / this.zoom;
    this.zoom = zoom;
  }
}
