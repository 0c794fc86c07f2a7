"use strict";

const ROWS_PER_PAGE = 50;
const COPIED_MESSAGE_MILLISECONDS = 2500;
const MAX_IMAGE_HEIGHT_FRACTION = 0.61; // Of the viewport; just under the max-height of #window.

const getElement = (selector) => document.querySelector(selector);
const { flags, rows } = JSON.parse(getElement("#data").textContent);
const failedRows = rows.filter((row) => row.status === "failed");
const STATUS_TEXTS = { kept: "original kept", skipped: "skipped", failed: "failed" };
// A zoom of 0 fits the image to the viewer.
const state = { sortColumn: null, isAscending: true, pageIndex: 0, selectedRow: null, zoom: 0, copyTimer: 0 };

// User-supplied text is only ever inserted as text, never parsed as HTML.
function createElement(tag, text = "", className = "") {
  const element = document.createElement(tag);
  element.textContent = text;
  if (className) element.className = className;
  return element;
}

function formatBytes(byteCount) {
  if (byteCount < 1000) return `${byteCount} B`;
  return byteCount < 999950 ? `${(byteCount / 1e3).toFixed(1)} kB` : `${(byteCount / 1e6).toFixed(2)} MB`;
}

const formatCount = (count) => count.toLocaleString("en");
const formatPercent = (value) => `${value.toFixed(1)}%`;
// A score below 100 must not round up to 100.0.
const formatScore = (score) => (score < 100 ? Math.min(score, 99.9) : score).toFixed(1);
const formatPsnr = (decibels) => (decibels === Infinity ? "lossless" : `${decibels.toFixed(1)} dB`);

function computePercentSaved(inputBytes, outputBytes) {
  return inputBytes ? 100 * (1 - outputBytes / inputBytes) : undefined;
}

function getPsnr(row) {
  return row.psnr ?? (row.lossless ? Infinity : undefined);
}

const columns = [
  { title: "File", getValue: (row) => row.name, formatValue: String },
  { title: "Before", getValue: (row) => row.input_bytes, formatValue: formatBytes, className: "desktop-only" },
  { title: "After", getValue: (row) => row.output_bytes, formatValue: formatBytes },
  {
    title: "Saved",
    getValue: (row) => computePercentSaved(row.input_bytes, row.output_bytes),
    formatValue: formatPercent,
    isColoredBySign: true,
  },
  { title: "Colors", getValue: (row) => row.colors, formatValue: String, className: "desktop-only" },
  rows.some((row) => "score" in row)
    ? { title: "Score", getValue: (row) => row.score, formatValue: formatScore }
    : { title: "PSNR", getValue: getPsnr, formatValue: formatPsnr },
];

function renderTotals() {
  const sumField = (key) => rows.reduce((total, row) => total + (row[key] ?? 0), 0);
  const inputBytes = sumField("input_bytes");
  const outputBytes = sumField("output_bytes");
  // Each total is [label, value, class name].
  const totals = [
    ["Files", formatCount(rows.length)],
    ["Before", formatBytes(inputBytes)],
    ["After", formatBytes(outputBytes)],
  ];
  if (inputBytes) {
    const change = formatPercent(Math.abs(computePercentSaved(inputBytes, outputBytes)));
    totals.push(outputBytes > inputBytes ? ["Grew by", change, "error"] : ["Saved", change, "success"]);
  }
  for (const [label, status] of [["Originals kept", "kept"], ["Skipped", "skipped"], ["Failed", "failed"]]) {
    const count = rows.filter((row) => row.status === status).length;
    if (count) totals.push([label, formatCount(count), status === "failed" ? "error" : ""]);
  }
  const largerOutputCount = rows.filter((row) => row.output_bytes > row.input_bytes).length;
  if (largerOutputCount) totals.push(["Files that grew", formatCount(largerOutputCount), "error"]);
  getElement("#flags").textContent = flags;
  for (const [label, value, className] of totals) {
    const card = createElement("div");
    card.append(createElement("dt", label), createElement("dd", value, className));
    getElement("#totals").append(card);
  }
}

