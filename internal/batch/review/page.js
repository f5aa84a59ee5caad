// This file shows the rows, and takes the keys.
//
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
let wantedId; // of the row that the person chose last, which a filter may hide for a while
let detail; // of the chosen row
let firstShown = 0; // the index in matching of the table's first line
let values = []; // of the chosen row
let marks = []; // {at, node} for each quoted piece of its source
let places = []; // {pointer, node} for each box on its pictures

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

const needsLook = (row) => row.status !== "ok";

// The table

const FILTERS = {
  look: { label: "rows that need a look", passes: needsLook },
  all: { label: "all rows", passes: () => true },
  ok: { label: "ok", passes: (row) => row.status === "ok" },
  review: { label: "for review", passes: (row) => row.status === "review" },
  failed: { label: "failed", passes: (row) => row.status === "failed" },
};

function fillStatusFilter() {
  for (const [name, { label, passes }] of Object.entries(FILTERS)) {
    const n = rows.filter(passes).length;
    if (n > 0 || name === "all") byId("status").add(new Option(`${label} (${count(n)})`, name));
  }
}

const folded = (text) => text.normalize("NFKC").toLowerCase().replace(/\s+/g, " ");

// searchTextOf returns all that a search looks through, which it works out once.
function searchTextOf(row) {
  if (row.searchText === undefined) {
    const { answer, given, reasons = [], source } = detailOf(row);
    const text = (source.pieces ?? []).map((piece) => piece.text ?? " … ").join("");
    row.searchText = folded([row.id, answer, given, ...reasons, text].join(" "));
  }
  return row.searchText;
}

// prepareSearch does that work ahead, in steps too short to be felt.
function prepareSearch(from) {
  const end = performance.now() + 10;
  let next = from;
  while (next < rows.length && performance.now() < end) searchTextOf(rows[next++]);
  if (next < rows.length) setTimeout(prepareSearch, 0, next);
}

function applyFilters() {
  const words = folded(byId("search").value).trim();
  const hasWords = (row) => words === "" || searchTextOf(row).includes(words);
  let { passes } = FILTERS[byId("status").value];
  // A search that finds nothing under the filter goes through all rows.
  if (words !== "" && !rows.some((row) => passes(row) && hasWords(row))) passes = FILTERS.all.passes;
  matching = rows.filter((row) => passes(row) && hasWords(row));
  showTableFrom(0);
  showRow(matching.findIndex((row) => row.id === wantedId));
}

// The address has the filter, the search and the chosen row, so that they outlast Back and a reload.

function writeAddress(method = "replaceState") {
  const state = new URLSearchParams({ show: byId("status").value, search: byId("search").value, row: wantedId ?? "" });
  try {
    history[method](null, "", `#${state}`);
  } catch {
    // Some browsers limit how often this may be done. The next change writes it all again.
  }
}

function readAddress() {
  const state = new URLSearchParams(location.hash.slice(1));
  byId("status").value = state.get("show");
  if (byId("status").selectedIndex < 0) byId("status").selectedIndex = 0;
  byId("search").value = state.get("search") ?? "";
  wantedId = state.get("row");
  applyFilters();
  currentOf(byId("rows"))?.focus();
}

function showProgress() {
  const all = rows.filter(needsLook);
  const left = all.filter((row) => !isChecked(row)).length;
  const words = left === 1 ? "1 row needs a look" : `${count(left)} rows need a look`;
  byId("left").textContent = left < all.length ? `${words}, ${count(all.length - left)} checked` : words;
  const unsaved = rows.filter((row) => row.work && !row.work.saved).length;
  const warning = storageFailed ? "; this browser cannot keep them, so save before you leave" : "";
  byId("saved").textContent = unsaved > 0 ? `Rows not saved: ${count(unsaved)}${warning}` : "";
}

