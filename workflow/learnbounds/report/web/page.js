// The page reads well without this.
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
  const show = () => {
    const parts = [...figure.querySelectorAll("h3, img, figcaption"), ...section.querySelectorAll(".symbols")];
    document.getElementById("lead").replaceChildren(...parts.map((part) => part.cloneNode(true)));
  };
  // Not where the figure stands above the lines, which would move under the pointer.
  const beside = () => matchMedia("(min-width: 1000px)").matches;
  for (const event of figure && document.getElementById("lead") ? ["mouseenter", "focus"] : []) {
    link.addEventListener(event, () => beside() && show());
  }
}

// A click gives a figure its full size, to scroll through on a narrow screen.
for (const image of document.querySelectorAll("section img")) {
  image.addEventListener("click", () => image.classList.toggle("enlarged"));
}
