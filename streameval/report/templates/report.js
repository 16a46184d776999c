// Every table is in the page already; this only chooses one and sorts it.
for (const article of document.querySelectorAll("article")) {
  const all = (selector, root = article) => [...root.querySelectorAll(selector)];
  const first = article.querySelector("table:not([hidden])");
  const chosen = { metric: first.dataset.for, tolerance: first.dataset.at, column: 0, reversed: false };

  const sort = (table) => {
    const headings = all("thead th", table);
    const order = headings[chosen.column].dataset.order * (chosen.reversed ? -1 : 1);
    const compare = (a, b) => {
      if (a.dataset.value === undefined) return order * a.textContent.localeCompare(b.textContent);
      const [x, y] = [a, b].map((cell) => parseFloat(cell.dataset.value));
      return isNaN(x) - isNaN(y) || order * (x - y); // missing scores go last
    };
    const rows = all("tbody tr", table);
    table.tBodies[0].append(...rows.sort((a, b) => compare(a.cells[chosen.column], b.cells[chosen.column])));
    headings.forEach((heading) => heading.removeAttribute("aria-sort"));
    headings[chosen.column].setAttribute("aria-sort", order > 0 ? "ascending" : "descending");
  }

  const show = () => {
    for (const part of all("[data-for]")) {
      const { for: metric, at } = part.dataset;
      part.hidden = metric !== chosen.metric || (Boolean(at) && at !== chosen.tolerance);
    }
    for (const button of all(".switch button")) {
      const [[name, value]] = Object.entries(button.dataset);
      button.setAttribute("aria-pressed", chosen[name] === value);
    }
    all("table:not([hidden])").forEach(sort);
  }

  article.addEventListener("click", ({ target }) => {
    const heading = target.closest("thead th");
    if (heading) {
      chosen.reversed = chosen.column === heading.cellIndex && !chosen.reversed;
      chosen.column = heading.cellIndex;
    }
    Object.assign(chosen, target.closest(".switch button")?.dataset);
    show();
  });
}