function statusCell(row) {
  if (isChecked(row)) return element("td", "good", "✓ checked");
  if (row.work?.given !== undefined) return element("td", "doubt", "edited");
  return element("td", { ok: "good", review: "doubt" }[row.status] ?? "bad", row.status);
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
    const id = element("td", "id");
    id.append(element("span", "", row.id));
    line.append(id, statusCell(row), quotesCell(row), element("td", "", row.gist));
    line.addEventListener("click", () => focusRow(first + i));
    return line;
  });
  byId("rows").replaceChildren(...lines);
  const last = first + shown.length;
  byId("range").textContent = last === 0 ? "No rows" : `${count(first + 1)}–${count(last)} of ${count(matching.length)}`;
  byId("previous").disabled = first === 0;
  byId("next").disabled = last === matching.length;
}

function showRow(index) {
  if (matching.length === 0) {
    showDetail(undefined);
    return;
  }
  chosen = Math.max(0, Math.min(index, matching.length - 1));
  const first = chosen - (chosen % ROWS_PER_PAGE);
  if (first !== firstShown) showTableFrom(first);
  makeCurrent(byId("rows"), chosen - first);
  showDetail(matching[chosen]);
}

function focusRow(index) {
  if (matching.length === 0) return;
  showRow(index);
  wantedId = matching[chosen].id;
  writeAddress();
  currentOf(byId("rows")).focus();
}

// The chosen row

function showDetail(row) {
  detail = row ? detailOf(row) : { answer: "null", source: {} };
  byId("chosen").textContent = printable(row?.id ?? "");
  byId("error").textContent = printable((detail.reasons ?? []).join("\n"));
  byId("answer").scrollTop = 0;
  byId("document").scrollTop = 0;
  byId("caveat").textContent = printable(caveats(detail).join("\n"));
  showSource(detail.source);
  const next = row?.detailBlock.nextElementSibling;
  showPictures(next?.className === "pictures" ? JSON.parse(next.textContent) : []);
  showValues(row);
  if (values.length > 0) chooseValue(0);
}

function showValues(row) {
  const answer = row ? answerOf(row, detail) : null;
  const model = parseAnswer(detail.answer);
  values = answer === null ? [] : leavesOf(answer);
  for (const value of values) {
    value.model = valueAt(model, value.path) ?? null;
    value.evidence = detail.evidence?.[value.pointer];
  }
  byId("values").replaceChildren();
  values.forEach((value, index) => byId("values").append(valueItem(value, index)));
  const passed = row?.work ? [] : (detail.passed ?? []);
  byId("passed").textContent = printable(passed.map((words) => `✓ ${words}`).join("\n"));
  byId("actions").hidden = !row?.document;
  byId("check").textContent = row && isChecked(row) ? "✓ Checked by a person (C takes that back)" : "Mark as checked (C)";
  byId("check").disabled = answer === null;
}

function verdict(evidence) {
  if (evidence.found === null) return element("div", "verdict doubt", "? not checked");
  if (!evidence.found) return element("div", "verdict bad", "✗ the quote is not in the document");
  if (evidence.doubt) return element("div", "verdict doubt", `? ${evidence.doubt}`);
  const where = evidence.page ? `on page ${evidence.page}` : "in the document";
  const relation = { follows: "and says this", derived: "and the value is worked out from it" }[evidence.check];
  return element("div", "verdict good", `✓ the quote is ${where}, ${relation ?? "but was not compared with the value"}`);
}

function valueItem(value, index) {
  const item = element("div", "value");
  const isBlank = value.tree === null || value.tree === "s" || isNested(value.tree);
  item.append(element("div", "pointer", value.pointer || "output"), element("div", isBlank ? "note" : "stated", textOf(value.tree)));
  if (spellAnswer(value.tree) !== spellAnswer(value.model)) {
    item.append(element("div", "verdict doubt", "corrected"), element("div", "quote note", `the model said ${textOf(value.model)}`));
  } else if (value.evidence) {
    item.append(verdict(value.evidence), element("div", "quote note", `“${value.evidence.quote}”`));
  }
  item.addEventListener("click", () => focusValue(index));
  item.addEventListener("dblclick", () => editValue(index));
  return item;
}

// Correcting

// editable returns the chosen row, if it can be corrected.
const editable = () => (matching[chosen]?.document ? matching[chosen] : undefined);

