// The tabs and the selection, which all views share.
//
// A view has an element and start(), which is called once that is on the page. One that shows nodes also has
// highlight(), which marks the selection, and reveal(), which brings it into sight.

class App {
  constructor() {
    this.report = new Report();
    this.selection = null;
    this.views = new Map();
    this.tabs = new Map([
      ['before', {title: 'Graph before', make: () => new GraphView(this, this.report.before)}],
      ['after', {title: 'Graph after', make: () => new GraphView(this, this.report.after)}],
      ['passes', {title: 'Passes', make: () => new PassesView(this)}],
      ['steps', {title: 'Steps', make: () => new StepsView(this)}],
      ['memory', {title: 'Memory', make: () => new MemoryView(this)}],
      ['streams', {title: 'Streams', make: () => new StreamsView(this)}],
    ]);
    for (const [name, tab] of this.tabs) {
      tab.button = button(tab.title, () => this.show(name), {id: `tab-${name}`});
      document.getElementById('tabs').append(tab.button);
    }
    const title = printable(this.report.title);
    document.title = `${title} · Graphmill`;
    document.getElementById('title').append(title);
    document.getElementById('theme').addEventListener(
        'click', () => document.documentElement.classList.toggle('other-theme'));
    const search = new Search(this);
    document.addEventListener('keydown', event => {
      if (event.key === 'Escape') this.select(null);
      if (event.key !== '/') return;
      event.preventDefault();
      search.focus();
    });
    this.show('after');
    this.select(null);
  }

  show(name) {
    this.tab = name;
    for (const [each, tab] of this.tabs) tab.button.setAttribute('aria-current', each === name);
    for (const [each, view] of this.views) view.element.hidden = each !== name;
    if (!this.views.has(name)) {
      const view = this.tabs.get(name).make();
      this.views.set(name, view);
      view.element.id = name;
      document.getElementById('views').append(view.element);
      view.start();
    }
    const view = this.views.get(name);
    view.highlight?.();
    view.reveal?.();
    return view;
  }

  // The view that was clicked stays still. Otherwise the node is brought into sight, on a tab that has it.
  select(node, clickedView = null) {
    this.selection = node;
    const panel = document.getElementById('panel');
    replaceContent(panel, node ? nodePanel(this, node) : modelPanel(this));
    panel.scrollTop = 0;
    if (!node || clickedView) {
      this.views.get(this.tab).highlight?.();
    } else {
      this.show(node.step && ['steps', 'memory', 'streams'].includes(this.tab) ? this.tab : node.side.name);
    }
  }

  selectedSteps() {
    const nodes = this.selection ? this.report.after.counterparts(this.selection) : [];
    return nodes.filter(node => node.step).map(node => node.step);
  }

  nodeLink(node) {
    return link(
        [html('b', {}, node.op), ' ', shortened(printable(node.name), Math.max(20, 36 - node.op.length))],
        () => this.select(node), {title: printable(node.name)});
  }

  sourceLink(source) {
    const node = this.report.nodeNamed(source);
    return node ? link(printable(source), () => this.select(node)) : printable(source);
  }

  noteLine(note) {
    return [link(note.pass, () => this.show('passes').open(note.pass)), ' ', printable(note.text)];
  }
}

// The scripts are joined into one, so this waits until all of them have been run.
queueMicrotask(() => new App());
