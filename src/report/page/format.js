// Numbers and names as people read them.

function byteSize(bytes) {
  const units = ['B', 'KiB', 'MiB', 'GiB', 'TiB'];
  const power = Math.min(units.length - 1, Math.floor(Math.log2(Math.max(bytes, 1)) / 10));
  return `${Number((bytes / 1024 ** power).toFixed(2))} ${units[power]}`;
}

function counted(count, noun) { return `${count.toLocaleString('en')} ${noun}${count === 1 ? '' : 's'}`; }

function duration(milliseconds) {
  return milliseconds >= 1 ? `${milliseconds.toFixed(2)} ms` : `${(1000 * milliseconds).toFixed(1)} µs`;
}

function percentage(share) { return `${(100 * share).toFixed(1)}%`; }

function rate(value) { return value > 0 ? value.toFixed(1) : ''; }

// So that a line break in a name can be seen, and no name turns the direction of the text around.
function printable(text) {
  const hex = (character, digits) => character.charCodeAt(0).toString(16).padStart(digits, '0');
  return text.replace(/[\0-\x1f\x7f]/g, character => `\\x${hex(character, 2)}`)
      .replace(/[\u2028-\u202e\u2066-\u2069]/g, character => `\\u${hex(character, 4)}`);
}

// The end of a name tells more than its start.
function shortened(text, most) {
  return text.length > most ? `…${text.slice(text.length - most + 1)}` : text;
}

function typeText({type, shape}) {
  return shape ? `${type}[${shape.map(size => size ?? '?').join(', ')}]` : type;
}

// "3 Conv, 2 Add", the most frequent first.
function opCounts(nodes) {
  const counts = [...groupedBy(nodes, node => [node.op])].sort((a, b) => b[1].length - a[1].length);
  return counts.map(([op, all]) => `${all.length} ${op}`).join(', ');
}
