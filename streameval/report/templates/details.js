// What lies behind one figure of the leaderboard.
const facts = (pairs) => html("dl", {}, pairs.map(([name, value]) => [html("dt", {}, name), html("dd", {}, value)]));
const alerts = (kind, texts) => texts.map((text) => html("p", { class: `alert ${kind}` }, text));

function showDetails(view, method, column) {
  const { board, table } = view;
  const cell = table.cells[method][column.place];
  const dialog = byId("details");
  fill("details",
    html("div", { class: "heading" },
      html("h2", {}, `${board.methods[method]} · ${column.heading}`),
      html("div", { class: "actions" }, html("button", { click: () => dialog.close() }, "Close"))),
    html("p", {}, `${table.title} `, html("b", {}, cell.text),
      cell.difference && `, ${cell.difference} from ${board.baseline}`),
    column.isMean ? meanDetails(view, method, column) : jobDetails(view, method, column.scene));
  dialog.showModal();
}

function meanDetails({ board, table, means }, method, column) {
  const scenes = board.columns[column.place].scenes.map((name) => {
    const scene = board.scenes.indexOf(name);
    const { error, warnings } = board.jobs[method][scene];
    return [name, [table.cells[method][means + scene].text, alerts("failed", present([error])), alerts("", warnings ?? [])]];
  });
  return [html("h3", {}, `The benchmark's own mean over ${count(scenes.length, "scene")}`), facts(scenes)];
}

function jobDetails({ board }, method, scene) {
  const job = board.jobs[method][scene];
  if (!job.inputs) return alerts("failed", [job.error ?? "There is no current result."]);
  const settings = Object.entries(job.settings).filter(([name, value]) => value !== null && name !== "tolerances");
  const look = () => {
    byId("details").close();
    choose({ ...(scene === currentView().scene ? {} : NO_VIEWPOINT), scene: board.scenes[scene], method: board.methods[method] });
    byId("errors").scrollIntoView();
  };
  return [
    alerts("", job.warnings),
    job.other_rules.length > 0 && alerts("", [`Scored with a different ${job.other_rules.join(", ")}, so it has no rank.`]),
    board.pictures[scene]?.methods[method] &&
      html("div", { class: "actions" }, html("button", { click: look }, "Show where the errors are")),
    html("h3", {}, "Job"),
    facts(present([job.tolerances]).map((lengths) => ["tolerances", lengths]).concat([
      ...Object.entries(job.inputs),
      ["coverage", `${job.coverage_is_bound ? "at most " : ""}${Math.floor(1000 * job.coverage + 1e-9) / 10} %`],
      ["scored by", `streameval ${job.version}`],
    ])),
    html("h3", {}, "Settings"),
    facts(settings.map(([name, value]) => [name, typeof value === "string" ? value : JSON.stringify(value)])),
  ];
}
