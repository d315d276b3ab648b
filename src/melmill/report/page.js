const inOrder = new Intl.Collator(undefined, { numeric: true }).compare;

function compare(a, b) {
  return "number" in a ? a.number - b.number : inOrder(a.key, b.key);
}

for (const button of document.querySelectorAll(".sortable th button")) {
  button.addEventListener("click", () => {
    const heading = button.parentElement;
    const body = heading.closest("table").tBodies[0];
    const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const key = (row) => row.cells[heading.cellIndex].dataset;
    body.append(...[...body.rows].sort((a, b) => sign * compare(key(a), key(b))));
  });
}

// One sound at a time. The event does not bubble, so it is caught on its way down.
document.addEventListener("play", ({ target }) => {
  for (const audio of document.querySelectorAll("audio")) if (audio !== target) audio.pause();
}, true);