function showWork(row) {
  byId("rows").children[chosen - firstShown].children[1].replaceWith(statusCell(row));
  showValues(row);
  showProgress();
  if (values.length > 0) chooseValue(0);
}

// openEditor puts a field for text in parent. take gets the text, and throws if that will not do. Leaving the field takes it too.
function openEditor(parent, text, take, done) {
  if (document.querySelector(".editor")) return;
  const editor = element("textarea", "editor");
  const fault = element("div", "bad wide");
  fault.role = "alert";
  editor.ariaLabel = "Enter keeps the value, Shift+Enter adds a line, Esc cancels";
  editor.title = editor.ariaLabel;
  editor.value = text;
  editor.rows = Math.min(text.split("\n").length, 20);
  const initial = editor.value;
  let isOpen = true;
  const close = (keeps, refocus) => {
    if (!isOpen) return;
    try {
      if (keeps) take(editor.value === initial ? text : editor.value);
    } catch (error) {
      fault.textContent = printable(error.message);
      return;
    }
    isOpen = false;
    showWork(matching[chosen]);
    if (refocus) done();
  };
  editor.addEventListener("keydown", (event) => {
    event.stopPropagation();
    const keeps = event.key === "Enter" && !event.shiftKey && !event.isComposing;
    if (!keeps && event.key !== "Escape") return;
    event.preventDefault();
    close(keeps, true);
  });
  editor.addEventListener("blur", () => document.hasFocus() && close(editor.value !== initial, false));
  editor.addEventListener("click", (event) => event.stopPropagation());
  parent.append(editor, fault);
  editor.focus();
  editor.select();
}

function editValue(index) {
  const row = editable();
  const value = values[index];
  if (!row || !value) return;
  const take = (text) => giveValue(row, detail, value.path, typedAs(value.tree, text));
  openEditor(byId("values").children[index], value.tree === null ? "" : textOf(value.tree), take, () => focusValue(index));
}

function editWhole() {
  const row = editable();
  if (!row) return;
  const take = (text) => giveAnswer(row, detail, parseAnswer(text));
  openEditor(byId("values"), spellAnswer(answerOf(row, detail) ?? {}, 2), take, () => focusRow(chosen));
}

function check() {
  const row = editable();
  if (!row || byId("check").disabled) return;
  toggleChecked(row, detail);
  showWork(row);
  focusRow(isChecked(row) ? chosen + 1 : chosen);
}

function undo() {
  const row = editable();
  if (!row) return;
  keepWork(row, { checked: false });
  showWork(row);
  focusRow(chosen);
}

function save() {
  loadWork(storageFailed ? [] : rows); // another tab may have added some
  const lines = correctionsOf(rows);
  if (lines.length === 0) {
    byId("saved").textContent = "Nothing has been corrected or checked yet.";
    return;
  }
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob(lines, { type: "application/x-ndjson" }));
  link.download = "corrections.jsonl";
  link.click();
  for (const row of rows.filter((row) => row.work)) keepWork(row, { ...row.work, saved: true });
  byId("saved").textContent = "Saved. Run the batch again with --corrections corrections.jsonl";
}

// The source

// quotes reports whether a value's quote covers this character of the source.
const quotes = (value, at) => value.evidence?.start <= at && at < value.evidence.end;

function chooseValue(index) {
  makeCurrent(byId("values"), index);
  for (const mark of marks) {
    mark.node.classList.toggle("current", quotes(values[index], mark.at));
  }
  for (const place of places) {
    place.node.classList.toggle("current", place.pointer === values[index].pointer);
  }
  // Only this pane scrolls, and not the window, in which the panes may be stacked.
  const pane = byId("document");
  const current = pane.querySelector(".current");
  if (current) pane.scrollTop += current.getBoundingClientRect().top - pane.getBoundingClientRect().top - pane.clientHeight / 2;
}

function focusValue(index) {
  if (values.length === 0) return;
  chooseValue(Math.max(0, Math.min(index, values.length - 1)));
  currentOf(byId("values")).focus();
}

