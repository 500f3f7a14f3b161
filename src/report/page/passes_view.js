// Each pass, with what it changed and what it left alone.

class PassesView {
  constructor(app) {
    this.app = app;
    this.entries = new Map();
    this.element = html('section', {class: 'sheet passes'});
  }

  start() {
    const {passes, changes, declined_fusions} = this.app.report;
    const changesByPass = groupedBy(changes, note => [note.pass]);
    const declinesByPass = groupedBy(declined_fusions, note => [note.pass]);
    const most = largest(passes, pass => pass.changes);
    const hasNews = pass => pass.changes > 0 || pass.remarks.length > 0 || declinesByPass.has(pass.name);
    const entry = pass => {
      const declines = declinesByPass.get(pass.name) ?? [];
      const extras = [
        declines.length > 0 && `${declines.length} left alone`,
        pass.remarks.length > 0 && counted(pass.remarks.length, 'remark'),
      ];
      const details = html(
          'details', {},
          html(
              'summary', {}, html('b', {}, pass.name),
              html('span', {class: 'number'}, counted(pass.changes, 'change')), bar(pass.changes / most),
              muted(extras.filter(text => text).join(', '))));
      const fillIn = () => fill(details, {}, [
        pass.remarks.map(remark => html('p', {class: 'remark'}, printable(remark))),
        this.drawNotes('Changes', changesByPass.get(pass.name) ?? []),
        this.drawNotes('Left alone', declines),
      ]);
      details.addEventListener('toggle', fillIn, {once: true});
      details.open = pass.remarks.length > 0;
      this.entries.set(pass.name, details);
      return details;
    };
    const idle = passes.filter(pass => !hasNews(pass)).map(pass => pass.name);
    replaceContent(
        this.element,
        html('p', {class: 'summary'}, 'In the order of their first run. Open one to see what it did.'),
        passes.filter(hasNews).map(entry),
        idle.length > 0 && html('p', {class: 'summary'}, `These changed nothing: ${idle.join(', ')}.`));
  }

  // Notes with the same words are shown together.
  drawNotes(heading, notes) {
    const names = note =>
        note.sources.slice(0, 4).map((source, index) => [index > 0 && ', ', this.app.sourceLink(source)]);
    const kind = ([text, same]) =>
        [html('div', {}, printable(text), same.length > 1 && muted(` × ${same.length}`)),
         list(
             same.filter(note => note.sources.length > 0),
             note => [names(note), note.sources.length > 4 && ', …'], 5),
    ];
    return notes.length > 0 &&
        [html('h3', {}, heading), list([...groupedBy(notes, note => [note.text])], kind, 30)];
  }

  open(name) {
    const entry = this.entries.get(name);
    if (!entry) return;
    entry.open = true;
    entry.scrollIntoView();
  }
}
