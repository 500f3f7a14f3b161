// Lays out what is visible of a scope tree. Each open group is laid out on its own, and is then one box in
// the group around it. An edge that crosses a group's border is cut there, at a port.

const boxHeight = 42;
const titleHeight = 26;
const textRuler = document.createElement('canvas').getContext('2d');

function textWidth(text, font) {
  textRuler.font = `${font} ${getComputedStyle(document.body).fontFamily}`;
  return Math.ceil(textRuler.measureText(text).width);
}

// The bold start and the rest of the first line, and the second line.
function captionOf(item) {
  const {node} = item;
  const cost = item.share >= 0.0005 && percentage(item.share);
  const label = printable(item.label);
  if (!node) {
    const work = item.nodes.filter(inner => kindOf(inner) !== 'boundary');
    const ops = opCounts(work).split(', ');
    const summary = ops.slice(0, 2).join(', ') + (ops.length > 2 ? ', …' : '');
    return {head: shortened(label, 44), name: counted(item.nodes.length, 'node'), detail: [summary, cost]};
  }
  const {step} = node;
  const others = node.sources.length > 1 ? ` +${node.sources.length - 1}` : '';
  const type = node.op === 'Output' ? node.inputs[0].node.types[node.inputs[0].output] : node.types[0];
  const memory = step?.view ? 'view' : step?.in_place && 'in place';
  return {
    head: node.op,
    name: (label === node.op && !others ? '' : shortened(label, 30)) + others,
    detail: [shortened(printable(type), 44), memory, step?.engine === 'reference' && 'plain kernel', cost],
  };
}

function measure(item) {
  if (item.caption) return;
  const {head, name, detail} = captionOf(item);
  const caption = item.caption = {head, name, detail: detail.filter(part => part).join(' · ')};
  const indent = item.children ? 38 : 24;
  caption.titleWidth = indent + textWidth(head, 'bold 13px') + 6 + textWidth(name, '12px');
  caption.width = Math.max(caption.titleWidth, indent + textWidth(caption.detail, '11px'));
}

function addSegment(group, from, to, edge) {
  const origin = `${from.box.id} ${from.port?.id} ${edge.kind}`;
  const key = `${origin} ${to.box.id} ${to.port?.id}`;
  if (!group.segments.has(key)) {
    const ends = {from: from.box, fromPort: from.port, to: to.box, toPort: to.port};
    group.segments.set(key, {...ends, origin, kind: edge.kind, joined: new Set()});
  }
  group.segments.get(key).joined.add(edge.from).add(edge.to);
}

// All the edges of one kind from one box share a port.
function portOf(ports, name, edge) {
  const id = `${name} ${edge.from.id} ${edge.kind}`;
  if (!ports.has(id)) ports.set(id, {id, isPort: true, width: 0, height: 0});
  return ports.get(id);
}

function route(edge) {
  let from = {box: edge.from};
  let to = {box: edge.to};
  while (from.box.parent !== to.box.parent) {
    if (from.box.depth >= to.box.depth) {
      const group = from.box.parent;
      const port = portOf(group.exits, 'exit', edge);
      addSegment(group, from, {box: port}, edge);
      from = {box: group, port};
    } else {
      const group = to.box.parent;
      const port = portOf(group.entries, 'entry', edge);
      addSegment(group, {box: port}, to, edge);
      to = {box: group, port};
    }
  }
  addSegment(from.box.parent, from, to, edge);
}

function layOutItem(item) {
  measure(item);
  if (!item.isOpen) {
    Object.assign(item, {width: item.caption.width, height: boxHeight});
    return;
  }
  item.children.forEach(layOutItem);
  const segments = [...item.segments.values()];
  for (const segment of segments) {
    segment.fromOffset = segment.fromPort?.x ?? 0;
    segment.toOffset = segment.toPort?.x ?? 0;
  }
  const size = layOutLayers(
      item.children, [...item.entries.values()], [...item.exits.values()], segments,
      {top: titleHeight, side: 16});
  Object.assign(item, {width: Math.max(size.width, item.caption.titleWidth), height: size.height});
}

function layOutScene(tree) {
  for (const group of tree.groups)
    Object.assign(group, {segments: new Map(), entries: new Map(), exits: new Map()});
  for (const {from, to, kind} of tree.edges) {
    const edge = {from: tree.visible(from), to: tree.visible(to), kind};
    if (edge.from !== edge.to) route(edge);
  }
  Object.assign(tree.root, {x: 0, y: 0});
  layOutItem(tree.root);
}

// The middle of the top of a visible item, in the root's coordinates.
function placeOf(item) {
  const place = {x: 0, y: 0};
  for (let outer = item; outer; outer = outer.parent) {
    place.x += outer.x;
    place.y += outer.y;
  }
  return place;
}
