// Lays out the boxes of one group in layers, from top to bottom.
//
// A box has a width, a height and a position in the graph's order, and gets an x (its centre) and a y (its
// top). A port is a box of no size on the top or bottom border. A segment joins two boxes, at offsets from
// their centres, and gets a path.

const boxGap = 18;
const laneGap = 9;

// Producers first. Closed groups can form cycles, which are broken at the earliest box.
function inFlowOrder(boxes, segments) {
  const forward = segments.filter(segment => segment.kind !== 'back');
  const leaving = groupedBy(forward, segment => [segment.from]);
  const waiting = new Map(boxes.map(box => [box, 0]));
  for (const segment of forward) waiting.set(segment.to, waiting.get(segment.to) + 1);
  const earliest = boxes.toSorted((a, b) => a.position - b.position);
  // A set's iteration reaches what is added on the way.
  const order = new Set(earliest.filter(box => waiting.get(box) === 0));
  const unvisited = order.values();
  for (let visited = 0; visited < boxes.length; ++visited) {
    if (visited === order.size) order.add(earliest.find(box => !order.has(box)));
    for (const {to} of leaving.get(unvisited.next().value) ?? []) {
      waiting.set(to, waiting.get(to) - 1);
      if (waiting.get(to) === 0) order.add(to);
    }
  }
  return [...order];
}

function assignLayers(boxes, entries, exits, segments) {
  const inner = segments.filter(segment => !segment.from.isPort && !segment.to.isPort);
  const order = inFlowOrder(boxes, inner);
  order.forEach((box, rank) => Object.assign(box, {rank, layer: 1}));
  const forward = inner.filter(segment => segment.from.rank < segment.to.rank && segment.kind !== 'back');
  const leaving = groupedBy(forward, segment => [segment.from]);
  for (const box of order) {
    for (const {to} of leaving.get(box) ?? []) to.layer = Math.max(to.layer, box.layer + 1);
  }
  // A box sinks towards its readers where that makes no edges longer in sum.
  const arriving = groupedBy(forward, segment => [segment.to]);
  for (const box of order.toReversed()) {
    const readers = leaving.get(box) ?? [];
    if (readers.length === 0 || readers.length < (arriving.get(box)?.length ?? 0)) continue;
    box.layer = readers.reduce((least, {to}) => Math.min(least, to.layer), Infinity) - 1;
  }
  const layers = Array.from({length: largest(boxes, box => box.layer) + 2}, () => []);
  for (const port of entries) port.layer = 0;
  for (const port of exits) port.layer = layers.length - 1;
  for (const box of [...entries, ...order, ...exits])
    layers[box.layer].push(Object.assign(box, {above: [], below: []}));
  return layers;
}

function isThin(box) { return box.width === 0; }

// Each pulls the other to its side. Boxes line up before the edges that pass them do.
function tie(upper, lower, upperOffset = 0, lowerOffset = 0) {
  const weight = isThin(upper) !== isThin(lower) ? 1 : 4;
  upper.below.push({box: lower, shift: lowerOffset - upperOffset, weight});
  lower.above.push({box: upper, shift: upperOffset - lowerOffset, weight});
}

// Keeps room for a segment in each layer that it passes. Those from one place share their lanes.
function addLanes(layers, segments) {
  const newLane = layer => {
    layers[layer].push({width: 0, height: 0, layer, above: [], below: []});
    return layers[layer].at(-1);
  };
  const bundles = new Map();
  const forward = segments.filter(({from, to}) => from.layer < to.layer);
  for (const segment of forward) {
    const {from, to, fromOffset, toOffset} = segment;
    if (!bundles.has(segment.origin)) bundles.set(segment.origin, []);
    const lanes = bundles.get(segment.origin);
    while (from.layer + lanes.length + 1 < to.layer) {
      const lane = newLane(from.layer + lanes.length + 1);
      tie(lanes.at(-1) ?? from, lane, lanes.length > 0 ? 0 : fromOffset);
      lanes.push(lane);
    }
    segment.lanes = lanes.slice(0, to.layer - from.layer - 1);
    tie(segment.lanes.at(-1) ?? from, to, segment.lanes.length > 0 ? 0 : fromOffset, toOffset);
  }
  // One that goes up passes beside both its ends.
  for (const segment of segments.filter(({from, to}) => from.layer >= to.layer)) {
    segment.lanes = [];
    for (let layer = segment.from.layer; layer >= segment.to.layer; --layer) {
      const lane = newLane(layer);
      if (segment.lanes.length > 0) tie(lane, segment.lanes.at(-1));
      segment.lanes.push(lane);
    }
    segment.lanes[0].beside = segment.from;
    segment.lanes.at(-1).beside = segment.to;
  }
}

