// A workflow's drawing. It never shrinks: it scrolls, can be dragged, and opens in the whole window.

const ZOOMS = [1, 1.25, 1.5, 2, 3];

function frame(markup) {
  const made = element("div", { class: "frame", tabindex: 0, role: "group", "aria-label": "The workflow's drawing. The arrow keys scroll it." });
  // Drawn and escaped by flowassay, in platforms/drawing.py.
  made.innerHTML = markup;
  made.onpointermove = (event) => event.buttons === 1 && event.pointerType === "mouse" && event.target !== made && made.scrollBy(-event.movementX, -event.movementY);
  // Once it has a size, it starts at what went wrong.
  const sized = new ResizeObserver(() => {
    if (!made.clientWidth) return;
    sized.disconnect();
    centre(made, [".stopped", ".error", ".ended", ".node"].map((part) => made.querySelector(part)).find(Boolean).getBoundingClientRect());
  });
  sized.observe(made);
  return made;
}

function centre(frame, spot) {
  const window = frame.getBoundingClientRect();
  frame.scrollBy(spot.x + spot.width / 2 - window.x - window.width / 2, spot.y + spot.height / 2 - window.y - window.height / 2);
}

function enlarge(markup, title) {
  const picture = frame(markup);
  const [svg, size] = [picture.firstElementChild, element("output", {})];
  let level = 1;
  const zoom = (by) => {
    const middle = [(picture.scrollLeft + picture.clientWidth / 2) / picture.scrollWidth, (picture.scrollTop + picture.clientHeight / 2) / picture.scrollHeight];
    level = Math.min(Math.max(level + by, 0), ZOOMS.length - 1);
    svg.style.cssText += `; width: ${svg.getAttribute("width") * ZOOMS[level]}px; height: auto`;
    size.value = `${100 * ZOOMS[level]}%`;
    picture.scrollTo(middle[0] * picture.scrollWidth - picture.clientWidth / 2, middle[1] * picture.scrollHeight - picture.clientHeight / 2);
  };
  const onkeydown = (event) => {
    const by = { "+": 1, "=": 1, "-": -1 }[event.key];
    if (by && !event.ctrlKey && !event.metaKey) zoom(by);
  };
  const dialog = element(
    "dialog", { "aria-label": title, onkeydown, onclose: () => dialog.remove() },
    element("p", { class: "row" }, element("b", {}, title), button("Smaller (−)", () => zoom(-1)), size, button("Larger (+)", () => zoom(1)), button("Close (Esc)", () => dialog.close())),
    picture,
  );
  root.lastElementChild.append(dialog);
  dialog.showModal();
  zoom(0);
  picture.focus();
}

// The drawing, with a choice among the ways that tests took through it without passing.
function drawn(trial, arm) {
  const figure = element("figure", {});
  const show = (number) => {
    const markup = trial.paths[number]?.drawing ?? trial.drawing;
    const picture = frame(markup);
    picture.ondblclick = () => enlarge(markup, trial.title);
    const key = trial.paths.length > 0 && "Blue is the way that the test took, numbered in order. A dotted node did not run. ";
    figure.replaceChildren(element("figcaption", { class: "row" }, button("Enlarge", picture.ondblclick), element("span", { class: "note" }, key, "✗ marks an error and ! a warning.")), picture);
  };
  const chosen = trial.paths[addressed()[`path.${arm}`] - 1] ?? trial.paths[0];
  const named = (path, reason) => path.tests.filter(([, why]) => why === reason).map(([name]) => `“${name}”`).join(", ");
  const way = (path, number) => element(
    "label", { class: "way" },
    element("input", { type: "radio", name: `path.${arm}`, checked: path === chosen, onchange: () => (amend({ [`path.${arm}`]: number + 1 }), show(number)) }),
    element("span", {}, [...new Set(path.tests.map(([, why]) => why))].map((why) => element("span", {}, !path.inconclusive && [element("b", {}, named(path, why)), " failed: "], why))),
  );
  show(trial.paths.indexOf(chosen));
  return [trial.paths.length > 0 && element("fieldset", {}, element("legend", {}, "Tests that did not pass, by the way that they took"), trial.paths.map(way)), figure];
}
