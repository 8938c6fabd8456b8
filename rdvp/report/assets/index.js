// Sorts and filters the batch's table. The address holds both, so Back restores them.

const table = document.getElementById("proteins");
const filterInput = document.getElementById("filter");
const headers = [...table.tHead.rows[0].cells];
const rows = [...table.tBodies[0].rows];
const collator = new Intl.Collator("en", { numeric: true });

/** Sorts the rows by the column of `header`. Empty cells come last in either `order`. */
function sortRows(header, order) {
  const sign = order === "descending" ? -1 : 1;
  const compare = header.classList.contains("number") ? (a, b) => a - b : collator.compare;
  const entries = rows.map((row) => {
    const cell = row.cells[header.cellIndex];
    return { row, key: cell.dataset.value ?? cell.textContent };
  });
  entries.sort((a, b) => !a.key - !b.key || sign * compare(a.key, b.key));
  for (const { row } of entries) table.tBodies[0].append(row);
  for (const other of headers) other.ariaSort = other === header ? order : null;
}

/** Hides the rows in which no cell contains the filter's text. */
function filterRows() {
  const query = filterInput.value.trim().toLowerCase();
  for (const row of rows) {
    row.hidden = ![...row.cells].some((cell) => cell.textContent.toLowerCase().includes(query));
  }
  const visibleCount = rows.filter((row) => !row.hidden).length;
  document.getElementById("row-count").textContent = `${visibleCount} of ${rows.length} shown.`;
}

/** Stores the sort column, its order and the filter in the address. */
function writeAddress() {
  const header = headers.find((candidate) => candidate.ariaSort);
  const parameters = new URLSearchParams(header && { sort: header.textContent, order: header.ariaSort });
  if (filterInput.value) parameters.set("filter", filterInput.value);
  history.replaceState(null, "", `#${parameters}`);
}

/** Applies what `writeAddress` stored. */
function readAddress() {
  const parameters = new URLSearchParams(location.hash.slice(1));
  const header = headers.find((candidate) => candidate.textContent === parameters.get("sort"));
  if (header) sortRows(header, parameters.get("order") ?? header.dataset.firstOrder);
  filterInput.value = parameters.get("filter") ?? "";
  filterRows();
}

for (const header of headers) {
  header.addEventListener("click", () => {
    const reversedOrder = { ascending: "descending", descending: "ascending" }[header.ariaSort];
    sortRows(header, reversedOrder ?? header.dataset.firstOrder);
    writeAddress();
  });
}
filterInput.addEventListener("input", () => {
  filterRows();
  writeAddress();
});
addEventListener("hashchange", readAddress);
readAddress();