function caveats({ source, notes = [] }) {
  const lines = notes.map((note) => `Note: ${note}`);
  if (source.unread) lines.push("A quote from a scan or a picture is marked on it, if its place was found.");
  if (source.kept < source.length) lines.push(`This page keeps ${count(source.kept)} of the text's ${count(source.length)} characters.`);
  return lines;
}

function showPictures(pictures) {
  byId("pictures").replaceChildren();
  places = [];
  for (const picture of pictures) {
    const image = element("img", "");
    image.alt = picture.page ? `Page ${picture.page}` : "Picture";
    image.src = `data:image/jpeg;base64,${picture.jpeg}`;
    image.width = picture.width;
    image.height = picture.height;
    const sheet = element("div", "sheet");
    sheet.append(image);
    for (const { pointer, left, top, right, bottom } of picture.places ?? []) {
      const node = element("div", "place");
      node.style.inset = [top, 1 - right, 1 - bottom, left].map((share) => `${share * 100}%`).join(" ");
      places.push({ pointer, node });
      sheet.append(node);
    }
    sheet.addEventListener("click", () => enlarge(sheet));
    byId("pictures").append(element("div", "divider", image.alt), sheet);
  }
}

// enlarge shows all of the row's pictures over the page, at this one.
function enlarge(sheet) {
  if (!sheet) return;
  const sheets = Array.from(byId("pictures").querySelectorAll(".sheet"));
  const dialog = byId("enlarged");
  dialog.replaceChildren(...sheets.map((one) => one.cloneNode(true)));
  dialog.showModal();
  const copy = dialog.children[sheets.indexOf(sheet)];
  (copy.querySelector(".current") ?? copy).scrollIntoView({ block: "center", inline: "center" });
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
    const action = actions[event.key.length === 1 ? event.key.toLowerCase() : event.key];
    const hasModifier = event.ctrlKey || event.altKey || event.metaKey;
    if (!action || hasModifier) return;
    event.preventDefault();
    event.stopPropagation();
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
const backToTable = () => focusRow(chosen);
const rowMovements = movements(() => chosen, focusRow);

onKeys(byId("rows"), { Enter: () => (values.length > 0 ? focusValue(chosenValue()) : editWhole()) });
onKeys(byId("values"), { ...movements(chosenValue, focusValue), Enter: () => editValue(chosenValue()) });
onKeys(byId("search"), { ArrowDown: backToTable, ArrowUp: backToTable, Enter: backToTable, Escape: backToTable });
onKeys(byId("status"), { Escape: backToTable });
onKeys(byId("document"), { Escape: backToTable });
onKeys(document, {
  ...rowMovements,
  Escape: backToTable,
  c: check,
  j: editWhole,
  u: undo,
  s: save,
  p: () => enlarge(byId("pictures").querySelector(".current")?.parentNode ?? byId("pictures").querySelector(".sheet")),
  "/": () => byId("search").focus(),
});
// These have a use of their own for the other keys.
for (const id of ["search", "status", "enlarged"]) {
  byId(id).addEventListener("keydown", (event) => event.stopPropagation());
}
byId("document").addEventListener("keydown", (event) => event.key in rowMovements && event.stopPropagation());

byId("status").addEventListener("change", () => {
  applyFilters();
  writeAddress("pushState");
});
byId("search").addEventListener("input", () => {
  applyFilters();
  writeAddress();
});
byId("previous").addEventListener("click", () => focusRow(firstShown - ROWS_PER_PAGE));
byId("next").addEventListener("click", () => focusRow(firstShown + ROWS_PER_PAGE));
byId("check").addEventListener("click", check);
byId("whole").addEventListener("click", editWhole);
byId("undo").addEventListener("click", undo);
byId("save").addEventListener("click", save);
byId("enlarged").addEventListener("click", () => byId("enlarged").close());
addEventListener("popstate", readAddress);
addEventListener("beforeunload", (event) => {
  if (storageFailed && rows.some((row) => row.work && !row.work.saved)) event.preventDefault();
});

loadWork(rows);
fillStatusFilter();
readAddress();
showProgress();
setTimeout(prepareSearch, 200, 0);
