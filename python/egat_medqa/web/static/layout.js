// Places the question's entities, the others and the option's in three lanes: columns, or on a narrow screen rows.

const LANES = { question: 0, context: 1, other: 1, answer: 2 };
const WIDE = { perLine: 11, gap: 56, lineGap: 190, margin: 200, bow: 230 };
const NARROW = { perLine: 4, gap: 112, lineGap: 70, margin: 70, bow: 110 };

const laneOf = (node) => LANES[node.data("kind")];

/** Sets every node's position, and bends the edges that would run under a node. */
export function arrange(cy, narrow) {
  const sizes = narrow ? NARROW : WIDE;
  const lanes = [0, 1, 2].map((lane) =>
    cy
      .nodes()
      .toArray()
      .filter((node) => laneOf(node) === lane),
  );
  const span = (edge) => Math.abs(laneOf(edge.source()) - laneOf(edge.target()));
  const isSparse = lanes.every((lane) => lane.length <= sizes.perLine);
  // An edge over the middle lane gets a place in it, as if it were a node.
  const crossing =
    isSparse && lanes[1].length
      ? cy
          .edges()
          .toArray()
          .filter((edge) => span(edge) === 2)
      : [];
  lanes[1].splice(lanes[1].length >> 1, 0, ...crossing);
  const fullest = Math.max(...lanes.map((lane) => lane.length));
  const perLine = isSparse ? fullest : Math.ceil(Math.sqrt(fullest * (narrow ? 0.5 : 4)));
  const places = place(
    lanes.filter((lane) => lane.length),
    perLine,
    sizes,
    narrow ? [cy.height(), cy.width()] : [cy.width(), cy.height()],
  );

  cy.nodes().positions((node) => {
    const { along, across } = places.get(node.id());
    return narrow ? { x: across, y: along } : { x: along, y: across };
  });
  const bend = (edge, bow) => edge.data({ bow: narrow ? -bow : bow }).addClass("bowed");
  const ends = (edge) => [edge.source(), edge.target()].map((node) => places.get(node.id()));
  for (const edge of crossing) {
    const [from, to] = ends(edge);
    bend(edge, Math.sign(to.along - from.along) * (2 * places.get(edge.id()).across - from.across - to.across));
  }
  for (const edge of isSparse ? cy.edges().filter((edge) => edge.isSimple() && span(edge) === 0) : []) {
    const [from, to] = ends(edge);
    const isBetween = (place) =>
      place.along === from.along && (place.across - from.across) * (place.across - to.across) < 0;
    const isClear = !cy.nodes().some((node) => isBetween(places.get(node.id())));
    if (!narrow && isClear && Math.abs(to.across - from.across) > 95 && edge.parallelEdges().length === 1) {
      edge.addClass("upright");
      continue;
    }
    const twins = edge
      .parallelEdges()
      .toArray()
      .findIndex((other) => other.same(edge));
    const outwards = Math.sign(to.across - from.across) * (from.along === 0 ? 1 : -1);
    bend(edge, outwards * (sizes.bow + 50 * twins));
  }
}

/** Each item's distance along and across the lanes, by its id. A lane of more than `perLine` items wraps. */
function place(lanes, perLine, sizes, [length, breadth]) {
  const places = new Map();
  // Sorting by the neighbours in earlier lanes keeps crossings few.
  const pull = (item) => {
    const around = item.isNode() ? item.neighborhood("node") : item.connectedNodes();
    const placed = around.map((node) => places.get(node.id())).filter(Boolean);
    return placed.reduce((sum, { across }) => sum + across, 0) / (placed.length || 1);
  };
  let start = 0;
  for (const lane of lanes) {
    const lines = Math.ceil(lane.length / perLine);
    const count = Math.ceil(lane.length / lines);
    const gap = Math.max(sizes.gap, Math.min((breadth - 40) / count, 130));
    const sorted = lane.map((item) => [pull(item), item]).sort((a, b) => a[0] - b[0]);
    sorted.forEach(([, item], i) => {
      const across = gap * (Math.floor(i / lines) - (count - 1) / 2);
      places.set(item.id(), { along: start + sizes.lineGap * (i % lines), across });
    });
    start += sizes.lineGap * (lines - 1) + Math.max(length - sizes.margin, 360) / Math.max(lanes.length - 1, 1);
  }
  return places;
}
