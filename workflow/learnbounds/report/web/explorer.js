// Draws slices of the cubes that explorer.py packs. Names and values reach the page only as text.

const PALETTE = [
  "#0072B2",
  "#D55E00",
  "#009E73",
  "#CC79A7",
  "#56B4E9",
  "#000000",
  "#999933",
  "#882255",
  "#332288",
  "#44AA99",
];
const ORDERED = [
  "#440154",
  "#482475",
  "#414487",
  "#355f8d",
  "#2a788e",
  "#21918c",
  "#22a884",
  "#44bf70",
  "#7ad151",
  "#bddf26",
];
const FLAGGED = "#E69F00";
// A curve with more points than this has no markers.
const MARKED_POINTS = 60;
// More lines than this along a numeric axis get ordered colours.
const MOST_UNORDERED_LINES = 3;
// An axis is logarithmic by default if its values span this ratio, as in plots/panel.py.
const LOG_X_RATIO = 20;
const LOG_Y_RATIO = 100;
// A category's label gets this many pixels and characters.
const CATEGORY_PIXELS = 30;
const CATEGORY_CHARACTERS = 18;
const HAS_MOUSE = !matchMedia("(pointer: coarse)").matches;

const range = (length) => Array.from({ length }, (_, index) => index);
/** At most `count` of `items`, evenly spaced, with the first and the last. */
function spread(items, count) {
  if (items.length <= count) return items;
  return range(count).map((i) => items[Math.round((i * (items.length - 1)) / (count - 1))]);
}

// Reading what explorer.py packed

