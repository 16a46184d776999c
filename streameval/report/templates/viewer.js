// The 3D view of a result's sample, drawn by plotly.js. pictures/cloud_views.py defines its terms.
const NO_VIEWPOINT = { up: null, azimuth: null, elevation: null, zoom: null, cut: null };
const [LEAST_ZOOM, MOST_ZOOM] = [0.3, 20];
const EYE_DISTANCE = 1.12; // at zoom 1, in diameters of the truth
const DEGREE = Math.PI / 180;
let isInSight = false, isDrawing = false, isStale = false, resets = 0;

function viewerOf(view) {
  const pictures = view.board.pictures[view.scene];
  if (!pictures?.viewpoint) return null;
  const { viewpoint, bounds, radius, methods } = pictures;
  const colours = Object.keys(style.colourings).filter((name) => name !== "gain" || view.baseline >= 0);
  const up = style.ups[linked("up", style.ups, style.ups.indexOf(viewpoint.up))];
  const corners = bounds.map((corner) => upright(corner, up));
  return {
    colours, up, radius,
    cloud: methods[view.method]?.cloud,
    base: methods[view.baseline]?.cloud,
    colour: colours[linked("colour", colours)],
    low: corners[0].map((value, axis) => Math.min(value, corners[1][axis])),
    high: corners[0].map((value, axis) => Math.max(value, corners[1][axis])),
    azimuth: linkedNumber("azimuth", viewpoint.azimuth, -360, 360),
    elevation: linkedNumber("elevation", viewpoint.elevation, -89, 89),
    zoom: linkedNumber("zoom", 1, LEAST_ZOOM, MOST_ZOOM),
    cut: linkedNumber("cut", viewpoint.cut, 5, 100),
  };
}

function upright(cell, up) {
  const axis = "xyz".indexOf(up.at(-1)), sign = up.startsWith("-") ? -1 : 1;
  const centred = (n) => cell[(axis + n) % 3] - style.cells / 2;
  return [centred(1), sign * centred(2), sign * centred(0)];
}

function showViewer(view) {
  const viewer = viewerOf(view);
  byId("viewer").hidden = !viewer;
  if (!viewer) return;
  const { board, table, means, scene } = view;
  fill("view-methods", view.ranking.map((method) =>
    toggle(method === view.method, () => choose({ method: board.methods[method] }),
      html("span", {}, board.methods[method]), html("span", {}, table.cells[method][means + scene].text))));
  fill("colours", toggles("Colour", viewer.colours.map((colour) =>
    toggle(colour === viewer.colour, () => choose({ colour }), style.colourings[colour].label))));
  const tolerances = table.length ? [] : (viewer.cloud?.tolerances ?? []); // else the page's bar has them
  fill("view-tolerances", tolerances.length > 1 && toggles("Tolerance", tolerances.map((tolerance) =>
    toggle(tolerance === toleranceOf(view, viewer.cloud), () => choose({ tolerance }), length(tolerance)))));
  offer("up", style.ups, style.ups.indexOf(viewer.up));
  byId("cut").value = 100 - viewer.cut;
  redraw();
}

// One drawing at a time, and always of the latest choice.
async function redraw() {
  isStale = true;
  if (isDrawing || !isInSight) return;
  isDrawing = true;
  byId("stage").setAttribute("aria-busy", true);
  try {
    while (isStale) {
      await new Promise((resume) => requestAnimationFrame(() => setTimeout(resume))); // the tables come first
      isStale = false;
      await draw(currentView());
    }
  } finally {
    isDrawing = false;
    byId("stage").setAttribute("aria-busy", false);
  }
}

let knownWebGl;
const hasWebGl = () => (knownWebGl ??= Boolean(html("canvas").getContext("webgl")));

// A table without a tolerance, or with one that the job lacks, gets the nearest.
function toleranceOf({ table }, cloud) {
  const wanted = table.tolerance ?? linkedNumber("tolerance", 0.02, 0, Infinity);
  return cloud.tolerances.reduce((a, b) => (Math.abs(b - wanted) < Math.abs(a - wanted) ? b : a));
}

function obstacle(view, { cloud, base, colour }) {
  const { board, method, scene } = view;
  if (!hasWebGl()) return "The 3D view needs WebGL, which this browser lacks or has turned off. The rest of the page works without it.";
  if (!cloud) return `${board.methods[method]} has no sample of this scene. ${board.jobs[method][scene].error ?? ""}`;
  if (colour !== "gain") return null;
  if (method === view.baseline) return `${board.baseline} is the baseline. Choose another method.`;
  if (!base) return `The baseline, ${board.baseline}, has no sample of this scene.`;
  const isComparable = base.truth.cells === cloud.truth.cells && base.tolerances.includes(toleranceOf(view, cloud));
  return isComparable ? null : `${board.baseline} was scored on other points of the truth, or at other tolerances.`;
}

async function draw(view) {
  const viewer = viewerOf(view);
  if (!viewer) return;
  const message = obstacle(view, viewer);
  byId("cloud").style.visibility = message ? "hidden" : "";
  if (message) {
    fill("view-legend");
    fill("view-help");
    return fill("view-message", message);
  }
  if (!window.Plotly) document.head.append(html("script", {}, byId("plotly").textContent));

  const tolerance = toleranceOf(view, viewer.cloud);
  const colouring = style.colourings[viewer.colour];
  const groups = await classedPoints(viewer, tolerance);
  const isFirst = !byId("cloud").data;
  await Plotly.react("cloud", groups.map((points, n) => trace(viewer, points, colouring.classes[n][1])),
    layout(viewer, view), { displayModeBar: false, responsive: true });
  if (isFirst) byId("cloud").on("plotly_relayout", rememberCamera);
  fill("view-message");
  describe(view, viewer, tolerance, groups);
}

