// Paper cannot scroll or unfold, so for printing the page opens what is folded and fits what is wide.

// The width of a printed A4 page within its margins, and the overlap that keeps each node whole on some strip.
const PAPER = 700, OVERLAP = 180;
let unfolded = [];

// A drawing that is much wider than the paper is printed in strips, as it could not be read if it shrank.
function strips(svg) {
  const { x, y, width, height } = svg.viewBox.baseVal;
  const count = Math.ceil((width - OVERLAP) / (PAPER - OVERLAP));
  return Array.from({ length: count }, (_, number) => {
    const strip = svg.cloneNode(true);
    strip.setAttribute("viewBox", `${x + (number * (width - PAPER)) / (count - 1)} ${y} ${PAPER} ${height}`);
    strip.setAttribute("width", PAPER);
    return element("div", { class: "strip" }, note(`Part ${number + 1} of ${count}, from left to right`), strip);
  });
}

addEventListener("beforeprint", () => {
  unfolded.push(...document.querySelectorAll("details:not([open])"));
  for (const details of unfolded) details.open = true;
  for (const svg of root.querySelectorAll("figure .frame > svg:only-child")) if (svg.viewBox.baseVal.width > PAPER) svg.after(...strips(svg));
  const tables = [...document.querySelectorAll(":is(main, #trials) table")];
  document.body.classList.add("measuring");
  const widths = tables.map((each) => each.offsetWidth);
  document.body.classList.remove("measuring");
  tables.forEach((each, index) => each.style.setProperty("--fit", Math.min(1, (PAPER - 30) / widths[index])));
});

addEventListener("afterprint", () => {
  for (const details of unfolded) details.open = false;
  unfolded = [];
  for (const strip of root.querySelectorAll(".strip")) strip.remove();
});
