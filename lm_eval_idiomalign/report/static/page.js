"use strict";
// Text from runs reaches the page through textContent alone.
const PAGE = 20;
const SHORT = 160;
const BRIEF = 24; // A text this short is never broken inside a word.
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const searchable = (text) => text.normalize("NFKC").toLowerCase();

function add(parent, tag, text) {
  const element = parent.appendChild(document.createElement(tag));
  if (text !== undefined) element.textContent = text;
  return element;
}

// The address holds the view, so that it can be reloaded, shared and gone back to.
const watchers = [];
const showAddress = () => watchers.forEach((check) => check());

function watch(key, show) {
  let last = null;
  watchers.push(() => {
    const value = new URL(location).searchParams.get(key);
    if (value !== last) show((last = value));
  });
}

function remember(key, value, control) {
  const address = new URL(location);
  if (value) address.searchParams.set(key, value);
  else address.searchParams.delete(key);
  address.hash = control.closest("figure[id], section")?.id ?? address.hash;
  history[control.type === "search" ? "replaceState" : "pushState"](null, "", address);
  showAddress();
}

function keepInAddress(control, key, changed) {
  const usual = control.value;
  control.autocomplete = "off";
  control.addEventListener("input", () => remember(key, control.value === usual ? "" : control.value, control));
  watch(key, (value) => {
    control.value = value ?? usual;
    if (control.selectedIndex < 0) control.value = usual;
    changed();
  });
}

function sorted(rows, header, descending) {
  const numeric = header.classList.contains("n");
  const key = (row) => {
    const cell = row.cells[header.cellIndex];
    return numeric ? cell.dataset.value : cell.firstChild.textContent;
  };
  return [...rows].sort((first, second) => {
    const [a, b] = [key(first), key(second)];
    if (!a || !b) return !a - !b; // Empty cells come last in both directions.
    return (numeric ? a - b : a.localeCompare(b)) * (descending ? -1 : 1);
  });
}

// Each row is one line of an exported table. LaTeX has all the rows again for each part of a wide one.
const ROW_LINES = { md: /(?<=\n.*\n).+\n/g, csv: /(?<=\n).+\n/g, tex: /(?<!\\begin.*\n\\hline\n)^.*\\(\\|tabularnewline)\n/gm };

function exportAsShown(link, rows, body) {
  const [kind, data] = link.getAttribute("href").split(",");
  link.addEventListener("click", () => {
    const [text, pattern] = [atob(data), ROW_LINES[link.download.split(".").pop()]];
    const [lines, shown] = [text.match(pattern), [...body.rows].filter((row) => !row.hidden)];
    const moved = (n) => (n % rows.length < shown.length ? lines[n - (n % rows.length) + rows.indexOf(shown[n % rows.length])] : "");
    let next = 0;
    link.href = `${kind},${btoa(text.replace(pattern, () => moved(next++)))}`;
  });
}

for (const table of all("table.sortable")) {
  const [key, body, headers] = [`sort-${table.closest("[id]").id}`, table.tBodies[0], all("th", table)];
  const rows = [...body.rows];
  for (const link of all(".exports a", table.closest("figure"))) exportAsShown(link, rows, body);
  for (const header of headers) {
    const name = header.textContent;
    const button = document.createElement("button");
    button.append(...header.childNodes);
    header.append(button);
    button.addEventListener("click", () => {
      const before = header.getAttribute("aria-sort");
      const descending = before ? before === "ascending" : header.classList.contains("n") && name !== "Rank";
      remember(key, descending ? `-${name}` : name, button);
    });
  }
  watch(key, (value) => {
    const header = headers.find(({ textContent }) => value === textContent || value === `-${textContent}`);
    const descending = value !== header?.textContent;
    for (const other of headers) other.removeAttribute("aria-sort");
    header?.setAttribute("aria-sort", descending ? "descending" : "ascending");
    body.append(...(header ? sorted(rows, header, descending) : rows));
  });
}

function addRow(parent, names, texts) {
  const row = add(parent, "tr");
  texts.forEach((text, n) => {
    const cell = add(row, "td");
    cell.dataset.label = names[n];
    cell.classList.toggle("brief", text.length <= BRIEF);
    add(cell, "bdi", text);
  });
  return row;
}

// A long reply's start and its end, where the answer usually is.
function shortened(text) {
  const letters = [...text.trim()];
  if (letters.length <= SHORT) return text.trim();
  return `${letters.slice(0, SHORT / 2).join("")} […] ${letters.slice(-SHORT / 2).join("")}`;
}

// The same rules as `to_csv` in tables.py.
function csvField(text) {
  const line = text.replace(/[\s\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]+/g, " ").trim();
  const safe = /^[=+@-]/.test(line.normalize("NFKC")) ? `'${line}` : line;
  return `"${safe.replace(/;(?=[\s"]{0,9}[=+@-])/g, ";'").replaceAll('"', '""')}"`;
}

