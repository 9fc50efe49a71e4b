// Uses the page of `moonfuse show` through its events, and leaves what it saw in the document for test_show.py.
{
  const all = (selector, within = document) => [...within.querySelectorAll(selector)];
  const texts = (selector) => all(selector).map((found) => found.textContent);
  const counts = () => all("section").map((pane) => all(".box", pane).length);
  const point = (target, type, clientX, clientY) =>
    target.dispatchEvent(new PointerEvent(type, {bubbles: true, clientX, clientY, pointerId: 1}));
  const click = (target) => ["pointerdown", "pointerup"].forEach((type) => point(target, type, 0, 0));
  const seen = {boxes: counts(), folds: texts(".fold text"), legend: texts("#legend button")};

  const rects = all(".box rect", all("section")[0]).map((rect) => rect.getBoundingClientRect());
  const overlap = (a, b) => a !== b && a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
  seen.overlaps = rects.filter((a) => rects.some((b) => overlap(a, b))).length;

  click(all(".box")[0]);
  seen.input = all("#details p")[0].firstChild.textContent;
  seen.images = all("img").length;

  click(all(".box text").find((text) => text.textContent === "Sigmoid"));
  seen.clicked = texts("#details h2")[0];
  seen.kin = texts(".kin rect + text");

  const field = document.getElementById("search");
  field.value = "s13";
  field.dispatchEvent(new Event("input"));
  field.dispatchEvent(new KeyboardEvent("keydown", {key: "Enter", bubbles: true}));
  seen.found = texts("#found")[0];
  seen.layer = texts("#details p").find((text) => text.includes("layer"));

  const [svg] = all("svg"), place = () => all(".box rect")[0].getBoundingClientRect(), start = place();
  point(svg, "pointerdown", 100, 100);
  point(svg, "pointermove", 130, 140);
  point(svg, "pointerup", 130, 140);
  seen.panned = [Math.round(place().left - start.left), Math.round(place().top - start.top)];
  svg.dispatchEvent(new WheelEvent("wheel", {deltaY: -100, ctrlKey: true}));
  seen.zoomed = place().width > start.width;

  document.getElementById("fold").click();
  seen.unfolded = counts();
  document.body.append(Object.assign(document.createElement("pre"), {id: "seen", textContent: JSON.stringify(seen)}));
}
