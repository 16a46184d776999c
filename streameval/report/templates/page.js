// The page's frame, and what its fixed controls do.
function show() {
  const view = currentView();
  showFrame(view);
  showBoard(view);
  showGains(view);
  offer("scene", view.board.scenes, view.scene);
  showViewer(view);
  showGallery(view);
  showCurves(view);
}

function showFrame({ board, metric, table }) {
  const versions = new Set(present(board.jobs.flat().map((job) => job.version)));
  const openBoard = (one) => {
    link = new URLSearchParams();
    choose({ benchmark: one.name });
  };
  fill("title", board.name || "Results");
  fill("summary", `${count(board.methods.length, "method")} on ${count(board.scenes.length, "scene")}, by the ${board.protocol} protocol`);
  fill("scorers", versions.size > 0 && `Scored by streameval ${[...versions].join(" and ")}.`);
  fill("benchmarks", boards.length > 1 &&
    toggles("Benchmark", boards.map((one) => toggle(one === board, () => openBoard(one), one.name))));
  fill("metrics", toggles("Score", board.metrics.map((one) =>
    toggle(one === metric, () => choose({ metric: one.name }), one.label))));
  fill("tolerances", table.length && toggles("Tolerance", metric.tables.map((one) =>
    toggle(one === table, () => choose({ tolerance: one.tolerance }),
      one.length, flips(board, metric, one) && html("span", { class: "flips", title: "The ranking changes here" }, "⇅")))));
}

const on = (id, event, act) => byId(id).addEventListener(event, ({ target }) => act(target));
on("copy-table", "click", () => copy(delimited(currentView(), "\t")));
on("copy-latex", "click", () => copy(currentView().table.latex));
on("download", "click", download);
on("scene", "change", (menu) => choose({ ...NO_VIEWPOINT, scene: currentView().board.scenes[menu.selectedIndex] }));
on("over", "change", (menu) => choose({ over: menu.selectedIndex }));
on("up", "change", (menu) => choose({ up: menu.value }));
on("cut", "input", (slider) => {
  remember({ cut: 100 - slider.value });
  redraw();
});
on("zoom-in", "click", () => zoomBy(1.4));
on("zoom-out", "click", () => zoomBy(1 / 1.4));
on("reset", "click", resetViewpoint);
byId("details").addEventListener("click", ({ currentTarget: dialog, clientX: x, clientY: y, target }) => {
  const { left, right, top, bottom } = dialog.getBoundingClientRect();
  if (target === dialog && (x < left || x > right || y < top || y > bottom)) dialog.close();
});
addEventListener("beforeprint", showPrinted);
matchMedia("print").addEventListener("change", showPrinted);
addEventListener("hashchange", () => {
  link = new URLSearchParams(location.hash.slice(1));
  show();
});
show();
if (link.has("scene") || link.has("colour")) byId("errors").scrollIntoView();
