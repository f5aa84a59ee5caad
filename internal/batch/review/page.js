"use strict";

// The shapes of the embedded JSON are the types summary, detail and excerpt of the Go package.
// Text from a row must reach the page only through printable().

const ROWS_PER_PAGE = 200;

const byId = (id) => document.getElementById(id);
const count = (n) => n.toLocaleString("en");

const rows = Array.from(document.querySelectorAll("script.summary"), (block) => ({
  ...JSON.parse(block.textContent),
  detailBlock: block.nextElementSibling,
}));

let matching = []; // the rows that pass the filters
let chosen = 0; // an index into matching
let firstShown = 0; // the index in matching of the table's first line
let values = []; // of the chosen row
let marks = []; // {at, node} for each quoted piece of its source

// printable spells out the characters that are invisible or would reorder the text round them.
function printable(text) {
  const controls = /[\x00-\x08\x0b\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;
  const spell = (c) => `⟨U+${c.charCodeAt(0).toString(16).toUpperCase().padStart(4, "0")}⟩`;
  return text.replace(/\r\n?|\f/g, "\n").replace(controls, spell);
}

function element(tag, className, text = "") {
  const node = document.createElement(tag);
  node.className = className;
  node.textContent = printable(text);
  return node;
}

// makeCurrent marks one item of a list, and makes it the list's only stop for the Tab key.
function makeCurrent(list, index) {
  const previous = list.querySelector("[aria-current]");
  previous?.removeAttribute("aria-current");
  previous?.setAttribute("tabindex", "-1");
  const item = list.children[index];
  item.setAttribute("aria-current", "true");
  item.tabIndex = 0;
  item.scrollIntoView({ block: "nearest" });
}

const currentOf = (list) => list.querySelector("[aria-current]");

// The table

function fillStatusFilter() {
  const counts = new Map();
  for (const row of rows) {
    counts.set(row.status, (counts.get(row.status) ?? 0) + 1);
  }
  byId("status").add(new Option(`all (${count(rows.length)})`, ""));
  for (const [status, n] of counts) {
    byId("status").add(new Option(`${printable(status)} (${count(n)})`, status));
  }
}

function applyFilters() {
  const status = byId("status").value;
  const words = byId("search").value.toLowerCase();
  const hasWords = (row) => `${row.id}\n${row.gist}`.toLowerCase().includes(words);
  matching = rows.filter((row) => (status === "" || row.status === status) && hasWords(row));
  showTableFrom(0);
  chooseRow(0);
}

function quotesCell(row) {
  if (row.quotes === 0) return element("td", "");
  if (row.missing > 0) return element("td", "bad", `${row.missing} not found`);
  if (row.found < row.quotes) return element("td", "doubt", `${row.quotes - row.found} not checked`);
  return element("td", "good", `${row.found} found`);
}

function showTableFrom(first) {
  firstShown = first;
  const shown = matching.slice(first, first + ROWS_PER_PAGE);
  const lines = shown.map((row, i) => {
    const line = element("tr", "");
    const status = element("td", { ok: "good", review: "doubt" }[row.status] ?? "bad", row.status);
    line.append(element("td", "", row.id), status, quotesCell(row), element("td", "", row.gist));
    line.addEventListener("click", () => focusRow(first + i));
    return line;
  });
  byId("rows").replaceChildren(...lines);
  const last = first + shown.length;
  byId("range").textContent = last === 0 ? "No rows" : `${count(first + 1)}–${count(last)} of ${count(matching.length)}`;
  byId("previous").disabled = first === 0;
  byId("next").disabled = last === matching.length;
}

function chooseRow(index) {
  if (matching.length === 0) {
    showDetail("", { source: {} });
    return;
  }
  chosen = Math.max(0, Math.min(index, matching.length - 1));
  const first = chosen - (chosen % ROWS_PER_PAGE);
  if (first !== firstShown) showTableFrom(first);
  makeCurrent(byId("rows"), chosen - first);
  const row = matching[chosen];
  showDetail(row.id, JSON.parse(row.detailBlock.textContent));
}

function focusRow(index) {
  chooseRow(index);
  currentOf(byId("rows")).focus();
}

// The chosen row

function showDetail(id, detail) {
  byId("chosen").textContent = printable(id);
  byId("error").textContent = printable(detail.error ?? "");
  byId("answer").scrollTop = 0;
  byId("document").scrollTop = 0;
  values = detail.values ?? [];
  byId("caveat").textContent = printable(caveats(detail).join("\n"));
  showSource(detail.source);
  showPictures(detail.pictures ?? []);
  byId("values").replaceChildren();
  values.forEach((value, index) => byId("values").append(valueItem(value, index)));
  if (values.length > 0) chooseValue(0);
}

function verdict(evidence) {
  if (evidence.found === null) return element("div", "verdict doubt", "? not checked");
  if (!evidence.found) return element("div", "verdict bad", "✗ not in the source");
  if (evidence.doubt) return element("div", "verdict doubt", `? ${evidence.doubt}`);
  if (evidence.check === "derived") return element("div", "verdict good", "✓ quote found; the value is worked out from it");
  return element("div", "verdict good", evidence.page ? `✓ found on page ${evidence.page}` : "✓ found");
}

function valueItem(value, index) {
  const item = element("div", "value");
  item.append(element("div", "pointer", value.pointer || "output"), element("div", value.blank ? "note" : "stated", value.text));
  if (value.evidence) {
    item.append(verdict(value.evidence), element("div", "quote note", `“${value.evidence.quote}”`));
  }
  item.addEventListener("click", () => focusValue(index));
  return item;
}

// quotes reports whether a value's quote covers this character of the source.
const quotes = (value, at) => value.evidence?.start <= at && at < value.evidence.end;

function chooseValue(index) {
  makeCurrent(byId("values"), index);
  for (const mark of marks) {
    mark.node.classList.toggle("current", quotes(values[index], mark.at));
  }
  byId("source").querySelector(".current")?.scrollIntoView({ block: "center" });
}

function focusValue(index) {
  if (values.length === 0) return;
  chooseValue(Math.max(0, Math.min(index, values.length - 1)));
  currentOf(byId("values")).focus();
}

function caveats({ source, notes = [] }) {
  const lines = notes.map((note) => `Note: ${note}`);
  if (source.unread) lines.push("Quotes from scans and pictures are not marked.");
  if (source.kept < source.length) lines.push(`This page keeps ${count(source.kept)} of the text's ${count(source.length)} characters.`);
  return lines;
}

function showPictures(pictures) {
  byId("pictures").replaceChildren();
  for (const picture of pictures) {
    const image = element("img", "");
    image.alt = picture.page ? `Page ${picture.page}` : "Picture";
    image.src = `data:image/jpeg;base64,${picture.jpeg}`;
    byId("pictures").append(element("div", "divider", image.alt), image);
  }
}

function showSource(source) {
  const content = document.createDocumentFragment();
  let page;
  marks = [];
  for (const piece of source.pieces ?? []) {
    if (piece.omitted) {
      content.append(element("div", "divider", `… ${count(piece.omitted)} characters left out …`));
      continue;
    }
    if (piece.page && piece.page !== page) content.append(element("div", "divider", `Page ${piece.page}`));
    page = piece.page;
    const node = element(piece.quoted ? "mark" : "span", "", piece.text);
    if (piece.quoted) {
      marks.push({ at: piece.at, node });
      node.addEventListener("click", () => focusValue(values.findIndex((value) => quotes(value, piece.at))));
    }
    content.append(node);
  }
  byId("source").replaceChildren(content);
}

// The keyboard

// onKeys binds keys to actions within a part of the page.
function onKeys(node, actions) {
  node.addEventListener("keydown", (event) => {
    const action = actions[event.key];
    if (!action || event.ctrlKey || event.altKey || event.metaKey) return;
    event.preventDefault();
    action();
  });
}

// movements returns the actions that move through a list, given how to learn and to change its current index.
function movements(current, moveTo) {
  return {
    ArrowDown: () => moveTo(current() + 1),
    ArrowUp: () => moveTo(current() - 1),
    PageDown: () => moveTo(current() + 10),
    PageUp: () => moveTo(current() - 10),
    Home: () => moveTo(0),
    End: () => moveTo(Infinity),
  };
}

const chosenValue = () => Array.from(byId("values").children).indexOf(currentOf(byId("values")));
const backToTable = { Escape: () => currentOf(byId("rows"))?.focus() };

onKeys(byId("rows"), { ...movements(() => chosen, focusRow), Enter: () => focusValue(chosenValue()) });
onKeys(byId("values"), { ...movements(chosenValue, focusValue), ...backToTable });
onKeys(byId("document"), backToTable);
byId("status").addEventListener("change", applyFilters);
byId("search").addEventListener("input", applyFilters);
byId("previous").addEventListener("click", () => chooseRow(firstShown - ROWS_PER_PAGE));
byId("next").addEventListener("click", () => chooseRow(firstShown + ROWS_PER_PAGE));

fillStatusFilter();
applyFilters();
currentOf(byId("rows"))?.focus();