function saveCsv(name, rows) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob(["\ufeff", ...rows.map((row) => `${row.map(csvField)}\n`)]));
  link.download = `${name}.csv`;
  link.click();
}

function startListing(figure, place) {
  const find = (selector) => figure.querySelector(selector);
  const data = JSON.parse(find("script").textContent);
  const key = (name) => name.toLowerCase() + (place ? place + 1 : "");
  const [search, body] = [find("input"), find("tbody")];
  const shown = [...data.columns.keys()].filter((column) => !data.folded.includes(column));
  const menus = data.filters.map((column) => {
    const menu = add(find(".controls"), "select");
    menu.setAttribute("aria-label", data.columns[column]);
    add(menu, "option", `${data.columns[column]}: all`).value = "";
    for (const value of [...new Set(data.rows.map((row) => row[column]))].sort()) add(menu, "option", `${data.columns[column]}: ${value}`).value = value;
    keepInAddress(menu, key(data.columns[column]), filter);
    return { menu, column };
  });
  keepInAddress(search, key("search"), filter);
  let texts, found, start;

  function open(details, index) {
    const row = data.rows[index];
    const item = row[data.columns.indexOf("Item")];
    if (Object.hasOwn(data.pictures, item)) {
      const picture = add(details, "img");
      picture.alt = `The picture of ${item}`;
      picture.src = `data:image/jpeg;base64,${data.pictures[item]}`;
    }
    const list = add(details, "dl");
    row.forEach((text, column) => {
      if (shown.includes(column) && shortened(text) === text.trim()) return;
      add(list, "dt", data.columns[column]);
      add(add(list, "dd"), "bdi", text);
    });
    if (!data.details.length) return;
    const inner = add(details, "table");
    const header = add(add(inner, "thead"), "tr");
    for (const name of data.detail_columns) add(header, "th", name);
    const rounds = add(inner, "tbody");
    for (const round of data.details[index]) addRow(rounds, data.detail_columns, round);
  }

  function draw() {
    body.replaceChildren();
    for (const index of found.slice(start, start + PAGE)) {
      addRow(body, shown.map((column) => data.columns[column]), shown.map((column) => shortened(data.rows[index][column])));
      const cell = add(add(body, "tr"), "td");
      cell.parentNode.className = "detail";
      cell.colSpan = shown.length;
      const details = add(cell, "details");
      const summary = add(details, "summary", data.details.length ? "Round by round" : "In full");
      summary.addEventListener("click", () => open(details, index), { once: true });
    }
    const end = Math.min(start + PAGE, found.length);
    const [first, last, total] = [start + 1, end, found.length].map((n) => n.toLocaleString("en"));
    find("output").textContent = found.length ? `${first} to ${last} of ${total}` : "Nothing matches";
    find(".previous").disabled = !start;
    find(".next").disabled = end === found.length;
  }

  function filter() {
    const words = searchable(search.value).split(/\s+/).filter(Boolean);
    if (words.length) texts ??= data.rows.map((row, i) => searchable([row, data.details[i] ?? []].flat(2).join("\n")));
    const chosen = menus.filter(({ menu }) => menu.selectedIndex).map(({ menu, column }) => [column, menu.value]);
    const matches = (i) => chosen.every(([column, value]) => data.rows[i][column] === value) && words.every((word) => texts[i].includes(word));
    found = [...data.rows.keys()].filter(matches);
    start = 0;
    draw();
  }

  for (const [button, step] of [[".previous", -PAGE], [".next", PAGE]]) {
    find(button).addEventListener("click", () => {
      start += step;
      draw();
      if (figure.getBoundingClientRect().top < 0) figure.scrollIntoView();
    });
  }
  find(".save").addEventListener("click", () => {
    const chosen = menus.filter(({ menu }) => menu.selectedIndex).map(({ menu, column }) => `${data.columns[column]} ${menu.value}`);
    const name = [figure.dataset.name.slice(0, 70), ...chosen, search.value].join(" ").toLowerCase().match(/[\p{L}\p{N}]+/gu).join("-");
    const rows = found.flatMap((i) => (data.details[i] ?? [[]]).map((inner) => [...data.rows[i], ...inner]));
    saveCsv(name.slice(0, 120), [[...data.columns, ...data.detail_columns], ...rows]);
  });
  filter();
}

all(".listing").forEach(startListing);

function startBoards(language, model) {
  function filter() {
    const words = searchable(model.value.trim());
    for (const board of all(".board")) {
      const views = all("[data-view]", board);
      for (const element of views) element.hidden = element.dataset.view !== language.value;
      board.querySelector(".absent").hidden = views.some((element) => !element.hidden);
      for (const row of all("tbody tr:not(.muted)", board)) row.hidden = !searchable(row.cells[1].firstChild.textContent).includes(words);
    }
  }

  for (const control of [language, model]) keepInAddress(control, control.id, filter);
  filter();
}

if (document.getElementById("language")) startBoards(document.getElementById("language"), document.getElementById("model"));
addEventListener("popstate", showAddress);
showAddress();