function inflated(text) {
  const binary = atob(text);
  const packed = new Uint8Array(binary.length);
  for (let i = 0; i < packed.length; i++) packed[i] = binary.charCodeAt(i);
  return new Response(new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate")));
}

/** Float64 values, which are stored with all their first bytes first, and so on. */
async function decoded(text) {
  const planes = new Uint8Array(await inflated(text).arrayBuffer());
  const count = planes.length / 8;
  const bytes = planes.map((_, i) => planes[(i % 8) * count + Math.floor(i / 8)]);
  return new Float64Array(bytes.buffer);
}

/** Plotly is unpacked when it is first needed, so that the page opens at once. */
let plotly;
function loadPlotly() {
  plotly ??= inflated(document.getElementById("plotly").textContent)
    .text()
    .then((text) => document.head.append(element("script", { text })));
  return plotly;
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
  withErrors(name) {
    return ["", "_se", "_ci_low", "_ci_high"].map((end) => this.variables.get(name + end));
  }

  async load(name) {
    for (const variable of this.withErrors(name).filter(Boolean)) {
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
    return variable.flags
      .filter((flag) => flag.raised[this.offset(variable, place)])
      .map((flag) => flag.meaning);
  }

  /** The coordinates that change along this dimension alone: several, if axes are zipped. */
  along(dim) {
    return [...this.coordinates.values()].filter((c) => c.dims.length === 1 && c.dims[0] === dim);
  }

  /** Such as "depth = 2, sigma = 0.5". */
  describe(dim, index) {
    return this.along(dim)
      .map((c) => `${c.name} = ${label(c, index)}`)
      .join(", ");
  }
}

/** A coordinate's value as text, with all its digits. */
function plain(coordinate, index) {
  const written = coordinate.written[index];
  return coordinate.numeric ? written : String(JSON.parse(written) ?? "None");
}

/** A coordinate's value as text, rounded for display. */
function label(coordinate, index) {
  const text = plain(coordinate, index);
  return coordinate.numeric ? formatted(Number(text)) : text;
}

function formatted(value, digits = 7) {
  const size = Math.abs(value);
  const needsExponent = Number.isFinite(size) && size !== 0 && (size >= 1e7 || size < 1e-4);
  const rounded = Number(value.toPrecision(digits));
  return needsExponent ? rounded.toExponential().replace("e+", "e") : String(rounded);
}

// A view is the user's choices: the variables `ys`, the coordinate `x`, the dimension `hue` of the
// lines, the place `held` along the other dimensions, and the scales. `wanted` has the x and hue
// that were last chosen, which some variables lack.

/** The dimensions along which the chosen variables change. */
function freeDims(cube, view) {
  const used = view.ys.flatMap((name) => cube.variables.get(name).dims);
  return [...cube.dims.keys()].filter((dim) => used.includes(dim));
}

const xDim = (cube, view) => cube.coordinates.get(view.x)?.dims[0];

/** Use the wanted axes, or substitutes for as long as the chosen variables lack them. */
function chooseAxes(cube, view) {
  const dims = freeDims(cube, view);
  const { x, hue } = view.wanted;
  const longest = dims.toSorted((a, b) => cube.dims.get(b).size - cube.dims.get(a).size);
  const spare = longest.filter((dim) => dim !== hue && cube.dims.get(dim).size > 1);
  view.x =
    [x, view.x, ...spare, ...longest].find((name) =>
      dims.includes(cube.coordinates.get(name)?.dims[0]),
    ) ?? null;
  view.hue = dims.includes(hue) && hue !== xDim(cube, view) ? hue : null;
}

function firstView(cube) {
  const { y, x, hue } = cube.start;
  const held = new Map([...cube.dims.values()].map((dim) => [dim.name, dim.held]));
  return { ys: [y], x, hue, wanted: { x, hue }, held, logX: {}, logY: null };
}

/** What page.js keeps over a reload. Places go by value, since a new run may have grown an axis. */
function savedView(cube, view) {
  const held = [...view.held].map(([dim, index]) => [
    dim,
    cube.coordinates.get(dim).written[index],
  ]);
  return JSON.stringify({ ...view, held });
}

/** As much of a saved view as this cube still has. */
function restoredView(cube, text) {
  const first = firstView(cube);
  const saved = JSON.parse(text);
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

/** Of two variables, the one that the other is compared with: a formula, or else the second. */
function referenceOf(cube, view) {
  if (view.ys.length < 2) return null;
  return view.ys.findLast((name) => !cube.variables.get(name).measured) ?? view.ys[1];
}

/** One point of a variable's curve, with the lines of text that pointing at it shows. */
function pointOf(cube, view, name, line, index) {
  const across = cube.coordinates.get(view.x);
  const place = placeOf(cube, view, line, index);
  const [y, error, low, high] = cube
    .withErrors(name)
    .map((variable) => cube.number(variable, place));
  const flags = cube.flags(cube.variables.get(name), place);
  const other = cube.variables.get(view.ys.find((each) => each !== name));

  const text = [`${name} = ${formatted(y)}`];
  if (!Number.isNaN(error)) text.push(`± ${formatted(error, 3)} (standard error)`);
  if (!Number.isNaN(low) || !Number.isNaN(high))
    text.push(`interval ${formatted(low, 4)} to ${formatted(high, 4)}`);
  if (other) text.push(`${other.name} = ${formatted(cube.number(other, place))}`);
  if (across) text.push(cube.describe(xDim(cube, view), index));
  if (view.hue) text.push(cube.describe(view.hue, line));
  for (const meaning of flags) text.push(`Flagged: ${meaning}`);
  if (other) {
    for (const meaning of cube.flags(other, place))
      text.push(`${other.name} is flagged: ${meaning}`);
  }
  const x = across?.numeric ? Number(plain(across, index)) : index;
  return { x, y, error, flags, text };
}

function curveName(cube, view, name, line) {
  if (!view.hue) return name;
  const where = cube.describe(view.hue, line);
  return view.ys.length > 1 ? `${name}, ${where}` : where;
}

/** A curve for each variable and line, with the points that have a value. */
function curvesOf(cube, view) {
  const lines = shownLines(cube, view);
  const ordered =
    view.hue && cube.coordinates.get(view.hue).numeric && lines.length > MOST_UNORDERED_LINES;
  const palette = ordered ? spread(ORDERED, lines.length) : PALETTE;
  const curves = [];
  for (const [variableIndex, name] of view.ys.entries()) {
    for (const [lineIndex, line] of lines.entries()) {
      const points = positions(cube, xDim(cube, view)).map((index) =>
        pointOf(cube, view, name, line, index),
      );
      curves.push({
        name: curveName(cube, view, name, line),
        isReference: name === referenceOf(cube, view),
        isMeasured: cube.variables.get(name).measured,
        colour: palette[view.hue ? lineIndex : variableIndex],
        points: points.filter((point) => !Number.isNaN(point.y)).sort((a, b) => a.x - b.x),
      });
    }
  }
  return curves.filter((curve) => curve.points.length);
}

/** The default figure's rule: positive values that span `ratio`, and are not evenly spaced. */
function wantsLog(values, ratio) {
  const sorted = [...new Set(values.filter(Number.isFinite))].sort((a, b) => a - b);
  const step = sorted[1] - sorted[0];
  const even =
    sorted.length > 2 &&
    sorted.slice(1).every((value, i) => Math.abs(value - sorted[i] - step) < 1e-5 * step);
  return sorted.length > 1 && sorted[0] > 0 && sorted.at(-1) / ratio >= sorted[0] && !even;
}

// What a view gives: a chart, a table and an entry of the config

/** Plotly reads some HTML in its labels. */
const escaped = (text) =>
  text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

/** A reference is broad and pale, so that a curve which agrees with it still shows inside it. */
function lookOf({ isReference, isMeasured, colour, points }, compared, joined) {
  if (isReference) {
    const marker = { color: colour, size: 14, symbol: "square" };
    return {
      mode: joined && points.length > 1 ? "lines" : "markers",
      line: { color: colour, width: 8 },
      marker,
      opacity: 0.3,
    };
  }
  let mode = "lines+markers";
  if (joined && points.length > MARKED_POINTS) mode = "lines";
  else if (!joined || (compared && isMeasured)) mode = "markers";
  return { mode, line: { color: colour, width: 1.8 }, marker: { color: colour } };
}

/** Points as Plotly takes them. */
const columnsOf = (points) => ({ x: points.map((p) => p.x), y: points.map((p) => p.y) });

/** A trace for each curve, and one for each flag that is raised. */
function tracesOf(cube, view, curves) {
  const across = cube.coordinates.get(view.x);
  const all = curves.flatMap((curve) => curve.points);
  const traces = curves.map((curve) => {
    const { name, colour, points } = curve;
    const bars = points.map((p) => (Number.isFinite(p.error) ? 2 * p.error : 0));
    return {
      ...columnsOf(points),
      name: escaped(name),
      ...lookOf(curve, view.ys.length > 1, across?.numeric),
      error_y: {
        visible: bars.some(Boolean),
        array: bars,
        color: colour,
        width: 0,
        thickness: 1.3,
      },
      hovertext: points.map((p) => p.text.map(escaped).join("<br>")),
      hoverinfo: "text",
    };
  });
  for (const { meaning, symbol } of cube.marks) {
    const flagged = all.filter((p) => p.flags.includes(meaning));
    const marker = { symbol, size: 15, color: FLAGGED, line: { width: 2 } };
    if (flagged.length)
      traces.push({
        ...columnsOf(flagged),
        name: escaped(meaning),
        mode: "markers",
        marker,
        hoverinfo: "skip",
      });
  }
  return traces;
}

function axisLayout(log, values) {
  // Within three decades, powers of ten alone are too few to read a scale by.
  const ratio = Math.max(...values) / Math.min(...values);
  const few = log && 5 < ratio && ratio < 1000;
  const ticks = few
    ? { tickmode: "linear", dtick: "D2", tickformat: "~g" }
    : { exponentformat: "power" };
  return {
    type: log ? "log" : "linear",
    zeroline: false,
    showline: true,
    automargin: true,
    ...ticks,
  };
}

function categoryTicks(cube, view, width) {
  const across = cube.coordinates.get(view.x);
  const places = positions(cube, xDim(cube, view));
  const tickvals = spread(places, Math.floor(width / CATEGORY_PIXELS));
  const shortened = (name) =>
    name.length > CATEGORY_CHARACTERS ? `…${name.slice(1 - CATEGORY_CHARACTERS)}` : name;
  const ticktext = tickvals.map((index) =>
    across ? escaped(shortened(label(across, index))) : "",
  );
  return { tickvals, ticktext, range: [-0.5, places.length - 0.5] };
}

function draw(canvas, cube, view, curves, logs) {
  const traces = tracesOf(cube, view, curves);
  const all = columnsOf(curves.flatMap((curve) => curve.points));
  const xaxis = { ...axisLayout(logs.x, all.x), title: { text: escaped(view.x ?? "") } };
  const fewWholeNumbers = all.x.every((x) => Number.isInteger(x) && Math.abs(x - all.x[0]) < 10);
  if (!cube.coordinates.get(view.x)?.numeric) {
    Object.assign(xaxis, categoryTicks(cube, view, canvas.clientWidth));
  } else if (!logs.x && fewWholeNumbers) {
    xaxis.dtick = 1;
  }
  const layout = {
    xaxis,
    yaxis: axisLayout(logs.y, all.y),
    width: canvas.clientWidth,
    height: 420,
    margin: { l: 40, r: 10, t: 28, b: 40 },
    showlegend: traces.length > 1,
    legend: { orientation: "h", yref: "container", y: 0, yanchor: "bottom" },
    hoverlabel: { bgcolor: "white", align: "left" },
    dragmode: HAS_MOUSE ? "zoom" : false,
  };
  const modeBarButtons = [["zoom2d", "pan2d", "resetScale2d"]];
  return Plotly.react(canvas, traces, layout, {
    modeBarButtons,
    displaylogo: false,
    displayModeBar: HAS_MOUSE ? "hover" : false,
  });
}

/** Text that a spreadsheet will not run as a formula, as from Python's `spreadsheet_text`. */
function spreadsheetText(text) {
  const startsFormula = /^([\t\r]|\s*[=+\-@])/.test(text);
  const isSignedNumber = /^[+-](\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i.test(text);
  return startsFormula && !isSignedNumber ? `'${text}` : text;
}

/** Every cell of the slice that has a value, with all its digits. */
function csv(cube, view) {
  const dims = freeDims(cube, view);
  const keys = [...cube.coordinates.values()].filter((c) =>
    c.dims.every((dim) => dims.includes(dim)),
  );
  const variables = [...new Set(view.ys.flatMap((name) => cube.withErrors(name)).filter(Boolean))];
  const flagged = variables.filter(
    (variable) => variable.flags.length && view.ys.includes(variable.name),
  );
  const rows = positions(cube, view.hue)
    .flatMap((line) =>
      positions(cube, xDim(cube, view)).map((index) => placeOf(cube, view, line, index)),
    )
    .filter((place) => variables.some((variable) => !Number.isNaN(cube.number(variable, place))))
    .map((place) => [
      ...keys.map((c) => spreadsheetText(plain(c, cube.offset(c, place)))),
      ...variables.map((variable) =>
        String(cube.number(variable, place)).replace("Infinity", "inf"),
      ),
      ...flagged.map((variable) => cube.flags(variable, place).join("; ")),
    ]);
  const header = [...keys, ...variables]
    .map((item) => item.name)
    .concat(flagged.map((variable) => `${variable.name}_flag`));
  const field = (text) => (/[",\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text);
  return [header.map(spreadsheetText), ...rows]
    .map((row) => `${row.map(field).join(",")}\n`)
    .join("");
}

const figureName = (cube, view) =>
  `${cube.sweep}_${view.ys[0]}`.replace(/[^\p{L}\p{N}_]/gu, "_").slice(0, 60);

/** Text as YAML, with quotes unless it is a plain word. */
function yamlText(text) {
  const isPlain = /^[A-Za-z]\w*$/.test(text) && !/^(true|false|null|yes|no|on|off)$/i.test(text);
  return isPlain ? text : JSON.stringify(text);
}

/** The `axis: values` entries of the view's slice, for the axes that it does not show whole. */
function sliceEntries(cube, view) {
  const lines = shownLines(cube, view);
  const entries = [];
  for (const dim of freeDims(cube, view)) {
    const { whole } = cube.dims.get(dim);
    const { written } = cube.coordinates.get(dim);
    if (whole === 1 || dim === xDim(cube, view)) continue;
    if (dim !== view.hue) {
      entries.push(`${yamlText(dim)}: ${written[view.held.get(dim)]}`);
    } else if (lines.length < whole) {
      entries.push(`${yamlText(dim)}: [${lines.map((line) => written[line]).join(", ")}]`);
    }
  }
  return entries;
}

/** The lines of `plots:` that draw this view. */
function configEntry(cube, view, logs) {
  const names = view.ys.map(yamlText).join(", ");
  const slice = sliceEntries(cube, view);
  const keys = [`sweep: ${yamlText(cube.sweep)}`];
  keys.push(view.ys.length > 1 ? `y: [[${names}]]` : `y: ${names}`);
  if (view.x) keys.push(`x: ${yamlText(view.x)}`);
  if (view.hue) keys.push(`hue: ${yamlText(view.hue)}`);
  if (slice.length) keys.push(`slice: {${slice.join(", ")}}`);
  if (cube.coordinates.get(view.x)?.numeric) keys.push(`xscale: ${logs.x ? "log" : "linear"}`);
  keys.push(`yscale: ${logs.y ? "log" : "linear"}`);
  const heading = ["plots:", `  ${yamlText(figureName(cube, view))}:`];
  return [...heading, ...keys.map((key) => `    ${key}`)].join("\n");
}

// The controls

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

/** `choices` are pairs of a value and its text. */
function menu(name, title, choices, chosen, choose, className = "") {
  const options = choices.map(([value, text]) =>
    element("option", { selected: value === chosen }, text),
  );
  const select = element(
    "select",
    { name, onchange: () => choose(choices[select.selectedIndex][0]) },
    ...options,
  );
  return element("label", { className }, title, select);
}

/** The menus for this view. Each changes the view, and then calls `update`. */
function controls(cube, view, logs, update) {
  const parts = [];
  function addMenu(name, title, choices, chosen, change, className) {
    const choose = (value) => {
      change(value);
      update();
    };
    parts.push(menu(name, title, choices, chosen, choose, className));
  }
  const named = (names) => names.map((name) => [name, name]);

  const isError = (name) => name.endsWith("_se") && cube.variables.has(name.replace(/_se$/, ""));
  const variables = named([...cube.variables.keys()].filter((name) => !isError(name)));
  const [first, second = null] = view.ys;
  const setYs = (...ys) => (view.ys = [...new Set(ys.filter(Boolean))]);
  addMenu("y", "Variable", variables, first, (name) => setYs(name, view.ys[1]), "wide");
  const orNothing = [[null, "nothing"], ...variables];
  addMenu("compare", "Compare with", orNothing, second, (name) => setYs(view.ys[0], name), "wide");

  const along = xDim(cube, view);
  const varying = freeDims(cube, view).filter(
    (dim) => cube.dims.get(dim).size > 1 || dim === along,
  );
  const others = varying.filter((dim) => dim !== along);
  if (view.x) {
    const coordinates = varying.flatMap((dim) => cube.along(dim).map((c) => c.name));
    addMenu("x", "x axis", named(coordinates), view.x, (x) => (view.wanted.x = x));
  }
  const hues = [[null, "one line"], ...named(others)];
  addMenu("hue", "A line for each", hues, view.hue, (dim) => (view.wanted.hue = dim));

  const scales = [
    [false, "linear"],
    [true, "log"],
  ];
  if (cube.coordinates.get(view.x)?.numeric) {
    addMenu("xscale", "x scale", scales, logs.x, (log) => (view.logX[view.x] = log));
  }
  addMenu("yscale", "y scale", scales, logs.y, (log) => (view.logY = log));

  const held = others.filter((dim) => dim !== view.hue);
  if (held.length) parts.push(element("h4", {}, "Held at"));
  for (const dim of held) {
    const coordinates = cube.along(dim);
    const title = coordinates.map((c) => c.name).join(", ");
    const text = (index) => coordinates.map((c) => label(c, index)).join(", ");
    const choices = positions(cube, dim).map((index) => [index, text(index)]);
    const hold = (index) => view.held.set(dim, index);
    addMenu(`held ${dim}`, title, choices, view.held.get(dim), hold);
  }
  return parts;
}

function remarks(cube, view, points, drawn) {
  const lines = shownLines(cube, view).length;
  const all = positions(cube, view.hue).length;
  const hidden = points.length - drawn.length;
  const sentences = [];
  if (!points.length) sentences.push("No cell of this slice has a value.");
  if (view.ys.length > 1) sentences.push(`The broad, pale marks are ${referenceOf(cube, view)}.`);
  if (drawn.some((p) => p.error > 0)) sentences.push("Bars are ±2 standard errors.");
  if (lines < all)
    sentences.push(`The lines are ${lines} of ${all} values of ${view.hue}; the CSV has them all.`);
  if (hidden)
    sentences.push(
      `Not drawn: ${hidden} of ${points.length} values, which are infinite, or not positive on a log scale.`,
    );
  return sentences.join(" ");
}

function thinning(cube) {
  const thin = [...cube.dims.values()].filter((dim) => dim.size < dim.whole);
  if (!thin.length) return null;
  const kept = thin.map(
    (dim) =>
      `${dim.size.toLocaleString("en")} of ${dim.whole.toLocaleString("en")} values of ${dim.name}`,
  );
  const text = ` The chart and its CSV have ${kept.join(", and ")}, evenly spaced. All are in cubes/${cube.sweep}.nc.`;
  return element(
    "p",
    { className: "box note thinned" },
    element("b", {}, "This cube is thinned."),
    text,
  );
}

function explore(details) {
  const cube = new Cube(JSON.parse(details.querySelector("script").textContent));
  const view = details.dataset.view ? restoredView(cube, details.dataset.view) : firstView(cube);
  const menus = element("div", { className: "controls" });
  const about = element("p", { className: "about" });
  const canvas = element("div", { className: "chart" });
  const notes = element("p", { className: "remarks" });
  const config = element("pre", { className: "entry" });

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
  details.append(
    element(
      "div",
      { className: "panel" },
      menus,
      element("div", {}, thinning(cube), about, canvas, notes, actions, config),
    ),
  );

  // Plotly would take a swipe for a drag, and stop the page from scrolling. A tap still reaches
  // it, as a mouse's events.
  canvas.addEventListener("touchstart", (event) => event.stopPropagation(), {
    capture: true,
    passive: true,
  });

  about.textContent = "Loading…";
  let latest = 0;
  async function update() {
    const turn = ++latest;
    details.ariaBusy = "true";
    chooseAxes(cube, view);
    details.dataset.view = savedView(cube, view);
    await Promise.all([loadPlotly(), ...view.ys.map((name) => cube.load(name))]);
    if (turn !== latest) return; // A later choice has overtaken this one.
    const curves = curvesOf(cube, view);
    const points = curves.flatMap((curve) => curve.points);
    const logs = {
      x:
        Boolean(cube.coordinates.get(view.x)?.numeric) &&
        (view.logX[view.x] ??
          wantsLog(
            points.map((p) => p.x),
            LOG_X_RATIO,
          )),
      y:
        view.logY ??
        wantsLog(
          points.map((p) => p.y),
          LOG_Y_RATIO,
        ),
    };
    const drawable = (p) => Number.isFinite(p.y) && (!logs.x || p.x > 0) && (!logs.y || p.y > 0);
    const focused = menus.contains(document.activeElement) && document.activeElement.name;
    menus.replaceChildren(...controls(cube, view, logs, update));
    [...menus.querySelectorAll("select")].find((select) => select.name === focused)?.focus();
    about.textContent = view.ys.map((name) => cube.variables.get(name).about || name).join("; ");
    notes.textContent = remarks(cube, view, points, points.filter(drawable));
    config.textContent = configEntry(cube, view, logs);
    copy.textContent = "Copy the plots: entry";
    await draw(
      canvas,
      cube,
      view,
      curves.map((curve) => ({ ...curve, points: curve.points.filter(drawable) })),
      logs,
    );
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
