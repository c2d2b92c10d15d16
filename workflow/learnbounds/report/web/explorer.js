// Draws slices of the cubes that explorer.py packs. Names and values reach the page only as text.

const PALETTE = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#56B4E9", "#000000", "#999933", "#882255", "#332288", "#44AA99"];
const ORDERED = ["#440154", "#482475", "#414487", "#355f8d", "#2a788e", "#21918c", "#22a884", "#44bf70", "#7ad151", "#bddf26"];
const FLAGGED = "#E69F00";
const MARKED_POINTS = 60;
const HAS_MOUSE = !matchMedia("(pointer: coarse)").matches;

const range = (length) => Array.from({ length }, (_, index) => index);
/** At most `count` of `items`, evenly spaced, with the first and the last. */
const spread = (items, count) => (items.length <= count ? items : range(count).map((i) => items[Math.round((i * (items.length - 1)) / (count - 1))]));

// Reading what explorer.py packed

function inflated(text) {
  const binary = atob(text);
  const packed = new Uint8Array(binary.length);
  for (let i = 0; i < packed.length; i++) packed[i] = binary.charCodeAt(i);
  return new Response(new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate")));
}

async function decoded(text) {
  const planes = new Uint8Array(await inflated(text).arrayBuffer());
  const count = planes.length / 8;
  return new Float64Array(planes.map((_, i) => planes[(i % 8) * count + (i >> 3)]).buffer);
}

/** Plotly is unpacked when it is first needed, so that the page opens at once. */
let plotly;
function loadPlotly() {
  const unpacked = () => inflated(document.getElementById("plotly").textContent).text();
  return (plotly ??= unpacked().then((text) => document.head.append(element("script", { text }))));
}

/** A place in the cube is a Map from each dimension to a position along it. */
class Cube {
  constructor(packed) {
    Object.assign(this, packed);
    for (const key of ["dims", "coordinates", "variables"]) {
      this[key] = new Map(packed[key].map((item) => [item.name, item]));
    }
  }

  /** The variable, then those of its standard error and its interval that the cube has. */
  family(name) {
    return ["", "_se", "_ci_low", "_ci_high"].map((end) => this.variables.get(name + end));
  }

  async load(name) {
    for (const variable of this.family(name).filter(Boolean)) {
      variable.numbers ??= await decoded(variable.values);
      for (const flag of variable.flags) flag.raised ??= await decoded(flag.cells);
    }
  }

  offset(array, place) {
    return array.dims.reduce((sum, dim) => sum * this.dims.get(dim).size + place.get(dim), 0);
  }

  number(variable, place) {
    return variable ? variable.numbers[this.offset(variable, place)] : NaN;
  }

  flags(variable, place) {
    return variable.flags.filter((flag) => flag.raised[this.offset(variable, place)]).map((flag) => flag.meaning);
  }

  /** The coordinates that change along this dimension alone: several, if axes are zipped. */
  along(dim) {
    return [...this.coordinates.values()].filter((c) => c.dims.length === 1 && c.dims[0] === dim);
  }

  /** Such as "depth = 2, sigma = 0.5". */
  describe(dim, index) {
    return this.along(dim).map((c) => `${c.name} = ${label(c, index)}`).join(", ");
  }
}

const plain = (coordinate, index) => (coordinate.numeric ? coordinate.written[index] : String(JSON.parse(coordinate.written[index]) ?? "None"));
const label = (coordinate, index) => (coordinate.numeric ? formatted(Number(plain(coordinate, index))) : plain(coordinate, index));

function formatted(value, digits = 7) {
  const size = Math.abs(value);
  const huge = Number.isFinite(size) && size !== 0 && (size >= 1e7 || size < 1e-4);
  const rounded = Number(value.toPrecision(digits));
  return huge ? rounded.toExponential().replace("e+", "e") : String(rounded);
}

// A view is the user's choices: variables `ys`, coordinate `x`, dimension `hue`, place `held` and scales.
// `wanted` has the x and hue that were last chosen, which some variables lack.

/** The dimensions along which the chosen variables change. */
function freeDims(cube, view) {
  const used = view.ys.flatMap((name) => cube.variables.get(name).dims);
  return [...cube.dims.keys()].filter((dim) => used.includes(dim));
}

const xDim = (cube, view) => cube.coordinates.get(view.x)?.dims[0];

/** Take the wanted axes, and stand-ins only while the chosen variables lack them. */
function settle(cube, view) {
  const dims = freeDims(cube, view);
  const { x, hue } = view.wanted;
  const longest = dims.toSorted((a, b) => cube.dims.get(b).size - cube.dims.get(a).size);
  const spare = longest.filter((dim) => dim !== hue && cube.dims.get(dim).size > 1);
  view.x = [x, view.x, ...spare, ...longest].find((name) => dims.includes(cube.coordinates.get(name)?.dims[0])) ?? null;
  view.hue = dims.includes(hue) && hue !== xDim(cube, view) ? hue : null;
}

function firstView(cube) {
  const { y, x, hue } = cube.start;
  const held = new Map([...cube.dims.values()].map((dim) => [dim.name, dim.held]));
  return { ys: [y], x, hue, wanted: { x, hue }, held, logX: {}, logY: null };
}

/** What page.js keeps over a reload. Places go by value, since a new run may have grown an axis. */
function savedView(cube, view) {
  const held = [...view.held].map(([dim, index]) => [dim, cube.coordinates.get(dim).written[index]]);
  return JSON.stringify({ ...view, held });
}

/** As much of a saved view as this cube still has. */
function restoredView(cube, text) {
  const [first, saved] = [firstView(cube), JSON.parse(text)];
  if (!saved.ys.every((name) => cube.variables.has(name))) return first;
  for (const [dim, value] of saved.held) {
    const index = cube.dims.has(dim) ? cube.coordinates.get(dim).written.indexOf(value) : -1;
    if (index >= 0) first.held.set(dim, index);
  }
  return { ...saved, held: first.held };
}

const positions = (cube, dim) => range(cube.dims.get(dim)?.size ?? 1);

function placeOf(cube, view, line, index) {
  return new Map([...view.held, [view.hue, line], [xDim(cube, view), index]]);
}

const shownLines = (cube, view) => spread(positions(cube, view.hue), cube.maxLines);

/** Of two variables, the one that the other is held against: a formula, or else the second. */
function referenceOf(cube, view) {
  if (view.ys.length < 2) return null;
  return view.ys.findLast((name) => !cube.variables.get(name).measured) ?? view.ys[1];
}

/** A curve for each variable and line, with the points that have a value. */
function curvesOf(cube, view) {
  const across = cube.coordinates.get(view.x);
  const lines = shownLines(cube, view);
  const ordered = view.hue && cube.coordinates.get(view.hue).numeric && lines.length > 3;
  const palette = ordered ? spread(ORDERED, lines.length) : PALETTE;
  const curves = view.ys.flatMap((name, nth) => lines.map((line, order) => {
    const family = cube.family(name);
    const where = view.hue && cube.describe(view.hue, line);
    const points = positions(cube, xDim(cube, view)).map((index) => {
      const place = placeOf(cube, view, line, index);
      const [y, error, low, high] = family.map((variable) => cube.number(variable, place));
      const flags = cube.flags(family[0], place);
      const other = cube.variables.get(view.ys[1 - nth]);
      const text = [
        `${name} = ${formatted(y)}`,
        !Number.isNaN(error) && `± ${formatted(error, 3)} (standard error)`,
        !(Number.isNaN(low) && Number.isNaN(high)) && `interval ${formatted(low, 4)} to ${formatted(high, 4)}`,
        other && `${other.name} = ${formatted(cube.number(other, place))}`,
        across && cube.describe(across.dims[0], index),
        where,
        ...flags.map((meaning) => `Flagged: ${meaning}`),
        ...(other ? cube.flags(other, place) : []).map((meaning) => `${other.name} is flagged: ${meaning}`),
      ];
      return { x: across?.numeric ? Number(plain(across, index)) : index, y, error, flags, text: text.filter(Boolean) };
    });
    return {
      name: [(view.ys.length > 1 || !where) && name, where].filter(Boolean).join(", "),
      isReference: name === referenceOf(cube, view),
      isMeasured: family[0].measured,
      colour: palette[view.hue ? order : nth],
      points: points.filter((point) => !Number.isNaN(point.y)).sort((a, b) => a.x - b.x),
    };
  }));
  return curves.filter((curve) => curve.points.length);
}

/** The default figure's rule: positive values that span `ratio`, and are not evenly spaced. */
function wantsLog(values, ratio) {
  const sorted = [...new Set(values.filter(Number.isFinite))].sort((a, b) => a - b);
  const step = sorted[1] - sorted[0];
  const even = sorted.length > 2 && sorted.slice(1).every((value, i) => Math.abs(value - sorted[i] - step) < 1e-5 * step);
  return sorted.length > 1 && sorted[0] > 0 && sorted.at(-1) / ratio >= sorted[0] && !even;
}

// What a view gives: a chart, a table and an entry of the config

/** Plotly reads some HTML in its labels. */
const escaped = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

/** A reference is broad and pale, so that a curve which agrees with it still shows inside it. */
function lookOf({ isReference, isMeasured, colour, points }, compared, joined) {
  if (isReference) {
    const marker = { color: colour, size: 14, symbol: "square" };
    return { mode: joined && points.length > 1 ? "lines" : "markers", line: { color: colour, width: 8 }, marker, opacity: 0.3 };
  }
  let mode = "lines+markers";
  if (joined && points.length > MARKED_POINTS) mode = "lines";
  else if (!joined || (compared && isMeasured)) mode = "markers";
  return { mode, line: { color: colour, width: 1.8 }, marker: { color: colour } };
}

function draw(canvas, cube, view, curves, logs) {
  const across = cube.coordinates.get(view.x);
  const all = curves.flatMap((curve) => curve.points);
  const at = (points) => ({ x: points.map((p) => p.x), y: points.map((p) => p.y) });
  const traces = curves.map((curve) => {
    const { name, colour, points } = curve;
    const reach = points.map((p) => (Number.isFinite(p.error) ? 2 * p.error : 0));
    return {
      ...at(points),
      name: escaped(name),
      ...lookOf(curve, view.ys.length > 1, across?.numeric),
      error_y: { visible: reach.some(Boolean), array: reach, color: colour, width: 0, thickness: 1.3 },
      hovertext: points.map((p) => p.text.map(escaped).join("<br>")),
      hoverinfo: "text",
    };
  });
  for (const { meaning, symbol } of cube.marks) {
    const flagged = all.filter((p) => p.flags.includes(meaning));
    const marker = { symbol, size: 15, color: FLAGGED, line: { width: 2 } };
    if (flagged.length) traces.push({ ...at(flagged), name: escaped(meaning), mode: "markers", marker, hoverinfo: "skip" });
  }
  const axis = (log, values) => {
    // Within three decades, powers of ten alone are too few to read a scale by.
    const ratio = Math.max(...values) / Math.min(...values);
    const few = log && 5 < ratio && ratio < 1000;
    const ticks = few ? { tickmode: "linear", dtick: "D2", tickformat: "~g" } : { exponentformat: "power" };
    return { type: log ? "log" : "linear", zeroline: false, showline: true, automargin: true, ...ticks };
  };
  const xaxis = { ...axis(logs.x, at(all).x), title: { text: escaped(view.x ?? "") } };
  if (!across?.numeric) {
    const places = positions(cube, xDim(cube, view));
    const tickvals = spread(places, Math.floor(canvas.clientWidth / 30));
    const names = tickvals.map((index) => (across ? label(across, index) : ""));
    const ticktext = names.map((name) => escaped(name.length > 18 ? `…${name.slice(-17)}` : name));
    Object.assign(xaxis, { tickvals, ticktext, range: [-0.5, places.length - 0.5] });
  } else if (!logs.x && all.every((p) => Number.isInteger(p.x) && Math.abs(p.x - all[0].x) < 10)) {
    xaxis.dtick = 1;
  }
  const layout = {
    xaxis,
    yaxis: axis(logs.y, at(all).y),
    width: canvas.clientWidth,
    height: 420,
    margin: { l: 40, r: 10, t: 28, b: 40 },
    showlegend: traces.length > 1,
    legend: { orientation: "h", yref: "container", y: 0, yanchor: "bottom" },
    hoverlabel: { bgcolor: "white", align: "left" },
    dragmode: HAS_MOUSE && "zoom",
  };
  const modeBarButtons = [["zoom2d", "pan2d", "resetScale2d"]];
  return Plotly.react(canvas, traces, layout, { modeBarButtons, displaylogo: false, displayModeBar: HAS_MOUSE && "hover" });
}

/** Every cell of the slice that has a value, with all its digits. */
function csv(cube, view) {
  const dims = freeDims(cube, view);
  const keys = [...cube.coordinates.values()].filter((c) => c.dims.every((dim) => dims.includes(dim)));
  const variables = [...new Set(view.ys.flatMap((name) => cube.family(name)).filter(Boolean))];
  const flagged = variables.filter((variable) => variable.flags.length && view.ys.includes(variable.name));
  // As `spreadsheet_text` does, so that a spreadsheet runs no formula.
  const inert = (text) => (/^([\t\r]|\s*[=+\-@])/.test(text) && !/^[+-](\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i.test(text) ? `'${text}` : text);
  const rows = positions(cube, view.hue)
    .flatMap((line) => positions(cube, xDim(cube, view)).map((index) => placeOf(cube, view, line, index)))
    .filter((place) => variables.some((variable) => !Number.isNaN(cube.number(variable, place))))
    .map((place) => [
      ...keys.map((c) => inert(plain(c, cube.offset(c, place)))),
      ...variables.map((variable) => String(cube.number(variable, place)).replace("Infinity", "inf")),
      ...flagged.map((variable) => cube.flags(variable, place).join("; ")),
    ]);
  const header = [...keys, ...variables].map((item) => item.name).concat(flagged.map((variable) => `${variable.name}_flag`));
  const field = (text) => (/[",\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text);
  return [header.map(inert), ...rows].map((row) => `${row.map(field).join(",")}\n`).join("");
}

const figureName = (cube, view) => `${cube.sweep}_${view.ys[0]}`.replace(/[^\p{L}\p{N}_]/gu, "_").slice(0, 60);

/** The lines of `plots:` that draw this view. */
function entry(cube, view, logs) {
  const scalar = (text) => (/^[A-Za-z]\w*$/.test(text) && !/^(true|false|null|yes|no|on|off)$/i.test(text) ? text : JSON.stringify(text));
  const written = (dim, index) => cube.coordinates.get(dim).written[index];
  const slice = freeDims(cube, view).flatMap((dim) => {
    const { whole } = cube.dims.get(dim);
    const lines = shownLines(cube, view);
    if (whole === 1 || dim === xDim(cube, view) || (dim === view.hue && lines.length === whole)) return [];
    const values = dim === view.hue ? `[${lines.map((line) => written(dim, line)).join(", ")}]` : written(dim, view.held.get(dim));
    return [`${scalar(dim)}: ${values}`];
  });
  const keys = [
    `sweep: ${scalar(cube.sweep)}`,
    `y: ${view.ys.length > 1 ? `[[${view.ys.map(scalar).join(", ")}]]` : scalar(view.ys[0])}`,
    view.x && `x: ${scalar(view.x)}`,
    view.hue && `hue: ${scalar(view.hue)}`,
    slice.length && `slice: {${slice.join(", ")}}`,
    cube.coordinates.get(view.x)?.numeric && `xscale: ${logs.x ? "log" : "linear"}`,
    `yscale: ${logs.y ? "log" : "linear"}`,
  ];
  return ["plots:", `  ${scalar(figureName(cube, view))}:`, ...keys.filter(Boolean).map((key) => `    ${key}`)].join("\n");
}

// The controls

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

/** `choices` are pairs of a value and its text. */
function menu(name, title, choices, chosen, choose, className = "") {
  const options = choices.map(([value, text]) => element("option", { selected: value === chosen }, text));
  const select = element("select", { name, onchange: () => choose(choices[select.selectedIndex][0]) }, ...options);
  return element("label", { className }, title, select);
}

function controls(cube, view, logs, update) {
  const set = (change) => (value) => {
    change(value);
    update();
  };
  const named = (names) => names.map((name) => [name, name]);
  const variables = [...cube.variables.keys()].filter((name) => !(name.endsWith("_se") && cube.variables.has(name.slice(0, -3))));
  const varying = freeDims(cube, view).filter((dim) => cube.dims.get(dim).size > 1 || dim === xDim(cube, view));
  const others = varying.filter((dim) => dim !== xDim(cube, view));
  const held = others.filter((dim) => dim !== view.hue);
  const scales = [[false, "linear"], [true, "log"]];
  const choose = (ys) => (view.ys = [...new Set(ys.filter(Boolean))]);
  return [
    menu("y", "Variable", named(variables), view.ys[0], set((name) => choose([name, view.ys[1]])), "wide"),
    menu("compare", "Compare with", [[null, "nothing"], ...named(variables)], view.ys[1] ?? null, set((name) => choose([view.ys[0], name])), "wide"),
    view.x && menu("x", "x axis", named(varying.flatMap((dim) => cube.along(dim).map((c) => c.name))), view.x, set((x) => (view.wanted.x = x))),
    menu("hue", "A line for each", [[null, "one line"], ...named(others)], view.hue, set((dim) => (view.wanted.hue = dim))),
    cube.coordinates.get(view.x)?.numeric && menu("xscale", "x scale", scales, logs.x, set((log) => (view.logX[view.x] = log))),
    menu("yscale", "y scale", scales, logs.y, set((log) => (view.logY = log))),
    held.length && element("h4", {}, "Held at"),
    ...held.map((dim) => {
      const choices = positions(cube, dim).map((index) => [index, cube.along(dim).map((c) => label(c, index)).join(", ")]);
      const title = cube.along(dim).map((c) => c.name).join(", ");
      return menu(`held ${dim}`, title, choices, view.held.get(dim), set((index) => view.held.set(dim, index)));
    }),
  ].filter(Boolean);
}

function remarks(cube, view, points, drawn) {
  const [lines, all] = [shownLines(cube, view).length, positions(cube, view.hue).length];
  const hidden = points.length - drawn.length;
  return [
    !points.length && "No cell of this slice has a value.",
    view.ys.length > 1 && `The broad, pale marks are ${referenceOf(cube, view)}.`,
    drawn.some((p) => p.error > 0) && "Bars are ±2 standard errors.",
    lines < all && `The lines are ${lines} of ${all} values of ${view.hue}; the CSV has them all.`,
    hidden && `Not drawn: ${hidden} of ${points.length} values, which are infinite, or not positive on a log scale.`,
  ].filter(Boolean).join(" ");
}

function thinning(cube) {
  const thin = [...cube.dims.values()].filter((dim) => dim.size < dim.whole);
  const kept = thin.map((dim) => `${dim.size.toLocaleString("en")} of ${dim.whole.toLocaleString("en")} values of ${dim.name}`);
  const text = ` The chart and its CSV have ${kept.join(", and ")}, evenly spaced. All are in cubes/${cube.sweep}.nc.`;
  return thin.length && element("p", { className: "box note thinned" }, element("b", {}, "This cube is thinned."), text);
}

function explore(details) {
  const cube = new Cube(JSON.parse(details.querySelector("script").textContent));
  const view = details.dataset.view ? restoredView(cube, details.dataset.view) : firstView(cube);
  const parts = ["div controls", "p about", "div chart", "p remarks", "pre entry"].map((part) => part.split(" "));
  const [menus, about, canvas, notes, config] = parts.map(([tag, className]) => element(tag, { className }));

  const save = element("button", {}, "Save as CSV");
  save.onclick = () => {
    const href = URL.createObjectURL(new Blob([csv(cube, view)], { type: "text/csv" }));
    element("a", { href, download: `${figureName(cube, view)}.csv` }).click();
  };
  const copy = element("button");
  copy.onclick = async () => {
    getSelection().selectAllChildren(config); // To copy by hand, where the browser refuses.
    await navigator.clipboard.writeText(`${config.textContent}\n`);
    copy.textContent = "Copied";
  };
  const actions = element("div", { className: "actions" }, save, copy);
  details.append(element("div", { className: "panel" }, menus, element("div", {}, thinning(cube), about, canvas, notes, actions, config)));

  // Plotly would take a swipe for a drag, and stop the page. A tap still reaches it, as a mouse's events.
  canvas.addEventListener("touchstart", (event) => event.stopPropagation(), { capture: true, passive: true });

  about.textContent = "Loading…";
  let latest = 0;
  async function update() {
    const turn = ++latest;
    details.ariaBusy = "true";
    settle(cube, view);
    details.dataset.view = savedView(cube, view);
    await Promise.all([loadPlotly(), ...view.ys.map((name) => cube.load(name))]);
    if (turn !== latest) return;
    const curves = curvesOf(cube, view);
    const points = curves.flatMap((curve) => curve.points);
    const logs = {
      x: Boolean(cube.coordinates.get(view.x)?.numeric) && (view.logX[view.x] ?? wantsLog(points.map((p) => p.x), 20)),
      y: view.logY ?? wantsLog(points.map((p) => p.y), 100),
    };
    const drawable = (p) => Number.isFinite(p.y) && (!logs.x || p.x > 0) && (!logs.y || p.y > 0);
    const focused = menus.contains(document.activeElement) && document.activeElement.name;
    menus.replaceChildren(...controls(cube, view, logs, update));
    [...menus.querySelectorAll("select")].find((select) => select.name === focused)?.focus();
    about.textContent = view.ys.map((name) => cube.variables.get(name).about || name).join("; ");
    notes.textContent = remarks(cube, view, points, points.filter(drawable));
    config.textContent = entry(cube, view, logs);
    copy.textContent = "Copy the plots: entry";
    await draw(canvas, cube, view, curves.map((curve) => ({ ...curve, points: curve.points.filter(drawable) })), logs);
    details.style.minHeight = ""; // page.js held the chart's room after a reload.
    details.ariaBusy = String(turn !== latest);
  }
  let width = 0;
  new ResizeObserver(() => {
    if (canvas.clientWidth && canvas.clientWidth !== width) update();
    width = canvas.clientWidth;
  }).observe(canvas);
}

for (const details of document.querySelectorAll(".explorer")) {
  if (details.open) explore(details);
  else details.addEventListener("toggle", () => explore(details), { once: true });
}
