// The page around the panes: selection, details, search and the legend.
//
// The data is a list of one or two pictures, {title, nodes, focus?, folds: [repeats], boxes}. A box has a `node` or
// a `value`, the indices of the boxes that it reads as `from`, and its `fold`, `shown_as` and `hidden` as in picture.h.
"use strict";

const byId = (id) => document.getElementById(id);
const pictures = JSON.parse(byId("data").textContent);
const allBoxes = pictures.flatMap((picture) => picture.boxes);

// The rules, those that touched the most nodes first. Steps of the golden angle keep their hues apart.
const ruleCounts = new Map();
for (const {node} of allBoxes) if (node?.rule) ruleCounts.set(node.rule, (ruleCounts.get(node.rule) ?? 0) + 1);
const rules = [...ruleCounts.keys()].sort((a, b) => ruleCounts.get(b) - ruleCounts.get(a));
const hues = new Map(rules.map((rule, i) => [rule, (215 + 137.5 * i) % 360]));

const roles = pictures.length === 2 ? ["Before: ", "After: "] : [""];
const panes = pictures.map((picture, side) => new Pane(picture, roles[side], hues, select));
let selected, finds = [], findAt = -1;

const valuesOf = (box) => box.node ? box.node.outputs.filter(Boolean) : [box.value];

// The boxes of a pane that stand for the same computation: the fused region, or the same value.
function kinOf(box, pane) {
  const name = valuesOf(box)[0]?.name;
  return pane.picture.boxes.filter((other) =>
    box.node?.region ? other.node?.region === box.node.region : !other.node === !box.node && valuesOf(other)[0]?.name === name);
}

function select(box) {
  selected = box;
  showDetails(box);
  for (const pane of panes) {
    const own = box?.pane === pane ? [box] : [], kin = box ? kinOf(box, pane) : [];
    pane.mark("selected", own);
    pane.mark("near", own);
    pane.mark("kin", kin);
    if (!own.length) pane.frame(kin, 0.45);
  }
}

function reveal(box) {
  if (box.node?.sizes) byId("sizes").checked = true;
  if (!box.pane.itemOf(box) && !box.node) byId("fold").checked = false;
  if (!box.pane.itemOf(box)) draw();
  select(box);
  box.pane.frame([box]);
}

// ---- Details ----

function link(text, box) {
  if (!box) return text;
  const anchor = element("a", {href: "#"}, text);
  anchor.addEventListener("click", (event) => { event.preventDefault(); reveal(box); });
  return anchor;
}

function valueRow(value, source) {
  if (!value) return element("p", {}, element("small", {}, "absent"));
  const contents = value.constant && value.constant !== value.type ? ` = ${value.constant}` : value.constant ? ", constant" : "";
  return element("p", {}, link(value.name, source), element("small", {}, value.type + contents));
}

function chip(rule) {
  const button = element("button", {class: "chip"}, rule);
  button.style.setProperty("--hue", hues.get(rule));
  button.addEventListener("click", () => {
    if (byId("search").value !== rule) search(byId("search").value = rule);
    findNext(1);
  });
  return button;
}

function showDetails(box) {
  const details = byId("details");
  details.hidden = !box;
  if (!box) return;
  const add = (heading, rows) => { if (rows.length) details.append(element("h3", {}, heading), ...rows); };
  const sourceOf = (value) => box.sources.find((source) => valuesOf(source).some(({name}) => name === value?.name));
  const {node} = box, isBefore = panes.length === 2 && box.pane === panes[0];
  details.replaceChildren(element("h2", {}, node?.op ?? (box.sources.length ? "Output" : "Input")));
  if (node) details.append(element("small", {}, node.name));
  if (node?.rule) details.append(element("p", {}, isBefore ? "Replaced by " : "Made by ", chip(node.rule)));
  if (node?.rule === "") details.append(element("p", {}, "Removed"));
  if (box.fold >= 0) {
    const layer = box.pane.picture.boxes.filter(({shown_as}) => shown_as === box.shown_as).indexOf(box) + 1;
    details.append(element("p", {}, `In layer ${layer} of ${box.pane.picture.folds[box.fold]} that are alike`));
  }
  add("Attributes", (node?.attrs ?? []).map(([name, value]) => element("p", {}, name, element("small", {}, value))));
  add("Inputs", (node?.inputs ?? []).map((value) => valueRow(value, sourceOf(value))));
  add(node ? "Outputs" : "Value", valuesOf(box).map((value) => valueRow(value, node ? null : box.sources[0])));
  add("Read by", [...new Set(box.readers)].slice(0, 50).map((reader) =>
    element("p", {}, link(reader.node?.op ?? "Output", reader), element("small", {}, nameOf(reader)))));
}

// ---- Search ----

// Exact matches win, so that "Mul" does not find every MatMul.
function search(text) {
  const wanted = text.trim().toLowerCase();
  const wordsOf = (box) => box.words ??=
    [box.node?.op, box.node?.name, box.node?.rule, ...valuesOf(box).map(({name}) => name)].filter(Boolean).map((word) => word.toLowerCase());
  finds = wanted ? allBoxes.filter((box) => wordsOf(box).includes(wanted)) : [];
  if (wanted && !finds.length) finds = allBoxes.filter((box) => wordsOf(box).some((word) => word.includes(wanted)));
  finds.sort((a, b) => !a.pane.items.has(a) - !b.pane.items.has(b)); // what is drawn comes first
  findAt = -1;
  byId("found").value = wanted ? `${finds.length} found` : "";
  markFinds();
}

function markFinds() {
  for (const pane of panes) pane.mark("found", finds.filter((box) => box.pane === pane));
}

function findNext(step) {
  if (!finds.length) return;
  findAt = (Math.max(findAt, -step) + step + finds.length) % finds.length;
  byId("found").value = `${findAt + 1} of ${finds.length}`;
  reveal(finds[findAt]);
}

// ---- The whole ----

function draw() {
  for (const pane of panes) {
    pane.draw({folds: byId("fold").checked, sizes: byId("sizes").checked});
    pane.frame(pane.picture.boxes, READABLE_SCALE);
  }
  markFinds();
  if (selected) selected.pane.frame([selected]);
  select(selected);
}

function fit() {
  for (const pane of panes) pane.frame(pane.picture.boxes);
}

const zoomAll = (factor) => panes.forEach((pane) => pane.zoom(factor));
const KEYS = {
  "/": () => byId("search").focus(), "Escape": () => select(), "0": fit,
  "+": () => zoomAll(1.25), "=": () => zoomAll(1.25), "-": () => zoomAll(0.8),
};

document.addEventListener("keydown", (event) => {
  if (event.target === byId("search")) {
    if (event.key === "Enter") findNext(event.shiftKey ? -1 : 1);
  } else if (KEYS[event.key] && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    KEYS[event.key]();
  }
});
byId("search").addEventListener("input", (event) => search(event.target.value));
byId("fit").addEventListener("click", fit);
byId("fold").addEventListener("change", draw);
byId("sizes").addEventListener("change", draw);
byId("fold").parentElement.hidden = !pictures.some(({folds}) => folds.length);
byId("sizes").parentElement.hidden = !allBoxes.some(({node}) => node?.sizes);
byId("legend").append(...rules.map(chip));
byId("panes").append(...panes.map((pane) => pane.element));
document.title = `${pictures.map(({title}) => title).join(" → ")} · moonfuse`;

draw();
const focused = pictures[0].boxes.find((box) => valuesOf(box).some(({name}) => name === pictures[0].focus));
if (focused) reveal(focused);
