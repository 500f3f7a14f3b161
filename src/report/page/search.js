// Finds nodes by the names in the user's model, by the names of their values, and by op.

const mostResults = 40;

// A name is listed once: for the first side that has it, with the node that best stands for it.
function findNodes(sides, query) {
  const wanted = query.toLowerCase();
  const found = new Map();
  for (const node of sides.flatMap(side => side.nodes)) {
    const matches = [...node.sources, node.name, ...node.value_names].map(printable).filter(
        name => name.toLowerCase().includes(wanted));
    const isOwnName = name => name === printable(node.name) || node.sources.map(printable).includes(name);
    const names = matches.some(isOwnName) ? matches.filter(isOwnName) : matches;
    if (names.length === 0 && node.op.toLowerCase().includes(wanted)) names.push(nameOf(node));
    for (const name of names) {
      const rival = found.get(name);
      if (!rival || (rival.side === node.side && weightOf(node) > weightOf(rival))) found.set(name, node);
    }
  }
  const rank = ([name, node]) => {
    if (name === query) return 0;
    const isItsEnd = name.toLowerCase().endsWith(wanted);
    return (node.op === 'Constant' ? 5 : 1) + (isItsEnd ? 0 : 2) + sides.indexOf(node.side);
  };
  return [...found].sort((a, b) => rank(a) - rank(b));
}

class Search {
  constructor(app) {
    this.app = app;
    this.input = document.getElementById('search');
    this.list = document.getElementById('results');
    this.results = [];
    this.input.addEventListener('input', () => this.update());
    this.input.addEventListener('focus', () => this.update());
    this.input.addEventListener('blur', () => this.list.hidden = true);
    this.input.addEventListener('keydown', event => this.press(event));
    // A click on the list must not take the focus, which would close it first.
    this.list.addEventListener('mousedown', event => event.preventDefault());
  }

  focus() {
    this.input.focus();
    this.input.select();
  }

  update() {
    const {before, after} = this.app.report;
    const query = this.input.value.trim();
    const sides = this.app.tab === 'before' ? [before, after] : [after, before];
    const all = query === '' ? [] : findNodes(sides, query);
    this.results = all.slice(0, mostResults);
    const entry = ([name, node], index) => html(
        'li', {role: 'option', onclick: () => this.choose(index)}, html('span', {}, name),
        muted(node.op, node.side !== sides[0] && `, only ${node.side.name}`));
    const left = all.length - this.results.length;
    const note =
        all.length === 0 ? 'No node has such a name.' : left > 0 && `${left} more; type on to narrow them`;
    replaceContent(this.list, this.results.map(entry), note && html('li', {class: 'muted'}, note));
    this.list.hidden = query === '';
    this.moveTo(0);
  }

  moveTo(index) {
    this.current = Math.max(0, Math.min(this.results.length - 1, index));
    this.results.forEach(
        (_, each) => this.list.children[each].setAttribute('aria-selected', each === this.current));
    this.list.children[this.current]?.scrollIntoView({block: 'nearest'});
  }

  choose(index) {
    if (index >= this.results.length) return;
    this.input.blur();
    this.app.select(this.results[index][1]);
  }

  press(event) {
    const actions = new Map([
      ['ArrowDown', () => this.moveTo(this.current + 1)],
      ['ArrowUp', () => this.moveTo(this.current - 1)],
      ['Enter', () => this.choose(this.current)],
      ['Escape', () => this.input.blur()],
    ]);
    event.stopPropagation();
    if (!actions.has(event.key)) return;
    event.preventDefault();
    actions.get(event.key)();
  }
}
