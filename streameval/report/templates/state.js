// What is shown is a function of the address's fragment, so every view can be linked.
const { boards, blobs, skipped, style } = JSON.parse(byId("data").textContent);
let link = new URLSearchParams(location.hash.slice(1));

const bytesOf = (blob) => Uint8Array.from(atob(blobs[blob]), (letter) => letter.charCodeAt(0));
const linked = (name, names, otherwise = 0) =>
  names.includes(link.get(name)) ? names.indexOf(link.get(name)) : otherwise;

function linkedNumber(name, otherwise, least, most) {
  const number = parseFloat(link.get(name));
  return Number.isFinite(number) ? Math.min(Math.max(number, least), most) : otherwise;
}

// Whatever the link lacks, or names wrongly, is as the report's options chose it.
function viewOf(board) {
  const named = (name) => board.metrics.find((metric) => metric.name === name);
  const metric = named(link.get("metric")) ?? named(board.opening.metric);
  const at = (tolerance) => metric.tables.find((table) => table.tolerance === tolerance);
  const table = at(parseFloat(link.get("tolerance"))) ?? at(board.opening.tolerance) ?? metric.tables[0];
  const baseline = board.methods.indexOf(board.baseline);
  const rank = (method) => table.cells[method][0].rank ?? board.methods.length + 1;
  const ranking = [...board.methods.keys()].sort((a, b) => rank(a) - rank(b));
  const scene = linked("scene", board.scenes);
  const method = linked("method", board.methods, ranking.find((one) => one !== baseline) ?? 0);
  const means = board.columns.length - board.scenes.length;
  return { board, metric, table, baseline, ranking, scene, method, means };
}

const currentView = () => viewOf(boards[linked("benchmark", boards.map((board) => board.name))]);

function remember(changes) {
  for (const [name, value] of Object.entries(changes)) {
    if (value === null) link.delete(name);
    else link.set(name, value);
  }
  history.replaceState(null, "", `#${link}`);
}

// Showing rebuilds the buttons, so the keyboard's focus is handed to the successor.
function choose(changes) {
  const holder = document.activeElement.parentElement?.closest("[id]");
  const buttons = () => [...(holder?.querySelectorAll("button") ?? [])];
  const place = buttons().indexOf(document.activeElement);
  remember(changes);
  show();
  buttons()[place]?.focus({ preventScroll: true });
}
