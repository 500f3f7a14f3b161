// Pans and zooms a picture, by mouse, touch pad, keys and buttons.

// The target has pan(dx, dy), zoom(factor, x, y) and fit(). Returns the buttons for the toolbar.
function watchGestures(element, target) {
  const zoomAtCentre = factor => target.zoom(factor, element.clientWidth / 2, element.clientHeight / 2);
  element.addEventListener('wheel', event => {
    event.preventDefault();
    const unit = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30;
    const {left, top} = element.getBoundingClientRect();
    // A pinch comes as a wheel with Ctrl.
    if (event.ctrlKey || event.metaKey) {
      const turn = Math.max(-25, Math.min(25, event.deltaY * unit));
      target.zoom(Math.exp(-turn / 100), event.clientX - left, event.clientY - top);
    } else {
      target.pan(-event.deltaX * unit, -event.deltaY * unit);
    }
  }, {passive: false});

  let last = null;
  element.addEventListener('pointerdown', event => last = event.button === 0 ? event : null);
  element.addEventListener('pointermove', event => {
    if (!last || event.buttons !== 1) return;
    const [dx, dy] = [event.clientX - last.clientX, event.clientY - last.clientY];
    if (!element.hasPointerCapture(event.pointerId) && Math.hypot(dx, dy) < 4) return;
    // With the pointer captured, the end of a drag is no click on a box.
    element.setPointerCapture(event.pointerId);
    target.pan(dx, dy);
    last = event;
  });

  const keys = new Map([
    ['+', () => zoomAtCentre(1.4)],
    ['=', () => zoomAtCentre(1.4)],
    ['-', () => zoomAtCentre(1 / 1.4)],
    ['0', () => target.fit()],
    ['ArrowLeft', () => target.pan(80, 0)],
    ['ArrowRight', () => target.pan(-80, 0)],
    ['ArrowUp', () => target.pan(0, 80)],
    ['ArrowDown', () => target.pan(0, -80)],
  ]);
  element.tabIndex = 0;
  element.addEventListener('keydown', event => {
    if (event.ctrlKey || event.metaKey || !keys.has(event.key)) return;
    event.preventDefault();
    keys.get(event.key)();
  });
  return [
    button('+', keys.get('+'), {title: 'Zoom in (+, or Ctrl and the wheel)'}),
    button('−', keys.get('-'), {title: 'Zoom out (−)'}),
    button('Fit', keys.get('0'), {title: 'Show all (0)'}),
  ];
}
