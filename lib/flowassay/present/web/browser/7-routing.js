// Shows what the address names, and keeps the reader's place in each step of the history.

const PLACES = `flowassay places ${location.pathname}`;
const places = attempt(() => JSON.parse(sessionStorage[PLACES])) ?? {};
// The step that is on the screen. It is null while another is being drawn.
let here = null;

// A browser may refuse storage, and the place is then only lost on a reload.
function attempt(work) {
  try {
    return work();
  } catch {
    return undefined;
  }
}

function isBrowsing() {
  return document.body.classList.contains("browsing");
}

function onScreen(selector) {
  return [...document.querySelectorAll(`${isBrowsing() ? "#trials" : ":is(body > nav, main)"} :is(${selector})`)];
}

const focusable = () => onScreen("a, button, select, input, summary, [tabindex]");
const scrollers = () => onScreen(".table");

// By the time that a new address is announced, the browser may have scrolled to it and moved the focus.
function track() {
  if (here && here.id === history.state?.id) Object.assign(here, { top: scrollY, focused: document.activeElement });
}

function leave() {
  if (!here) return;
  const place = { top: here.top, focus: focusable().indexOf(here.focused), open: onScreen("details").map((each) => Number(each.open)), across: scrollers().map((each) => each.scrollLeft) };
  places[here.id] = place;
  if (!isBrowsing()) places.report = place;
}

function focusOn(target) {
  for (let fold = target?.closest("details > :not(summary)"); fold; fold = fold.parentElement.closest("details > :not(summary)")) fold.parentElement.open = true;
  target?.focus({ preventScroll: true });
}

function restore(place) {
  const folds = onScreen("details");
  if (folds.length === place.open.length) folds.forEach((each, index) => (each.open = place.open[index]));
  scrollers().forEach((each, index) => (each.scrollLeft = place.across[index] ?? 0));
  focusable()[place.focus]?.focus({ preventScroll: true });
  scrollTo(0, place.top);
}

async function content(state) {
  const view = new View(await part("index"), state, state.among && (await heldTrials(state.among)));
  const unknown = view.unknown();
  if (unknown.length) return [unknown.map(warning), element("p", {}, element("a", { href: address({}) }, "Show all the trials"))];
  return [warning(view.unknownMetric()), state.case ? await sideBySide(view, view.run.cases.find((item) => item.id === state.case)) : listing(view)];
}

// A new view keeps the focus on the control that asked for it, or else starts at its row or its heading.
function arrive(control) {
  const row = onScreen("tr[data-case]").find((each) => each.dataset.case === addressed().row);
  const same = control && root.querySelector(`[name="${CSS.escape(control)}"]:enabled`);
  focusOn(same || row?.querySelector("a") || root.querySelector("h2") || root.querySelector("[data-shows] a"));
  if (row) row.scrollIntoView();
  else scrollTo(0, 0);
}

async function route() {
  leave();
  here = null;
  if (!history.state?.id) history.replaceState({ id: Math.random().toString(36).slice(2) }, "");
  const [{ id }, { hash }, wasBrowsing] = [history.state, location, isBrowsing()];
  if (/^#trials(\?|$)/.test(hash)) {
    const shown = await content(addressed()).catch((error) => warning(error.message));
    if (id !== history.state?.id) return;
    // Pressing Tab in the search box changes the filters, and has moved the focus by now.
    const control = document.activeElement?.name;
    document.body.classList.add("browsing");
    root.lastElementChild.replaceWith(element("div", { "data-shows": hash }, shown));
    if (places[id]) restore(places[id]);
    else arrive(control);
  } else {
    root.querySelector("dialog")?.close();
    document.body.classList.remove("browsing");
    const anchor = document.getElementById(hash.slice(1));
    const place = places[id] ?? (hash === "#report" || !anchor ? places.report : null);
    if (place && (places[id] || wasBrowsing)) restore(place);
    else if (anchor) anchor.scrollIntoView();
    else if (wasBrowsing) scrollTo(0, 0);
  }
  here = { id };
  track();
}

// The address names the list's first row in sight, so that whoever is sent it starts there too.
function noteRow() {
  const rows = here && here.id === history.state?.id && isBrowsing() ? onScreen("tr[data-case]") : [];
  const row = rows.find((each) => each.getBoundingClientRect().bottom > 1);
  const isAtTop = row === rows[0] && !/[?&](page|row)=/.test(location.hash);
  if (row && !isAtTop) amend({ row: row.dataset.case, page: "" });
}

history.scrollRestoration = "manual";
for (const name of ["scroll", "focusin", "click", "change"]) addEventListener(name, track, { capture: true, passive: true });
addEventListener("scrollend", noteRow);
addEventListener("popstate", route);
addEventListener("pagehide", () => {
  track();
  leave();
  attempt(() => (sessionStorage[PLACES] = JSON.stringify(places)));
});
route();
