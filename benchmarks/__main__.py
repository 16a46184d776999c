"""Run the benchmarks: python -m benchmarks [NAME_PART ...]"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from benchmarks.cases import PEERS, Case, Contender, all_cases

ROOT = Path(__file__).resolve().parents[1]


@dataclass(frozen=True)
class Run:
    seconds: float
    mebibytes: float
    scores: list[float]


def run_once(contender: Contender, folder: Path) -> Run:
    """This process stays small, because a child's peak starts from its parent's."""
    with tempfile.TemporaryDirectory(dir=folder) as fresh, tempfile.TemporaryFile("w+") as output:
        words = [word.replace("{fresh}", fresh) for word in contender.command]
        start = time.perf_counter()
        process = subprocess.Popen(words, cwd=folder, stdout=output, stderr=subprocess.STDOUT)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - start, status
        output.seek(0)
        text = output.read()
    if status:
        sys.exit(f"{' '.join(words)} failed:\n{text[-2000:]}")
    return Run(seconds, usage.ru_maxrss / 1024, contender.scores(text))


def check(case: Case, contender: Contender, run: Run, expected: list[float]) -> None:
    pairs = zip(run.scores, expected, strict=True)
    if any(abs(a - b) > case.closeness * max(1, abs(b)) for a, b in pairs):
        sys.exit(f"{case.name}, {contender.name}: scored {run.scores}, expected {expected}")
    if contender.budget and run.mebibytes > contender.budget:
        sys.exit(f"{case.name}, {contender.name}: {run.mebibytes:.0f} MiB is over the budget")


def measure(case: Case, data: Path, runs: int) -> dict[str, dict[str, float]]:
    """Contenders take turns. The first one's untimed run warms the caches and sets the scores."""
    folder = data / "-".join(case.inputs)
    if not (folder / "complete").exists():
        make = [sys.executable, "-m", "benchmarks.inputs", folder, *case.inputs]
        subprocess.run(make, cwd=ROOT, check=True)
    warm_up = run_once(case.contenders[0], folder)
    if not warm_up.scores:  # then the contenders do different jobs, perhaps with other kernels
        for contender in case.contenders[1:]:
            run_once(contender, folder)
    timed: dict[str, list[Run]] = {contender.name: [] for contender in case.contenders}
    for _ in range(runs):
        for contender in case.contenders:
            time.sleep(case.pause)
            run = run_once(contender, folder)
            if run.scores:
                check(case, contender, run, case.expected or warm_up.scores)
            timed[contender.name].append(run)
    return {
        name: {
            "seconds": round(statistics.median(run.seconds for run in done), 3),
            "fastest": round(min(run.seconds for run in done), 3),
            "slowest": round(max(run.seconds for run in done), 3),
            "mebibytes": round(max(run.mebibytes for run in done)),
        }
        for name, done in timed.items()
    }


def print_case(name: str, measured: dict[str, dict[str, float]]) -> None:
    ours = next(iter(measured.values()))["seconds"]
    print(name)
    for contender, figures in measured.items():
        line = "{seconds:9.2f} s ({fastest:.2f} to {slowest:.2f})".format(**figures)
        ratio = figures["seconds"] / ours
        print(f"  {contender:<28}{line:<32}{figures['mebibytes']:7,} MiB{ratio:8.2f}×", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("parts", nargs="*", help="run only the cases whose names hold one of these")
    parser.add_argument("--data", type=Path, default=Path("benchmark-data"), help="tens of GB")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--seed", default="5", help="the kernels were tuned on seeds 0 and 1")
    parser.add_argument("--json", type=Path, help="also write the figures here")
    parser.add_argument("--chart", type=Path, help="draw the multi-view times as an SVG")
    for name, description in PEERS.items():
        parser.add_argument(f"--{name}", dest=name, type=os.path.abspath, help=description)
    arguments = parser.parse_args()

    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    figures = {}
    for case in all_cases({name: vars(arguments)[name] for name in PEERS}, arguments.seed):
        if any(part in case.name for part in arguments.parts or [""]):
            figures[case.name] = measure(case, arguments.data.resolve(), arguments.runs)
            print_case(case.name, figures[case.name])
    if arguments.json:
        arguments.json.write_text(json.dumps(figures, indent=1))
    if arguments.chart:
        from benchmarks.chart import draw

        draw(figures, arguments.chart)


main()
