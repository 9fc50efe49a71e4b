// One model's pane: draws its boxes, and pans and zooms. Text from a model only ever becomes a text node.
"use strict";

const LONGEST_LABEL = 44, SMALLEST_SCALE = 0.002, LARGEST_SCALE = 4, READABLE_SCALE = 0.85;

function element(tag, attributes, ...children) {
  const isSvg = ["svg", "g", "rect", "path", "text", "title"].includes(tag);
  const made = isSvg ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

const ruler = document.createElement("canvas").getContext("2d");
function textWidth(text, font) {
  ruler.font = `${font} system-ui, sans-serif`;
  return ruler.measureText(text).width;
}

const shortened = (text) => text.length > LONGEST_LABEL ? `…${text.slice(1 - LONGEST_LABEL)}` : text;
const nameOf = (box) => (box.node ?? box.value).name;

function boundsOf(items) {
  const bounds = {left: Infinity, right: -Infinity, top: Infinity, bottom: -Infinity};
  for (const {x, y, width} of items) {
    bounds.left = Math.min(bounds.left, x - width / 2 - 24);
    bounds.right = Math.max(bounds.right, x + width / 2 + 24);
    bounds.top = Math.min(bounds.top, y - ROW_HEIGHT / 2);
    bounds.bottom = Math.max(bounds.bottom, y + ROW_HEIGHT / 2);
  }
  return bounds;
}

class Pane {
  // `hues` maps rules to colours. `onSelect` gets the box that was clicked, or nothing.
  constructor(picture, role, hues, onSelect) {
    Object.assign(this, {picture, hues, onSelect, view: {x: 0, y: 0, scale: 1}});
    this.scene = element("g", {});
    this.svg = element("svg", {}, this.scene);
    const heading = element("h2", {}, role + picture.title, element("span", {}, `${picture.nodes} nodes`));
    this.element = element("section", {}, this.svg, heading);
    for (const box of picture.boxes) Object.assign(box, {pane: this, readers: []});
    for (const box of picture.boxes) {
      box.sources = box.from.map((index) => picture.boxes[index]);
      for (const source of box.sources) source.readers.push(box);
    }
    this.listen();
  }

  // What is drawn for a box, if anything is.
  itemOf(box) {
    return this.items.get(box) ?? this.items.get(this.picture.boxes[box.shown_as]);
  }

  draw({folds, sizes}) {
    this.items = new Map();
    const isDrawn = (box) => !(folds && box.hidden) && (sizes || !box.node?.sizes);
    for (const box of this.picture.boxes) {
      const isIdleInput = folds && !box.node && box.readers.some(({hidden}) => hidden) && !box.readers.some(isDrawn);
      if (!isDrawn(box) || isIdleInput) continue;
      const title = shortened(box.node?.op ?? box.value.name);
      const caption = shortened((box.value ?? box.node.outputs[0])?.type ?? "");
      const width = Math.max(textWidth(title, "600 13px"), textWidth(caption, "10px")) + 22;
      const sources = [...new Set(box.sources.map((source) => this.itemOf(source)))].filter(Boolean);
      this.items.set(box, {box, title, caption, width, sources, edges: []});
    }
    const items = [...this.items.values()];
    layOut(items);
    this.scene.replaceChildren();
    if (folds) this.picture.folds.forEach((repeats, fold) => this.drawFold(repeats, items.filter(({box}) => box.fold === fold)));
    for (const item of items) for (const source of item.sources) this.drawEdge(source, item);
    for (const item of items) this.drawBox(item);
  }

  drawFold(repeats, members) {
    if (!members.length) return;
    const {left, right, top, bottom} = boundsOf(members);
    this.scene.append(element("g", {class: "fold"},
      element("rect", {x: left, y: top, width: right - left, height: bottom - top, rx: 14}),
      element("text", {x: left + 8, y: top - 8}, `× ${repeats} layers`)));
  }

  drawEdge(source, item) {
    const edge = element("path", {class: "edge", d: edgePath(source, item)});
    source.edges.push(edge);
    item.edges.push(edge);
    this.scene.append(edge);
  }

  drawBox(item) {
    const {box, x, y, width} = item, rule = box.node?.rule;
    const kind = !box.node ? "end" : rule ? "ruled" : rule === "" ? "removed" : box.node.sizes ? "sizes" : "";
    item.element = element("g", {class: `box ${kind}`, transform: `translate(${x} ${y})`},
      element("rect", {x: -width / 2, y: -BOX_HEIGHT / 2, width, height: BOX_HEIGHT, rx: box.node ? 7 : BOX_HEIGHT / 2}),
      element("text", {y: -2}, item.title), element("text", {y: 12}, item.caption),
      element("title", {}, nameOf(box) + (rule ? `\nrule ${rule}` : "")));
    if (rule) item.element.style.setProperty("--hue", this.hues.get(rule));
    item.element.box = box;
    this.scene.append(item.element);
  }

  // Gives these boxes a class, and takes it from all others.
  mark(name, boxes) {
    for (const old of this.scene.querySelectorAll(`.${name}`)) old.classList.remove(name);
    for (const item of boxes.map((box) => this.itemOf(box)).filter(Boolean)) {
      for (const part of name === "near" ? item.edges : [item.element]) part.classList.add(name);
    }
  }

  move(x, y, scale) {
    this.view = {x, y, scale};
    this.scene.setAttribute("transform", `translate(${x} ${y}) scale(${scale})`);
  }

  zoom(factor, atX = this.svg.clientWidth / 2, atY = this.svg.clientHeight / 2) {
    const {x, y, scale} = this.view;
    const next = Math.max(SMALLEST_SCALE, Math.min(LARGEST_SCALE, scale * factor));
    this.move(atX - (atX - x) * next / scale, atY - (atY - y) * next / scale, next);
  }

  // Centres these boxes, as large as fits, but no smaller than `least`; what is then too tall shows its top.
  frame(boxes, least = SMALLEST_SCALE) {
    const items = boxes.map((box) => this.itemOf(box)).filter(Boolean), margin = 48;
    if (!items.length) return;
    const {left, right, top, bottom} = boundsOf(items), {clientWidth: width, clientHeight: height} = this.svg;
    const scale = Math.max(least, Math.min(1, width / (right - left), (height - 2 * margin) / (bottom - top)));
    const inView = boundsOf(items.filter(({y}) => (y - top) * scale < height));
    const y = Math.max(margin, (height - (bottom - top) * scale) / 2) - top * scale;
    this.move((width - (inView.left + inView.right) * scale) / 2, y, scale);
  }

  listen() {
    let press = null;
    this.svg.addEventListener("pointerdown", (event) => {
      press = {x: event.clientX, y: event.clientY, view: this.view, box: event.target.closest(".box")?.box};
      this.svg.setPointerCapture(event.pointerId);
    });
    this.svg.addEventListener("pointermove", ({clientX, clientY}) => {
      if (!press) return;
      press.isDrag ||= Math.hypot(clientX - press.x, clientY - press.y) > 4;
      if (press.isDrag) this.move(press.view.x + clientX - press.x, press.view.y + clientY - press.y, press.view.scale);
    });
    this.svg.addEventListener("pointerup", () => {
      if (press && !press.isDrag) this.onSelect(press.box);
      press = null;
    });
    this.svg.addEventListener("pointercancel", () => { press = null; });
    this.svg.addEventListener("wheel", (event) => {
      event.preventDefault();
      const {left, top} = this.svg.getBoundingClientRect(), {x, y, scale} = this.view;
      const step = Math.max(-30, Math.min(30, event.deltaY));
      if (event.ctrlKey || event.metaKey) this.zoom(Math.exp(-step / 120), event.clientX - left, event.clientY - top);
      else this.move(x - event.deltaX, y - event.deltaY, scale);
    }, {passive: false});
  }
}