async function inflated(blob) {
  const stream = new Blob([bytesOf(blob)]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

async function verdicts(cloud, side, tolerance) {
  const place = cloud.tolerances.indexOf(tolerance);
  return (await inflated(cloud[side].states)).map((state) => (state >> 1 <= place ? 0 : state & 1 ? 1 : 2));
}

// For each class of the colouring, its points below the cut.
async function classedPoints({ cloud, base, colour, up, low, high, cut }, tolerance) {
  const { side, classes } = style.colourings[colour];
  const planes = await inflated(cloud[side].cells);
  const own = await verdicts(cloud, side, tolerance);
  const others = colour === "gain" && (await verdicts(base, side, tolerance));
  const ceiling = cut < 100 ? low[2] + (cut / 100) * (high[2] - low[2]) : Infinity;
  const groups = classes.map(() => []);
  const edge = style.cells;
  let number = 0;
  own.forEach((verdict, n) => {
    for (let byte = 0; byte < 4; byte++) number += planes[byte * own.length + n] << (8 * byte);
    const point = upright([Math.floor(number / edge ** 2), Math.floor(number / edge) % edge, number % edge], up);
    if (point[2] <= ceiling) groups[others ? style.gain_classes[verdict][others[n]] : verdict]?.push(point);
  });
  return groups;
}

function trace({ low, high, zoom }, points, colour) {
  const [x, y, z] = [0, 1, 2].map((axis) => points.map((point) => point[axis]));
  const paler = [1, 3, 5].map((at) => Math.round(255 - (1 - style.fade) * (255 - parseInt(colour.slice(at, at + 2), 16))));
  const shading = high[2] - low[2] > 8
    ? { color: z, cmin: low[2], cmax: high[2], colorscale: [[0, `rgb(${paler})`], [1, colour]] }
    : { color: colour };
  const size = (Math.min(byId("cloud").clientWidth, byId("cloud").clientHeight) / 370) * Math.sqrt(zoom);
  return { type: "scatter3d", mode: "markers", hoverinfo: "skip", x, y, z, marker: { size, symbol: "square", ...shading } };
}

function layout({ radius, azimuth, elevation, zoom, up }, { board, scene }) {
  const axis = { visible: false, showspikes: false, range: [-style.cells / 2, style.cells / 2] };
  const edge = style.cells / (2 * radius);
  const distance = eyeDistance() / zoom, level = distance * Math.cos(elevation * DEGREE);
  const eye = { x: level * Math.cos(azimuth * DEGREE), y: level * Math.sin(azimuth * DEGREE), z: distance * Math.sin(elevation * DEGREE) };
  const place = JSON.stringify([board.name, scene, up, resets]);
  const center = (byId("cloud").layout?.meta === place && byId("cloud").layout.scene.camera.center) || { x: 0, y: 0, z: 0 };
  for (const name in eye) eye[name] += center[name];
  return {
    meta: place, showlegend: false, margin: { l: 0, r: 0, t: 0, b: 0 },
    scene: {
      xaxis: { ...axis }, yaxis: { ...axis }, zaxis: { ...axis }, dragmode: "turntable", hovermode: false,
      aspectmode: "manual", aspectratio: { x: edge, y: edge, z: edge }, camera: { eye, center, up: { x: 0, y: 0, z: 1 } },
    },
  };
}

// A narrow view needs the eye farther off.
const eyeDistance = () => EYE_DISTANCE * Math.max(1, 1.3 * byId("cloud").clientHeight / byId("cloud").clientWidth);

function rememberCamera({ "scene.camera": camera }) {
  if (!camera) return;
  const [x, y, z] = [..."xyz"].map((axis) => camera.eye[axis] - camera.center[axis]);
  remember({
    azimuth: Math.round(Math.atan2(y, x) / DEGREE),
    elevation: Math.round(Math.atan2(z, Math.hypot(x, y)) / DEGREE),
    zoom: plain(eyeDistance() / Math.hypot(x, y, z), 3),
  });
}

function describe({ board, method, scene }, { colour, cloud, low, high }, tolerance, groups) {
  const { side, classes, label } = style.colourings[colour];
  const against = colour === "gain" ? ` against ${board.baseline}` : "";
  const size = high.map((value, axis) => plain((value - low[axis]) * cloud.cell, 2)).join(" × ");
  fill("view-legend",
    html("b", {}, `${board.methods[method]} on ${board.scenes[scene]}: ${label.toLowerCase()} at ${length(tolerance)}${against}`),
    classes.map(([words, paint], n) => (n < 2 || groups[n].length > 0) && swatch(paint, words)));
  fill("view-help",
    `${groups.flat().length.toLocaleString("en")} sampled points of the ${side}; lower ones are paler. The truth spans ${size} m. `,
    html("span", { class: "on-screen" }, "Drag to turn, scroll to zoom, right-drag to move."));
}

function zoomBy(factor) {
  choose({ zoom: plain(Math.min(Math.max(viewerOf(currentView()).zoom * factor, LEAST_ZOOM), MOST_ZOOM), 3) });
}

function resetViewpoint() {
  resets += 1;
  choose(NO_VIEWPOINT);
}

new IntersectionObserver((entries) => {
  isInSight = entries.at(-1).isIntersecting;
  if (isInSight && isStale) redraw();
}).observe(byId("stage"));
