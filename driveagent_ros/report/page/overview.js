// Sorts and filters the table of routes, which is whole without any script.
function enlivenOverview() {
  const table = $("#routes");
  const rows = [...table.tBodies[0].rows];
  const headings = [...table.tHead.rows[0].cells];
  const words = new Map(rows.map((row) => [row, row.textContent.toLowerCase()]));

  function filter() {
    const wanted = $("#filter").value.trim().toLowerCase();
    for (const row of rows) {
      row.hidden = !words.get(row).includes(wanted) || ($("#only-lost").checked && row.dataset.outcome === "success");
    }
    const shown = rows.filter((row) => !row.hidden).length;
    $("#listed").textContent = shown < rows.length ? `${shown} of ${rows.length}` : "";
  }

  function sort(heading) {
    const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    for (const each of headings) each.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const collator = new Intl.Collator(undefined, { numeric: true });
    const compare = (a, b) =>
      "value" in a.dataset ? a.dataset.value - b.dataset.value : collator.compare(a.textContent, b.textContent);
    const column = heading.cellIndex;
    table.tBodies[0].append(...[...rows].sort((a, b) => sign * compare(a.cells[column], b.cells[column])));
  }

  for (const heading of headings) heading.addEventListener("click", () => sort(heading));
  for (const control of [$("#filter"), $("#only-lost")]) control.addEventListener("input", filter);
  for (const button of document.querySelectorAll("[data-filter]")) {
    button.addEventListener("click", () => {
      $("#filter").value = button.dataset.filter;
      filter();
      table.scrollIntoView({ block: "nearest" });
    });
  }
  filter();
}
