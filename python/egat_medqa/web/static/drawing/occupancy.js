export const CELL = 6;

const cellOf = (coordinate) => Math.floor(coordinate / CELL);
const keyOf = (column, row) => column * 0x8000 + row;

/** Counts the lines that pass through each cell of a grid, to tell how crowded a place is. */
export class OccupancyGrid {
  #lines = new Map();

  /** Adds the line through these points, which are at most a cell apart. A negative `weight` takes it out again. */
  add(points, weight = 1) {
    for (const key of new Set(points.map(({ x, y }) => keyOf(cellOf(x), cellOf(y))))) {
      this.#lines.set(key, (this.#lines.get(key) ?? 0) + weight);
    }
  }

  under({ x, y, width, height }) {
    let sum = 0;
    for (let column = cellOf(x - width / 2); column <= cellOf(x + width / 2); column++) {
      for (let row = cellOf(y - height / 2); row <= cellOf(y + height / 2); row++) {
        sum += this.#lines.get(keyOf(column, row)) ?? 0;
      }
    }
    return sum;
  }
}
