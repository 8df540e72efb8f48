// Turns the pointer, the wheel and the keys into taps, drags and zooms.

import { between, distance } from "./geometry.js";

export const ZOOM_STEP = 1.4;

const TAP_DISTANCE = 5;
const KEY_MOVES = { ArrowLeft: [60, 0], ArrowRight: [-60, 0], ArrowUp: [0, 60], ArrowDown: [0, -60] };
const KEY_ZOOMS = { "+": ZOOM_STEP, "=": ZOOM_STEP, "-": 1 / ZOOM_STEP };

/** Calls `tap(id)`, `drag(id, x, y)`, `drop()` and `zoom(factor, point)`. The id is null on the background. */
export function watchGestures(surface, { tap, drag, drop, zoom }) {
  const pointers = new Map();
  let pressedId, hasMoved;
  const pointOf = ({ clientX, clientY }) => {
    const { left, top } = surface.getBoundingClientRect();
    return { x: clientX - left, y: clientY - top };
  };

  surface.onpointerdown = (event) => {
    if (event.button !== 0) return;
    surface.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, pointOf(event));
    pressedId = event.target.closest("[data-id]")?.dataset.id ?? null;
    hasMoved = pointers.size > 1;
  };
  surface.onpointermove = (event) => {
    const [before, now] = [pointers.get(event.pointerId), pointOf(event)];
    if (!before || (!hasMoved && distance(before, now) < TAP_DISTANCE)) return;
    hasMoved = true;
    const other = [...pointers.values()].find((point) => point !== before);
    pointers.set(event.pointerId, now);
    if (other) zoom(distance(now, other) / (distance(before, other) || 1), between(now, other, 0.5));
    // A finger always moves the whole drawing, since nodes fill most of a small screen.
    const id = event.pointerType === "touch" ? null : pressedId;
    drag(id, (now.x - before.x) / pointers.size, (now.y - before.y) / pointers.size);
  };
  surface.onpointerup = ({ pointerId }) => {
    if (!pointers.delete(pointerId)) return;
    if (hasMoved) drop();
    else tap(pressedId);
  };
  surface.onpointercancel = ({ pointerId }) => pointers.delete(pointerId);

  // The wheel alone scrolls the page. With Ctrl, which a touchpad's pinch also sends, it zooms.
  surface.onwheel = (event) => {
    if (!event.ctrlKey) return;
    event.preventDefault();
    zoom(ZOOM_STEP ** Math.max(-1, Math.min(-event.deltaY / 40, 1)), pointOf(event));
  };
  surface.onkeydown = (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key in KEY_MOVES) drag(null, ...KEY_MOVES[event.key]);
    else if (event.key in KEY_ZOOMS) zoom(KEY_ZOOMS[event.key]);
    else return;
    event.preventDefault();
  };
}
