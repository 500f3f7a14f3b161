// Builds elements. Text only ever becomes text nodes, so no name in a model can turn into markup.

function fill(element, properties, children) {
  for (const [name, value] of Object.entries(properties)) {
    if (name.startsWith('on')) {
      element.addEventListener(name.slice(2), value);
    } else if (value !== undefined) {
      element.setAttribute(name, value);
    }
  }
  for (const child of children.flat(Infinity)) {
    if (child) element.append(child);
  }
  return element;
}

// Children may be nested in lists, and those that are false or empty are left out.
function html(tag, properties = {}, ...children) {
  return fill(document.createElement(tag), properties, children);
}

function svg(tag, properties = {}, ...children) {
  return fill(document.createElementNS('http://www.w3.org/2000/svg', tag), properties, children);
}

function replaceContent(element, ...children) {
  element.replaceChildren();
  return fill(element, {}, children);
}

function button(label, onclick, properties = {}) { return html('button', {onclick, ...properties}, label); }

function link(label, onclick, properties = {}) {
  const follow = event => {
    event.preventDefault();
    onclick?.();
  };
  return html('a', {href: '#', class: 'link', onclick: follow, ...properties}, label);
}

function muted(...children) { return html('span', {class: 'muted'}, children); }

function bar(share) {
  const filled = html('span');
  filled.style.width = `${100 * share}%`;
  return html('span', {class: 'bar'}, filled);
}

// Rows of a label and a value. Those without a value are left out.
function facts(rows) {
  const entry = ([label, value]) => value && [html('dt', {}, label), html('dd', {}, value)];
  return html('dl', {}, rows.map(entry));
}

function legend(entries) {
  const entry = ([kind, label]) => html('span', {}, html('i', {class: `swatch ${kind}`}), label);
  return html('div', {class: 'legend'}, entries.map(entry));
}

function arrowheads(prefix, kinds) {
  const shape = {viewBox: '0 0 8 8', refX: 7, refY: 4, markerWidth: 8, markerHeight: 8, orient: 'auto'};
  const marker = kind =>
      svg('marker', {id: `${prefix}-${kind}`, markerUnits: 'userSpaceOnUse', ...shape},
          svg('path', {class: `arrowhead ${kind}`, d: 'M0 0.5L8 4L0 7.5z'}));
  return svg('defs', {}, kinds.map(marker));
}

// Shows the items a portion at a time, with a button for more in the element that `wrap` makes.
function portions(container, items, show, size, wrap = more => html('li', {}, more)) {
  const add = from => {
    fill(container, {}, items.slice(from, from + size).map(show));
    const left = items.length - from - size;
    if (left <= 0) return;
    const more = wrap(link(`Show more (${left} left)`, () => {
      more.remove();
      add(from + size);
    }));
    container.append(more);
  };
  add(0);
  return container;
}

function list(items, show, size = 12) {
  return portions(html('ul', {class: 'plain'}), items, item => html('li', {}, show(item)), size);
}
