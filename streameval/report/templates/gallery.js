// Flat pictures of one scene, for each method: error maps and trajectories, with their scales.
function showGallery({ board, table, ranking, scene, means }) {
  const pictures = board.pictures[scene]?.methods;
  if (!pictures) {
    return fill("gallery", html("p", { class: "help" }, "This scene's pictures were left out, to keep the page small enough to mail."));
  }
  const methods = ranking.filter((method) => pictures[method] && !pictures[method].cloud);
  const scales = new Map(methods.map((method) => [JSON.stringify(pictures[method].scale), pictures[method].scale]));
  const figure = (method) => html("figure", {},
    html("figcaption", {}, html("b", {}, board.methods[method]), table.cells[method][means + scene].text),
    pictures[method].lines ? trajectories(pictures[method].lines, board.is_metric)
      : html("img", { src: `data:image/png;base64,${blobs[pictures[method].png]}`, alt: pictures[method].caption }),
    html("p", { class: "help" }, pictures[method].caption));
  fill("gallery",
    [...scales.values()].map((scale) => html("div", { class: "legend" },
      scale ? colourScale(scale) : [stroke("truth", "truth"), stroke("estimate", "estimate"), "seen along the truth's thinnest axis"])),
    html("div", { class: "pictures" }, methods.map(figure)),
    !pictures.some(Boolean) && html("p", { class: "help" }, "No result of this scene has a picture."));
}

function colourScale({ most, unit, grey }) {
  const [good, bad, unknown] = style.map_colours.map((colour) => `rgb(${colour})`);
  return [
    html("span", { class: "scale" }, "0", html("i", { style: `background: linear-gradient(90deg, ${good}, ${bad})` }), `${most} ${unit}`),
    swatch(unknown, grey),
    swatch("#fff; outline: 1px solid #c5cad3", "no truth"),
  ];
}

// The truth sets the frame, so that all methods have one scale.
function trajectories(lines, isMetric) {
  const paths = Object.entries(lines).map(([name, blob]) => [name, [...new Float32Array(bytesOf(blob).buffer)]]);
  const [xs, ys] = [0, 1].map((axis) => paths[0][1].filter((_, n) => n % 2 === axis));
  const [[left, right], [bottom, top]] = [xs, ys].map((values) => [Math.min(...values), Math.max(...values)]);
  const pixel = Math.max((right - left) / 240, (top - bottom) / 150) || 0.01;
  const placed = (value, n) => (n % 2 ? 95 - (value - (bottom + top) / 2) / pixel : 150 + (value - (left + right) / 2) / pixel);
  const bar = roundStep(90 * pixel);
  return svg("svg", { viewBox: "0 0 300 210", role: "img", "aria-label": "True and estimated trajectories" },
    paths.map(([, path], n) => svg("polyline", { class: n ? "estimate" : "truth", points: path.map(placed).join(" ") })),
    svg("path", { class: "bar", d: `M10 196v4h${bar / pixel}v-4` }),
    svg("text", { x: 16 + bar / pixel, y: 202 }, isMetric ? length(bar) : `${plain(bar)} GT units`));
}