// The weighted median of where the neighbours on one side want the box.
function wantedX(box, side) {
  const pulls = box[side].map(pull => [pull.box.x + pull.shift, pull.weight]).sort((a, b) => a[0] - b[0]);
  if (pulls.length === 0) return box.beside ? wantedX(box.beside, side) + 1 : box.x;
  let left = pulls.reduce((sum, [, weight]) => sum + weight, 0) / 2;
  const middle = pulls.findIndex(([, weight]) => (left -= weight) <= 0);
  return left === 0 ? (pulls[middle][0] + pulls[middle + 1][0]) / 2 : pulls[middle][0];
}

// Moves each box as near to where it is wanted as the gaps allow, by pooling those that would collide.
function settle(layer) {
  const pools = [];
  let packed = 0;
  layer.forEach((box, index) => {
    const left = layer[index - 1];
    if (left) packed += (left.width + box.width) / 2 + (isThin(left) && isThin(box) ? laneGap : boxGap);
    box.packed = packed;
    const weight = isThin(box) ? 1 : 100;
    const pool = {first: index, weight, shift: box.wanted - packed};
    while (pools.length > 0 && pools.at(-1).shift > pool.shift) {
      const other = pools.pop();
      pool.shift = (pool.shift * pool.weight + other.shift * other.weight) / (pool.weight + other.weight);
      pool.weight += other.weight;
      pool.first = other.first;
    }
    pools.push(pool);
  });
  pools.forEach((pool, index) => {
    for (const box of layer.slice(pool.first, pools[index + 1]?.first)) box.x = box.packed + pool.shift;
  });
}

// Sweeps down and up. The first sweeps also reorder each layer, which untangles the edges.
function assignColumns(layers) {
  const sweeps = 9;
  const reordering = 5;
  for (const layer of layers) {
    for (const box of layer) box.wanted = 0;
    settle(layer);
  }
  for (let sweep = 0; sweep < sweeps; ++sweep) {
    const goesDown = sweep % 2 === 0;
    for (const layer of goesDown ? layers : layers.toReversed()) {
      for (const box of layer) box.wanted = wantedX(box, goesDown ? 'above' : 'below');
      if (sweep < reordering) layer.sort((a, b) => a.wanted - b.wanted);
      settle(layer);
    }
  }
}

// The further that edges go sideways between two layers, the more room they get.
function assignRows(layers, margins) {
  let y = 0;
  return layers.map((layer, index) => {
    const row = {top: y, bottom: y + (index === 0 ? margins.top : largest(layer, box => box.height))};
    for (const box of layer) box.y = box.isPort ? row.top : (row.top + row.bottom - box.height) / 2;
    const reach =
        largest(layer.flatMap(box => box.below.map(pull => pull.box.x + pull.shift - box.x)), Math.abs);
    const hasTurn = [...layer, ...layers[index + 1] ?? []].some(box => box.beside);
    const isBorder = index === 0 || index === layers.length - 2;
    y = row.bottom + (isBorder ? 14 : 22) + (hasTurn ? 10 : 0) + Math.min(60, reach / 10);
    return row;
  });
}

function pathOf({from, to, fromOffset, toOffset, lanes}, rows) {
  let [x, y] = [from.x + fromOffset, rows[from.layer].bottom];
  let path = `M${x} ${from.y + from.height}V${y}`;
  const curveTo = (nextX, nextY, bulge = 0) => {
    const middle = (y + nextY) / 2 + bulge;
    path += `C${x} ${middle} ${nextX} ${middle} ${nextX} ${nextY}`;
    [x, y] = [nextX, nextY];
  };
  const goesUp = from.layer >= to.layer;
  for (const lane of lanes) {
    const {top, bottom} = rows[lane.layer];
    curveTo(lane.x, goesUp ? bottom : top, goesUp && lane === lanes[0] ? 18 : 0);
    y = goesUp ? top : bottom;
    path += `V${y}`;
  }
  // The last stretch is straight, for the arrowhead.
  const stretch = to.isPort ? 0 : 6;
  curveTo(to.x + toOffset, rows[to.layer].top - stretch, goesUp ? -14 : 0);
  return `${path}V${to.y}`;
}

// Gives the size of the whole. The x of each box is from the centre of that.
function layOutLayers(boxes, entries, exits, segments, margins) {
  const layers = assignLayers(boxes, entries, exits, segments);
  addLanes(layers, segments);
  assignColumns(layers);
  const all = layers.flat();
  const left = all.reduce((least, box) => Math.min(least, box.x - box.width / 2), Infinity);
  const width = largest(all, box => box.x + box.width / 2 - left);
  for (const box of all) box.x = Math.round(box.x - left - width / 2);
  const rows = assignRows(layers, margins);
  for (const segment of segments) segment.path = pathOf(segment, rows);
  return {width: width + 2 * margins.side, height: rows.at(-1).bottom};
}
