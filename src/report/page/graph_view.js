// The picture of the graph before or after the passes.

const edgeKinds = ['data', 'control', 'back', 'call'];

class GraphView {
  constructor(app, side) {
    this.app = app;
    this.side = side;
    this.tree = new ScopeTree(side);
    this.camera = {x: 0, y: 0, scale: 1};
    this.world = svg('g');
    this.canvas =
        html('div', {class: 'canvas'}, svg('svg', {}, arrowheads(side.name, edgeKinds), this.world));
    const edgeLegend = [
      ['edge data', 'data'], ['edge control', 'control'], ['edge back', 'next trip'],
      ['edge call', 'subgraph']
    ];
    const isUsed = ([kind]) => this.tree.edges.some(edge => kind === `edge ${edge.kind}`);
    this.element = html(
        'section', {class: 'picture'},
        html(
            'div', {class: 'toolbar'}, watchGestures(this.canvas, this),
            button('Open all', () => this.setAllOpen(true)),
            button('Close all', () => this.setAllOpen(false)), legend([
              ['product', 'product'],
              ['other', 'other work'],
              ['movement', 'moves data'],
              ['flow', 'control flow'],
              ...edgeLegend.filter(isUsed),
            ])),
        this.canvas);
  }

  start() {
    this.tree.openUpTo(36);
    this.draw();
    this.showTop();
  }

  pan(dx, dy) {
    const camera = this.camera;
    camera.x += dx;
    camera.y += dy;
    this.world.setAttribute('transform', `translate(${camera.x} ${camera.y}) scale(${camera.scale})`);
  }

  zoom(factor, x, y) {
    const camera = this.camera;
    const scale = Math.max(Math.min(0.2, this.fittingScale()), Math.min(3, camera.scale * factor));
    const change = scale / camera.scale;
    camera.scale = scale;
    this.pan((x - camera.x) * (1 - change), (y - camera.y) * (1 - change));
  }

  fittingScale() {
    const {width, height} = this.tree.root;
    return Math.min(1, this.canvas.clientWidth / width, this.canvas.clientHeight / height);
  }

  fit() {
    this.camera = {x: this.canvas.clientWidth / 2, y: 0, scale: this.fittingScale()};
    this.pan(0, 0);
  }

  // The whole where its text can then be read, and otherwise its start.
  showTop() {
    const leastReadable = 0.75;
    this.fit();
    if (this.camera.scale >= leastReadable) return;
    const {width, children} = this.tree.root;
    const scale = this.camera.scale = Math.max(leastReadable, Math.min(1, this.canvas.clientWidth / width));
    const spare = Math.abs(width * scale - this.canvas.clientWidth) / 2;
    const first = children.reduce((best, item) => item.y < best.y ? item : best);
    this.pan(Math.max(-spare, Math.min(spare, -first.x * scale)), 0);
  }

  setAllOpen(isOpen) {
    for (const group of this.tree.groups) group.isOpen = isOpen || !group.parent;
    this.draw();
    this.showTop();
  }

  // The group's title stays where it is on the screen.
  toggle(group) {
    const was = placeOf(group);
    group.isOpen = !group.isOpen;
    this.draw();
    const is = placeOf(group);
    this.pan((was.x - is.x) * this.camera.scale, (was.y - is.y) * this.camera.scale);
  }

  draw() {
    layOutScene(this.tree);
    this.boxes = new Map();
    this.paths = new Map();
    this.mostShare = largest(this.app.report.steps, step => step.share ?? 0);
    replaceContent(this.world, this.drawContents(this.tree.root));
    this.highlight();
  }

  drawContents(group) {
    const drawSegment = segment => {
      const goesOn = segment.to.isPort || segment.toPort;
      const head = goesOn ? undefined : `url(#${this.side.name}-${segment.kind})`;
      const path = svg('path', {class: `edge ${segment.kind}`, d: segment.path, 'marker-end': head});
      this.paths.set(segment, path);
      return path;
    };
    return [
      svg('g', {}, [...group.segments.values()].map(drawSegment)),
      group.children.map(item => this.drawItem(item))
    ];
  }

  drawItem(item) {
    const {node, caption, width, height, isOpen} = item;
    const left = -width / 2;
    const textLeft = left + (node ? 13 : 26);
    const kind = node ? `node ${kindOf(node)}` :
                        `group ${isOpen ? 'open' : 'closed'} ${item.isSubgraph ? 'flow' : ''}`;
    const heat = Math.min(1, item.share / this.mostShare) * (width - 12);
    const face = svg(
        'g', {class: 'face', onclick: () => node ? this.app.select(node, this) : this.toggle(item)},
        svg('title', {}, node ? node.sources.map(printable).join('\n') : opCounts(item.nodes)),
        svg('rect', {class: 'body', x: left, width, height: isOpen ? titleHeight : height, rx: 6}),
        node ? svg('rect', {class: 'stripe', x: left + 3, y: 5, width: 4, height: height - 10, rx: 2}) :
               svg('text', {class: 'head', x: left + 9, y: 17}, isOpen ? '−' : '+'),
        svg('text', {x: textLeft, y: 17}, svg('tspan', {class: 'head'}, caption.head),
            svg('tspan', {class: 'name', dx: 6}, caption.name)),
        !isOpen && svg('text', {class: 'detail', x: textLeft, y: 33}, caption.detail),
        node && heat > 0 && svg('rect', {class: 'heat', x: left + 9, y: height - 5, width: heat, height: 3}));
    const box =
        svg('g', {class: kind, transform: `translate(${item.x} ${item.y})`},
            isOpen && [svg('rect', {class: 'frame', x: left, width, height, rx: 8}), this.drawContents(item)],
            face);
    this.boxes.set(item, box);
    return box;
  }

  selectedLeaves() {
    const nodes = this.app.selection ? this.side.counterparts(this.app.selection) : [];
    return nodes.map(node => this.tree.leafOf(node));
  }

  highlight() {
    const shown = [...new Set(this.selectedLeaves().map(leaf => this.tree.visible(leaf)))];
    for (const element of this.world.querySelectorAll('.selected')) element.classList.remove('selected');
    for (const item of shown) this.boxes.get(item).classList.add('selected');
    for (const [segment, path] of this.paths) {
      if (!shown.some(item => segment.joined.has(item))) continue;
      path.classList.add('selected');
      path.parentNode.append(path);
    }
  }

  // Opens the groups around the selection, and moves it to the middle.
  reveal() {
    const [leaf] = this.selectedLeaves();
    if (!leaf) return;
    if (this.tree.visible(leaf) !== leaf) {
      for (let outer = leaf.parent; outer; outer = outer.parent) outer.isOpen = true;
      this.draw();
    }
    const {x, y} = placeOf(leaf);
    const scale = Math.max(0.9, this.camera.scale);
    const {clientWidth, clientHeight} = this.canvas;
    this.camera = {x: clientWidth / 2 - x * scale, y: clientHeight / 2 - (y + boxHeight / 2) * scale, scale};
    this.pan(0, 0);
  }
}