// Folds case, accents, whitespace, path separators and Unicode form. Uppercase has one sigma and one I.
const normalizeText = (text) =>
  text.normalize("NFKD").toLowerCase().toUpperCase().replace(/[\u0300-\u036f]/g, "")
    .replace(/\\/g, "/").trim().replace(/\s+/g, " ");

// Names have no common parent directory, so a pasted path may start before a name does.
function filterRows(candidateRows) {
  const query = normalizeText(getElement("#filter").value).replace(/^(["'])(.*)\1$/, "$2");
  const parts = query.split("/");
  const suffixes = parts.map((_, index) => parts.slice(index).join("/")).slice(1).filter(Boolean);
  const isMatch = (name) =>
    name.includes(query) || suffixes.some((text) => (text.includes("/") ? name.startsWith(text) : name === text));
  return candidateRows.filter((row) => isMatch(normalizeText(row.name)));
}

function renderFailures() {
  const matchingRows = filterRows(failedRows);
  getElement("#failures").hidden = !matchingRows.length;
  getElement("#failures ul").replaceChildren();
  for (const row of matchingRows) {
    const item = createElement("li");
    item.append(createElement("strong", row.name), `: ${row.message}`);
    getElement("#failures ul").append(item);
  }
}

function renderTableHeader() {
  for (const column of columns) {
    const headerCell = createElement("th", "", column.className);
    const button = createElement("button", column.title);
    headerCell.scope = "col";
    button.onclick = () => {
      state.isAscending = state.sortColumn !== column || !state.isAscending;
      state.sortColumn = column;
      state.pageIndex = 0;
      getElement("th[aria-sort]")?.removeAttribute("aria-sort");
      headerCell.setAttribute("aria-sort", state.isAscending ? "ascending" : "descending");
      renderTable();
    };
    headerCell.append(button);
    getElement("thead tr").append(headerCell);
  }
}

const collator = new Intl.Collator("en", { numeric: true });

// Rows without a value sort last in both directions.
function compareRows(firstRow, secondRow) {
  const a = state.sortColumn.getValue(firstRow);
  const b = state.sortColumn.getValue(secondRow);
  if (a === undefined || b === undefined) return (a === undefined) - (b === undefined);
  const order = typeof a === "string" ? collator.compare(a, b) : (a > b) - (a < b);
  return state.isAscending ? order : -order;
}

function createTableRow(row) {
  const rowElement = createElement("tr");
  for (const column of columns) {
    const value = column.getValue(row);
    const cell = createElement("td", value === undefined ? "\u2013" : column.formatValue(value), column.className);
    if (column.isColoredBySign && value) cell.classList.add(value > 0 ? "success" : "error");
    rowElement.append(cell);
  }
  const nameCell = rowElement.firstChild;
  nameCell.replaceChildren(createElement("button", nameCell.textContent));
  if (row.status !== "ok") nameCell.append(" ", createElement("span", STATUS_TEXTS[row.status], row.status === "failed" ? "error" : "muted"));
  rowElement.setAttribute("aria-current", row === state.selectedRow);
  rowElement.onclick = () => {
    getElement('tr[aria-current="true"]')?.setAttribute("aria-current", false);
    rowElement.setAttribute("aria-current", true);
    selectRow(row);
    // In the one-column layout, the viewer is above the list.
    if (getElement("#back").offsetParent) {
      getElement("#viewer-name").focus({ preventScroll: true });
      getElement("#viewer").scrollIntoView();
    }
  };
  return rowElement;
}

function renderTable() {
  const matchingRows = filterRows(rows);
  if (state.sortColumn) matchingRows.sort(compareRows);
  const pageCount = Math.max(1, Math.ceil(matchingRows.length / ROWS_PER_PAGE));
  state.pageIndex = Math.min(Math.max(state.pageIndex, 0), pageCount - 1);
  const start = state.pageIndex * ROWS_PER_PAGE;
  const pageRows = matchingRows.slice(start, start + ROWS_PER_PAGE);
  getElement("tbody").replaceChildren(...pageRows.map(createTableRow));
  getElement("#range").textContent = pageRows.length
    ? `${start + 1}\u2013${start + pageRows.length} of ${matchingRows.length}`
    : "No files";
  // Uses aria-disabled, because a button with the disabled attribute loses keyboard focus.
  for (const [selector, limitPageIndex] of [["#previous", 0], ["#next", pageCount - 1]]) {
    getElement(selector).setAttribute("aria-disabled", state.pageIndex === limitPageIndex);
    getElement(selector).hidden = pageCount === 1;
  }
}

// row.palette is the Base64 encoding of four RGBA bytes per entry.
function createSwatches(row) {
  const hexBytes = Array.from(atob(row.palette), (byte) => byte.charCodeAt(0).toString(16).padStart(2, "0"));
  const rgbaCodes = hexBytes.join("").match(/.{8}/g) ?? [];
  return rgbaCodes.map((rgba, index) => {
    const hex = `#${rgba.replace(/ff$/, "")}`;
    const colorSample = createElement("i");
    colorSample.style.setProperty("--color", hex);
    const button = createElement("button");
    button.append(colorSample, `${hex} ${row.names?.[index] ?? ""}`.trim());
    button.title = `Copy ${hex}`;
    button.tabIndex = index ? -1 : 0;
    button.onclick = () => copyColor(hex);
    const item = createElement("li");
    item.append(button);
    return item;
  });
}

async function copyColor(hex) {
  const isCopied = await navigator.clipboard?.writeText(hex).then(() => true, () => false);
  getElement("#copied").textContent = isCopied ? `Copied ${hex}` : `Cannot copy ${hex} to the clipboard`;
  clearTimeout(state.copyTimer);
  state.copyTimer = setTimeout(() => getElement("#copied").replaceChildren(), COPIED_MESSAGE_MILLISECONDS);
}

// The palette is one tab stop, in which the arrow keys, Home and End move the focus.
function moveSwatchFocus(event) {
  const buttons = [...document.querySelectorAll("#palette button")];
  const index = buttons.indexOf(event.target);
  const columnCount = getComputedStyle(getElement("#palette")).gridTemplateColumns.split(" ").length;
  const offsets = {
    ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columnCount, ArrowDown: columnCount,
    Home: -index, End: buttons.length - 1 - index,
  };
  const nextButton = buttons[index + offsets[event.key]];
  if (!nextButton) return;
  event.preventDefault();
  for (const button of buttons) button.tabIndex = button === nextButton ? 0 : -1;
  nextButton.focus();
}

function selectRow(row) {
  state.selectedRow = row;
  const details = row.width ? [`${row.width} \u00d7 ${row.height}`, `${row.colors} colors`] : [];
  if (row.frames > 1) details.push(`${row.frames} frames`);
  if (row.output) details.unshift(`\u2192 ${row.output}`);
  if (row.status !== "ok") details.push(STATUS_TEXTS[row.status]);
  getElement("#viewer").hidden = false;
  getElement("#viewer").scrollTop = 0;
  getElement("#viewer-name").textContent = row.name;
  getElement("#viewer-details").textContent = [...details, row.message].filter(Boolean).join(" \u00b7 ");
  getElement("#comparison").hidden = !row.before;
  getElement("#palette").replaceChildren(...createSwatches(row));
  getElement("figure")?.remove();
  if (row.before) renderImages(row);
}

function renderImages(row) {
  getElement("#before").src = row.before;
  getElement("#after").src = row.after;
  const isAnimated = row.frames > 1 && !row.crop;
  const notes = [isAnimated && "first frame", !row.exact && "reduced copy"].filter(Boolean).join(", ");
  getElement("#before-label").textContent = notes ? `Before (${notes})` : "Before";
  const frameSuffix = row.frames > 1 ? ` in frame ${row.frame}` : "";
  getElement("#after-label").textContent = row.crop
    ? `After: the largest error${frameSuffix}, exact`
    : "After: the exact output";
  if (row.overview) {
    const image = createElement("img");
    image.src = row.overview;
    image.alt = "The whole result, reduced";
    const caption = `Reduced preview. The spot is at ${row.crop[0]}, ${row.crop[1]}.`;
    const figure = createElement("figure");
    figure.append(image, createElement("figcaption", caption, "muted"));
    getElement("#comparison").append(figure);
  }
  getElement("#slider").value = isAnimated ? 0 : 50;
  updateLayout();
}

function updateLayout() {
  const row = state.selectedRow;
  if (!row?.before) return;
  const [left, top, right, bottom] = row.crop ?? [0, 0, row.width, row.height];
  const width = right - left;
  const height = bottom - top;
  const maxHeight = MAX_IMAGE_HEIGHT_FRACTION * innerHeight;
  const viewport = getElement("#window");
  const stage = getElement("#stage");
  // Scales are in device pixels for each image pixel.
  const fitScale = devicePixelRatio * Math.min(viewport.offsetWidth / width, maxHeight / height);
  const scale = state.zoom || (fitScale > 1 ? Math.floor(fitScale) : fitScale);
  const centerX = (viewport.scrollLeft + viewport.clientWidth / 2) / viewport.scrollWidth;
  const centerY = (viewport.scrollTop + viewport.clientHeight / 2) / viewport.scrollHeight;
  stage.style.width = `${Math.max(1, width * scale) / devicePixelRatio}px`;
  stage.style.height = `${Math.max(1, height * scale) / devicePixelRatio}px`;
  stage.classList.toggle("upscaled", scale >= 1);
  viewport.scrollTo(
    centerX * viewport.scrollWidth - viewport.clientWidth / 2,
    centerY * viewport.scrollHeight - viewport.clientHeight / 2,
  );
  updateSplit();
}

// Divides the visible part of the image, so that both versions show at any zoom and scroll position.
function updateSplit() {
  const viewport = getElement("#window");
  const stageBox = getElement("#stage").getBoundingClientRect();
  const stageLeft = stageBox.left - viewport.getBoundingClientRect().left;
  const visibleWidth = Math.min(stageBox.width, viewport.clientWidth);
  const windowSplit = Math.max(stageLeft, 0) + (visibleWidth * getElement("#slider").value) / 100;
  getElement("#frame").style.setProperty("--window-split", `${windowSplit}px`);
  getElement("#frame").style.setProperty("--image-split", `${windowSplit - stageLeft}px`);
}

// Makes the buttons in `selector` mutually exclusive, and passes the pressed one's value to onSelect.
function bindToggleGroup(selector, onSelect) {
  const buttons = [...getElement(selector).children];
  for (const button of buttons) {
    button.onclick = () => {
      for (const sibling of buttons) sibling.setAttribute("aria-pressed", sibling === button);
      onSelect(button.value);
    };
  }
}

function applyFilter() {
  state.pageIndex = 0;
  renderFailures();
  renderTable();
}

bindToggleGroup("#zoom", (value) => { state.zoom = Number(value); updateLayout(); });
bindToggleGroup("#backdrop", (value) => getElement("#viewer").style.setProperty("--backdrop", value));
getElement("#window").onpointermove = (event) => {
  const isMouseDrag = event.buttons && event.pointerType === "mouse";
  if (isMouseDrag) getElement("#window").scrollBy(-event.movementX, -event.movementY);
};
getElement("#back").onclick = () => (getElement('tr[aria-current="true"] button') ?? getElement("#filter")).focus();
getElement("#slider").oninput = updateSplit;
getElement("#window").onscroll = updateSplit;
getElement("#palette").onkeydown = moveSwatchFocus;
window.onresize = updateLayout;
getElement("#filter").oninput = applyFilter;
getElement("#previous").onclick = () => { state.pageIndex -= 1; renderTable(); };
getElement("#next").onclick = () => { state.pageIndex += 1; renderTable(); };
// After history navigation, the browser may have restored the values of the form controls.
window.onpageshow = () => setTimeout(() => { renderFailures(); renderTable(); updateLayout(); });

renderTotals();
renderTableHeader();
if (rows.length) selectRow(rows.find((row) => row.before) ?? rows[0]);
applyFilter();
