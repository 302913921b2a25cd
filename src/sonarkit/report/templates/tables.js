// Sorting, filtering and showing more. Rows are only ever moved, so their text stays text.

const collator = new Intl.Collator("en", { numeric: true });

class Table {
  constructor(root) {
    this.root = root;
    this.body = root.querySelector("tbody");
    this.headings = [...root.querySelectorAll("thead th")];
    this.filter = root.querySelector("input");
    // `rows` keeps the page's order, `sorted` the user's, and `listed` passes the filter.
    this.rows = [...this.body.rows, ...root.querySelector("template").content.children];
    this.listed = this.sorted = this.rows;
    this.limit = this.batch = Number(root.dataset.batch);
    this.chosen = null;
    this.headings.forEach((heading, column) => {
      heading.querySelector("button")?.addEventListener("click", () => this.sort(column));
    });
    this.filter?.addEventListener("input", () => this.list());
    root.querySelector(".more button").addEventListener("click", () => {
      this.limit *= 2;
      this.fill();
    });
  }

  // Numbers start with the largest. Unknown ones come last either way.
  sort(column) {
    const heading = this.headings[column];
    const numeric = heading.classList.contains("number");
    const order = heading.getAttribute("aria-sort");
    const sign = (order ? order === "ascending" : numeric) ? -1 : 1;
    for (const other of this.headings) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const keyOf = (text) => (numeric ? parseFloat(text.replace(/[,≥]/g, "")) : text);
    const compare = numeric
      ? (a, b) => isNaN(a) - isNaN(b) || sign * (a - b) || 0
      : (a, b) => sign * collator.compare(a, b);
    this.sorted = this.rows
      .map((row) => ({ row, key: keyOf(row.cells[column].textContent) }))
      .sort((a, b) => compare(a.key, b.key))
      .map(({ row }) => row);
    this.list();
  }

  list() {
    const wanted = this.filter?.value.trim().toLowerCase();
    const matches = (row) => row.textContent.replaceAll("\u00a0", " ").toLowerCase().includes(wanted);
    this.listed = wanted ? this.sorted.filter(matches) : this.sorted;
    this.limit = this.batch;
    this.fill();
    this.root.querySelector(".scroller").scrollTop = 0;
    this.root.dispatchEvent(new Event("listed"));
  }

  fill() {
    const shown = this.listed.slice(0, this.limit);
    const more = this.root.querySelector(".more");
    const [some, all] = [shown, this.rows].map((rows) => rows.length.toLocaleString("en"));
    this.body.replaceChildren(...shown);
    more.hidden = shown.length === this.rows.length;
    more.querySelector("output").textContent = `Showing ${some} of ${all}.`;
    more.querySelector("button").hidden = shown.length === this.listed.length;
  }

  choose(index) {
    this.chosen?.classList.remove("chosen");
    this.chosen = this.rows[index];
    this.chosen.classList.add("chosen");
  }

  // The row so many after the chosen one, in the order that the user sees.
  neighbour(offset) {
    return this.listed[this.listed.indexOf(this.chosen) + offset];
  }
}

const tables = Object.fromEntries(
  [...document.querySelectorAll(".listing")].map((root) => [root.id.split("-")[0], new Table(root)]),
);
