// A longer table starts with its first few rows, and a button shows the rest.
const MAX_ROWS_AT_FIRST = 5;

// A click on a heading sorts its table, and another reverses it.
function sortBy(heading) {
  const body = heading.closest("table").tBodies[0];
  const isNumber = heading.classList.contains("number");
  const before = heading.getAttribute("aria-sort");
  const descends = before ? before === "ascending" : isNumber;
  for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", descends ? "descending" : "ascending");
  const collator = new Intl.Collator("en", { numeric: true });
  const compare = (...rows) => {
    const [a, b] = rows.map((row) => row.cells[heading.cellIndex]);
    if (isNumber) return (a.dataset.value ?? 0) - (b.dataset.value ?? 0);
    return collator.compare(a.textContent, b.textContent);
  };
  for (const row of [...body.rows].sort((a, b) => (descends ? compare(b, a) : compare(a, b)))) {
    body.append(row);
  }
}

function shorten(table) {
  if (table.tBodies[0].rows.length <= MAX_ROWS_AT_FIRST) return;
  const button = document.createElement("button");
  const toggle = () => {
    const isShort = table.classList.toggle("short");
    button.textContent = isShort ? "Show more" : "Show fewer";
    button.setAttribute("aria-expanded", !isShort);
  };
  toggle();
  button.addEventListener("click", () => {
    toggle();
    if (table.classList.contains("short")) button.scrollIntoView({ block: "nearest" });
  });
  table.parentElement.nextElementSibling.prepend(button);
}

// The pointer and the keys choose the same one bar, and the line below the chart gives its values.
function explore(chart) {
  const plot = chart.querySelector(".plot");
  const bars = [...plot.children];
  const fields = [...chart.querySelectorAll(".readout strong, .readout data")];
  const sums = fields.map((field) => field.textContent);
  let chosen = -1;
  const choose = (index) => {
    bars[chosen]?.classList.remove("chosen");
    chosen = index;
    const bar = bars[chosen];
    const values = bar ? [bar.dataset.summary, ...bar.dataset.amounts.split(" ")] : sums;
    fields.forEach((field, nth) => (field.textContent = values[nth]));
    if (!bar) return;
    bar.classList.add("chosen");
    const parts = [...chart.querySelector(".readout").children].map((part) => part.textContent);
    plot.setAttribute("aria-valuenow", chosen + 1);
    plot.setAttribute("aria-valuetext", parts.join(", "));
  };
  const chooseNearest = (index) => choose(Math.max(0, Math.min(bars.length - 1, index)));
  const follow = (event) => {
    const { left, width } = plot.getBoundingClientRect();
    chooseNearest(Math.floor(((event.clientX - left) / width) * bars.length));
  };
  plot.addEventListener("pointerdown", follow);
  plot.addEventListener("pointermove", follow);
  // A finger that lifts has left too, but its bar should stay.
  plot.addEventListener("pointerleave", (event) => event.pointerType === "mouse" && choose(-1));
  plot.addEventListener("focus", () => chooseNearest(chosen));
  plot.addEventListener("blur", () => choose(-1));
  plot.addEventListener("keydown", (event) => {
    const moves = { ArrowLeft: chosen - 1, ArrowRight: chosen + 1, Home: 0, End: bars.length - 1 };
    if (!(event.key in moves) || event.altKey || event.metaKey) return;
    event.preventDefault();
    chooseNearest(moves[event.key]);
  });
}

// A link to a folded part opens it.
function unfold(hash) {
  document.getElementById(hash.slice(1))?.closest("details")?.setAttribute("open", "");
}

for (const heading of document.querySelectorAll("th")) {
  heading.addEventListener("click", () => sortBy(heading));
}
for (const link of document.links) link.addEventListener("click", () => unfold(link.hash));
document.querySelectorAll("table").forEach(shorten);
document.querySelectorAll(".chart").forEach(explore);
unfold(location.hash);
