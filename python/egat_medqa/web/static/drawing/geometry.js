// A point is {x, y}, a box is its centre with {width, height}, and a curve is the four points of a cubic Bézier curve.

export const distance = (a, b) => Math.hypot(a.x - b.x, a.y - b.y);

export const between = (a, b, t) => ({ x: a.x + t * (b.x - a.x), y: a.y + t * (b.y - a.y) });

export const shifted = (point, x, y) => ({ x: point.x + x, y: point.y + y });

/** The space between two boxes or points. It is negative where they overlap. */
export function gap(a, b) {
  const inX = Math.abs(a.x - b.x) - ((a.width ?? 0) + (b.width ?? 0)) / 2;
  const inY = Math.abs(a.y - b.y) - ((a.height ?? 0) + (b.height ?? 0)) / 2;
  return Math.max(inX, inY);
}

export function isInside(box, outer) {
  return gap(box, { ...outer, width: outer.width - 2 * box.width, height: outer.height - 2 * box.height }) <= 0;
}

/** The smallest box around some boxes or points. */
export function bounds(boxes) {
  const span = (axis, size) => {
    const low = boxes.reduce((least, box) => Math.min(least, box[axis] - (box[size] ?? 0) / 2), Infinity);
    const high = boxes.reduce((most, box) => Math.max(most, box[axis] + (box[size] ?? 0) / 2), -Infinity);
    return { [axis]: (low + high) / 2, [size]: high - low };
  };
  return { ...span("x", "width"), ...span("y", "height") };
}

/** How many of the boxes, other than its own ends, the straight line between two points runs through. */
export function countCrossed(from, to, boxes) {
  const points = Array.from({ length: 21 }, (_, i) => between(from, to, i / 20));
  return boxes.filter((box) => box !== from && box !== to && points.some((point) => gap(box, point) < 0)).length;
}

/** The item with the lowest cost, and the first of them if several tie. */
export function cheapest(items, costOf) {
  let best, lowest;
  for (const item of items) {
    const cost = costOf(item);
    if (best === undefined || cost < lowest) [best, lowest] = [item, cost];
  }
  return best;
}

/** De Casteljau's construction with a parameter for each of its three steps. */
function blossom([a, b, c, d], u, v, w) {
  const [ab, bc, cd] = [between(a, b, u), between(b, c, u), between(c, d, u)];
  return between(between(ab, bc, v), between(bc, cd, v), w);
}

export const pointAt = (curve, t) => blossom(curve, t, t, t);

/** The part of a curve that lies between the boxes at its two ends. */
function trimmed(curve, from, to) {
  const leaves = (box, inside) => {
    let outside = 0.5;
    for (let step = 0; step < 12; step++) {
      const middle = (inside + outside) / 2;
      if (gap(box, pointAt(curve, middle)) < 0) inside = middle;
      else outside = middle;
    }
    return outside;
  };
  const [s, t] = [leaves(from, 0), leaves(to, 1)];
  return [pointAt(curve, s), blossom(curve, s, s, t), blossom(curve, s, t, t), pointAt(curve, t)];
}

/** A curve from one box to another whose middle lies `bend` to one side. From a box to itself it is a loop. */
export function connect(from, to, bend) {
  const length = distance(from, to);
  if (!length) {
    const reach = (4 / 3) * (bend + (bend > 0 ? 1 : -1) * (from.height / 2 + 16));
    return trimmed([from, shifted(from, -60, reach), shifted(from, 60, reach), to], from, to);
  }
  const pull = ((4 / 3) * bend) / length;
  const control = (t) => shifted(between(from, to, t), pull * (from.y - to.y), pull * (to.x - from.x));
  return trimmed([from, control(1 / 3), control(2 / 3), to], from, to);
}

/** Points of a curve with their parameter `t`, no more than `step` apart. With `area`, only those inside it. */
export function pointsAlong(curve, step, area = null) {
  const topSpeed = 3 * Math.max(1, ...[0, 1, 2].map((i) => distance(curve[i], curve[i + 1])));
  const points = [];
  for (let t = 0; t <= 1;) {
    const point = pointAt(curve, t);
    const outside = area ? gap(area, point) : 0;
    if (outside <= 0) points.push({ x: point.x, y: point.y, t });
    t += Math.max(step, outside) / topSpeed;
  }
  return points;
}
