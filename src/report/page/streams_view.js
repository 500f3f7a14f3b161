// A column of steps for each stream, with an arrow for each event.

const streamColumn = {
  width: 340,
  gap: 60,
  top: 52,
  rowHeight: 28
};

class StreamsView {
  constructor(app) {
    this.app = app;
    this.boxes = new Map();
    this.element = html('section', {class: 'sheet streams'});
  }

  start() {
    const {streams, events, steps, after} = this.app.report;
    const {width, gap, top, rowHeight} = streamColumn;
    const columns = new Map(streams.map((stream, index) => [stream.name, index * (width + gap)]));
    const place = step => ({x: columns.get(step.stream), y: top + step.place * rowHeight});
    const height = top + after.root.steps.length * rowHeight + 8;
    const column = stream =>
        svg('g', {transform: `translate(${columns.get(stream.name)} 0)`},
            svg('rect', {class: 'frame', width, height, rx: 8}),
            svg('text', {class: 'head', x: 10, y: 20}, shortened(printable(stream.name), 32)),
            svg('text', {class: 'detail', x: 10, y: 37},
                [counted(stream.steps, 'step'), ...stream.engines].join(' · ')));
    const box = step => {
      const {x, y} = place(step);
      const cost = step.calls > 0 ? duration(step.ms) : '';
      const room = 38 - step.op.length - cost.length - String(step.number).length;
      const drawn =
          svg('g', {class: `node ${kindOf(step.node)}`, transform: `translate(${x + 6} ${y})`},
              svg('g', {class: 'face', onclick: () => this.app.select(step.node, this)},
                  svg('title', {}, nameOf(step.node)),
                  svg('rect', {class: 'body', width: width - 12, height: rowHeight - 4, rx: 5}),
                  svg('text', {class: 'name', x: 8, y: 16}, `#${step.number} ${step.op}`,
                      room > 4 &&
                          svg('tspan', {class: 'detail', dx: 6}, shortened(printable(step.node.name), room))),
                  svg('text', {class: 'detail end', x: width - 18, y: 16}, cost)));
      this.boxes.set(step, drawn);
      return drawn;
    };
    const arrow = event => {
      const [from, to] = [place(steps[event.from]), place(steps[event.to])];
      const [start, end] = from.x < to.x ? [from.x + width - 6, to.x + 6] : [from.x + 6, to.x + width - 6];
      const [middle, y, nextY] = [(start + end) / 2, from.y + 12, to.y + 12];
      const d = `M${start} ${y}C${middle} ${y} ${middle} ${nextY} ${end} ${nextY}`;
      return svg('path', {class: 'edge event', d, 'marker-end': 'url(#streams-event)'});
    };
    const sentence =
        event => [this.stepLink(steps[event.to]), ' waits for ', this.stepLink(steps[event.from])];
    replaceContent(
        this.element,
        html(
            'p', {class: 'summary'},
            `${counted(streams.length, 'stream')} and ${counted(events.length, 'event')}. `,
            'The steps of a stream run in order. At an event, a step waits for a step of another stream.'),
        list(events, sentence, 6),
        svg('svg', {width: streams.length * (width + gap), height}, arrowheads('streams', ['event']),
            streams.map(column), after.root.steps.map(box), events.map(arrow)));
  }

  stepLink(step) {
    return link(`#${step.number} ${step.op} on ${printable(step.stream)}`, () => this.app.select(step.node));
  }

  // A subprogram runs on the stream of the step that owns it.
  selectedBoxes() {
    const outermost = node => node.graph.owner ? outermost(node.graph.owner) : node;
    return this.app.selectedSteps().map(step => this.boxes.get(outermost(step.node).step));
  }

  highlight() {
    const selected = this.selectedBoxes();
    for (const box of this.boxes.values()) box.classList.toggle('selected', selected.includes(box));
  }

  reveal() { this.selectedBoxes()[0]?.scrollIntoView({block: 'center', inline: 'center'}); }
}
