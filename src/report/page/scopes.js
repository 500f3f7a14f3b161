// Groups a side's nodes into a tree, by the `/` in their names and by subgraph.

// A larger group is cut into runs, which bounds the work of each layout and gives flat names some structure.
const mostChildren = 120;
const shortestRun = 24;

// A constant is shown in its readers' details, unless it has a part in the order of the graph. A loop's
// condition has a parameter for each variable, and reads few.
function isDrawn(node) {
  if (node.op === 'Input' && node.graph.owner) return node.readers.length + node.followers.length > 0;
  return node.op !== 'Constant' || node.readers.length === 0 ||
      node.control_inputs.length + node.followers.length > 0;
}

function partsOf(name) { return name.split('/').filter(part => part !== ''); }

function scopeOf(node) {
  if (node.op === 'Input' || node.op === 'Output') return [];
  const neighbours = [...node.readers, ...node.inputs.map(input => input.node)];
  const named = [node, ...neighbours].find(near => near.sources.length > 0) ?? node;
  return partsOf(named.name).slice(0, -1);
}

function newGroup(label, isSubgraph = false) { return {label, isSubgraph, children: [], scopes: new Map()}; }

class ScopeTree {
  constructor(side) {
    this.leaves = new Map();
    this.groups = [];
    this.itemCount = 0;
    this.root = this.gather(side.root, newGroup(''), []);
    this.finish(this.root, null);
    this.edges = this.edgesOf(side);
  }

  gather(graph, top, ownersScope) {
    for (const node of graph.nodes.filter(isDrawn)) {
      const scope = scopeOf(node);
      let shared = 0;
      while (shared < scope.length && scope[shared] === ownersScope[shared]) ++shared;
      let group = top;
      // The bound keeps a name of thousands of parts from exhausting the stack.
      for (const part of scope.slice(shared, shared + 32)) {
        if (!group.scopes.has(part)) {
          group.scopes.set(part, newGroup(part));
          group.children.push(group.scopes.get(part));
        }
        group = group.scopes.get(part);
      }
      const isPort = node.op === 'Input' || node.op === 'Output';
      const leaf = {node, label: isPort ? node.name : partsOf(node.name).at(-1) ?? ''};
      this.leaves.set(node, leaf);
      group.children.push(leaf);
      for (const inner of node.subgraphs) {
        inner.group = this.gather(inner, newGroup(`${node.op}: ${inner.part}`, true), partsOf(node.name));
        group.children.push(inner.group);
      }
    }
    return top;
  }

  // A scope with one thing in it is only a longer name for that thing.
  unwrapped(item) {
    while (item.children?.length === 1 && !item.isSubgraph) {
      item = Object.assign(item.children[0], {label: `${item.label}/${item.children[0].label}`});
    }
    return item;
  }

  cutIntoRuns(children) {
    const length = Math.max(shortestRun, Math.ceil(Math.sqrt(children.length)));
    const isPort = item => item.node?.op === 'Input' || item.node?.op === 'Output';
    const ports = children.filter(isPort);
    const kept = ports.length <= shortestRun ? ports : [];
    const rest = children.filter(item => !kept.includes(item));
    const end = item => shortened(item.label || item.node.op, 20);
    const runs = [];
    for (let from = 0; from < rest.length; from += length) {
      const run = rest.slice(from, from + length);
      runs.push(
          run.length === 1 ? run[0] :
                             {label: `${end(run[0])} … ${end(run.at(-1))}`, children: run, isRun: true});
    }
    return [...kept, ...runs];
  }

  finish(item, parent) {
    Object.assign(item, {parent, id: this.itemCount++, depth: parent ? parent.depth + 1 : 0});
    if (item.children) {
      this.groups.push(item);
      item.isOpen = !parent;
      if (!item.isRun) item.children = item.children.map(child => this.unwrapped(child));
      if (item.children.length > mostChildren) item.children = this.cutIntoRuns(item.children);
      for (const child of item.children) this.finish(child, item);
    }
    item.nodes = item.children ? item.children.flatMap(child => child.nodes) : [item.node];
    item.position = item.nodes.reduce((sum, node) => sum + node.position, 0) / item.nodes.length;
    item.share = item.nodes.reduce((sum, node) => sum + (node.step?.share ?? 0), 0);
  }

  edgesOf(side) {
    const edges = [];
    const join = (from, to, kind) => {
      if (this.leaves.has(from)) edges.push({from: this.leaves.get(from), to: this.leaves.get(to), kind});
    };
    for (const node of side.nodes) {
      for (const input of node.inputs) join(input.node, node, 'data');
      for (const before of node.control_inputs) join(before, node, 'control');
      if (node.back_edge) join(node, node.back_edge, 'back');
      for (const inner of node.subgraphs) {
        edges.push({from: this.leaves.get(node), to: inner.group, kind: 'call'});
        if (inner.part === 'body') edges.push({from: inner.group, to: this.leaves.get(node), kind: 'back'});
      }
    }
    return edges;
  }

  // Opens whole levels while the picture stays small. A level that would hold all there is opens anyway.
  openUpTo(mostBoxes) {
    let boxes = this.root.children.length;
    for (let level = this.root.children; level.length > 0;) {
      const groups = level.filter(item => item.children);
      level = groups.flatMap(group => group.children);
      boxes += level.length - groups.length;
      if (boxes > mostBoxes && groups.length > 1) return;
      for (const group of groups) group.isOpen = true;
    }
  }

  // The outermost closed group around the item, or the item itself.
  visible(item) {
    let shown = item;
    for (let outer = item.parent; outer; outer = outer.parent) {
      if (!outer.isOpen) shown = outer;
    }
    return shown;
  }

  // For a node that is not drawn, that of its first reader or its owner.
  leafOf(node) { return this.leaves.get(node) ?? this.leaves.get(node.readers[0] ?? node.graph.owner); }
}
