// Conveniences for the report. The page can be read without any of them.
"use strict";

// A link to a folded part unfolds it.
function unfold(hash) {
  const target = document.getElementById(hash.slice(1));
  if (target instanceof HTMLDetailsElement) target.open = true;
}
unfold(location.hash);
for (const link of document.querySelectorAll("nav a")) {
  link.addEventListener("click", () => unfold(link.hash));
}

// The first screen shows the figure of the line that is pointed at.
for (const link of document.querySelectorAll("#overview a")) {
  const section = document.getElementById(link.getAttribute("href").slice(1));
  const figure = section.querySelector("figure");
  if (!figure || !document.getElementById("lead")) continue;
  const show = () => {
    // On a narrow screen the figure stands above the lines, which would move under the pointer.
    if (!matchMedia("(min-width: 1000px)").matches) return;
    const shown = [
      ...figure.querySelectorAll("h3, .scroll, .enlarge, figcaption"),
      ...section.querySelectorAll(".symbols"),
    ];
    const lead = document.getElementById("lead");
    lead.replaceChildren(...shown.map((part) => part.cloneNode(true)));
    setEnlarged(lead, false);
  };
  link.addEventListener("mouseenter", show);
  link.addEventListener("focus", show);
}

// A click on a figure or on its button enlarges it, to scroll through within its own frame.
function setEnlarged(figure, enlarged) {
  figure.querySelector("img").classList.toggle("enlarged", enlarged);
  Object.assign(figure.querySelector(".enlarge"), {
    hidden: false,
    textContent: enlarged ? "Shrink" : "Enlarge",
  });
}
const isEnlarged = (figure) => Boolean(figure.querySelector("img.enlarged"));
for (const figure of document.querySelectorAll("figure")) {
  setEnlarged(figure, false);
  figure.addEventListener("click", (event) => {
    if (event.target.matches("img, .enlarge")) setEnlarged(figure, !isEnlarged(figure));
  });
}

// A reload keeps the reader's place. The browser remembers a count of pixels, which is no use on a
// page that folds up again and lays out its sections late. This remembers a part's id instead,
// which also outlasts a new run.
const PLACE = `learnbounds place ${location.pathname}`;
const parts = [...document.querySelectorAll("#top, #overview, section, .explorer, footer details")];
const withinPart = (part, selector) =>
  [part, ...part.querySelectorAll(selector)].filter((item) => item.matches(selector));

function currentPlace() {
  const top = (part) => part.getBoundingClientRect().top;
  const anchor = parts.findLast((part) => top(part) <= 1) ?? parts[0];
  const states = parts.map((part) => ({
    id: part.id,
    open: withinPart(part, "details").map((details) => details.open),
    enlarged: withinPart(part, "figure").map(isEnlarged),
    view: part.dataset.view,
    height: part.offsetHeight,
  }));
  return { anchor: anchor.id, top: top(anchor), states };
}

function returnTo({ anchor, top, states }) {
  for (const { id, open, enlarged, view, height } of states) {
    const part = document.getElementById(id);
    if (!part) continue;
    withinPart(part, "details").forEach((details, index) => (details.open = Boolean(open[index])));
    withinPart(part, "figure").forEach((figure, index) =>
      setEnlarged(figure, Boolean(enlarged[index])),
    );
    if (view) part.dataset.view = view;
    if (view && part.open) part.style.minHeight = `${height}px`; // Until its chart is drawn.
    part.style.contentVisibility = "visible";
  }
  const part = document.getElementById(anchor);
  if (part) scrollBy(0, part.getBoundingClientRect().top - top);
}

try {
  const saved = sessionStorage.getItem(PLACE);
  if (saved && performance.getEntriesByType("navigation")[0]?.type !== "navigate")
    returnTo(JSON.parse(saved));
  addEventListener("pagehide", () => {
    sessionStorage.setItem(PLACE, JSON.stringify(currentPlace()));
    history.scrollRestoration = "manual";
  });
  // Going back from a link within the page is still the browser's job.
  addEventListener("pageshow", () => setTimeout(() => (history.scrollRestoration = "auto")));
} catch (error) {
  if (error.name !== "SecurityError") throw error; // A sandboxed frame has no storage.
}
