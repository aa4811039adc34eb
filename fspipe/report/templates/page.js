"use strict";

const MORE_ROWS = 200;
// A link to a file beside the page leads nowhere from a frame, such as MLflow's.
const FRAMED = window.top !== window;
const collator = new Intl.Collator(undefined, { numeric: true });

async function unpack(text) {
  const bytes = Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

// Blank cells come last in either direction.
function sorted(rows, { texts, keys }, sign) {
  const compare = keys ? (a, b) => keys[a] - keys[b] : (a, b) => collator.compare(texts[a], texts[b]);
  const filled = rows.filter((row) => texts[row]).sort((a, b) => sign * compare(a, b));
  return filled.concat(rows.filter((row) => !texts[row]));
}

function fill(body, rows, { columns, marked, links }) {
  body.replaceChildren();
  for (const row of rows) {
    const line = body.insertRow();
    line.classList.toggle("marked", marked[row]);
    for (const { title, texts, style } of columns) {
      Object.assign(line.insertCell(), { className: style, textContent: texts[row] }).dataset.title = title;
    }
    if (links?.[row] && !FRAMED) {
      const link = Object.assign(document.createElement("a"), { href: links[row], textContent: columns[0].texts[row] });
      line.cells[0].replaceChildren(link);
    }
  }
}

// The exact name comes first, then names that start with the query or contain it, then matches in other columns.
function closeness(name, query) {
  const lower = name.toLowerCase();
  const typed = query.toLowerCase();
  return [name === query, lower === typed, lower.startsWith(typed), lower.includes(typed), true].indexOf(true);
}

async function activate(grid) {
  const data = await unpack(grid.dataset.rows);
  const [body, search, status, more] = ["tbody", "input", "[role=status]", ".status button"].map((part) =>
    grid.querySelector(part),
  );
  const headers = [...grid.querySelectorAll("th")];
  const all = data.marked.map((_, row) => row);
  const worded = data.columns.filter((column) => !column.keys);
  const words = all.map((row) => worded.map((column) => column.texts[row]).join("\n").toLowerCase());
  let order = all;
  let limit = body.rows.length;

  function show() {
    const query = (search?.value ?? "").trim();
    const terms = query.toLowerCase().split(/\s+/).filter(Boolean);
    const found = order.filter((row) => terms.every((term) => words[row].includes(term)));
    if (query) {
      const ranks = data.columns[0].texts.map((name) => closeness(name, query));
      found.sort((a, b) => ranks[a] - ranks[b]);
    }
    fill(body, found.slice(0, limit), data);
    const counts = [body.rows.length, found.length].map((count) => count.toLocaleString("en"));
    const noun = (terms.length ? "matching " : "") + grid.dataset.noun;
    more.hidden = found.length <= limit;
    status.textContent = !found.length ? `No ${noun}.` : more.hidden ? "" : `Showing ${counts.join(" of ")} ${noun}.`;
  }

  function showAtLeast(count) {
    limit = Math.max(limit, count);
    show();
  }

  headers.forEach((header, at) =>
    header.addEventListener("click", () => {
      const rising = header.getAttribute("aria-sort") !== "ascending";
      headers.forEach((other) => other.removeAttribute("aria-sort"));
      header.setAttribute("aria-sort", rising ? "ascending" : "descending");
      order = sorted(all, data.columns[at], rising ? 1 : -1);
      show();
    }),
  );
  search?.addEventListener("input", show);
  search?.removeAttribute("hidden");
  more.addEventListener("click", () => showAtLeast(limit + MORE_ROWS));
  addEventListener("beforeprint", () => all.length <= MORE_ROWS && showAtLeast(all.length));
  show();
  grid.classList.add("live");
}

document.querySelectorAll(".grid").forEach(activate);
if (FRAMED) document.querySelectorAll("a").forEach((link) => link.removeAttribute("href"));
addEventListener("beforeprint", () => document.querySelectorAll("details").forEach((part) => (part.open = true)));
