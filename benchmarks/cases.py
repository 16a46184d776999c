"""What is timed. Within a case, all contenders that give scores must give the same."""

import json
import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

PEERS = {
    "official-multiview": "the official ETH3DMultiViewEvaluation",
    "official-twoview": "the official ETH3DTwoViewEvaluation",
    "official-slam": "the official ETH3DSLAMEvaluation",
    "official-tanks": "a program that passes its arguments to Tanks and Temples' run.py",
    "depth-anything-3": "a program that runs its fuse3d on DATASET SCENE, and prints its eval3d",
    "monosdf": "a program that runs its evaluate.py on MESH SCAN_FOLDER TRUTH",
    "peer-python": "a Python that has the libraries which benchmarks/peers.py imports",
    "robustmvd": "a checkout of lmb-freiburg/robustmvd; needs --peer-python",
    "dtueval": "a checkout of jzhangbs/DTUeval-python; needs --peer-python",
    "cut3r": "a checkout of CUT3R/CUT3R; needs --peer-python",
}
HARD_SHAPES = ["statue", "copies", "scan_copies", "fog", "miss", "strays", "many_scans"]
FORMATS = ["binary.ply", "lists.ply", "ascii.ply", "las", "laz", "e57", "ptx", "xyz", "npy", "bin"]
FORMATS += ["binary.pcd", "ascii.pcd", "compressed.pcd", "obj"]
Peers = dict[str, str | None]
_TOLERANCES = "0.01,0.02,0.05,0.1,0.2,0.5"
_SCENE = "fused.ply scan_alignment.mlp"
_EMPTY_CACHE = "env NUMBA_CACHE_DIR={fresh}"
_PEERS_SCRIPT = str(Path(__file__).with_name("peers.py"))


@dataclass(frozen=True)
class Contender:
    name: str
    command: list[str]  # runs in the inputs' folder; {fresh} is an empty folder
    scores: Callable[[str], list[float]]  # from its output; none if it scores nothing
    budget: int | None = None  # MiB


@dataclass(frozen=True)
class Case:
    name: str
    inputs: list[str]  # a maker in inputs.py, and its arguments
    contenders: list[Contender]
    closeness: float = 1.5e-6
    expected: list[float] | None = None
    pause: float = 0  # seconds before each run


def ours(name: str, words: str, keys: str, budget: int = 2048, before: str = "") -> Contender:
    def scores(output: str) -> list[float]:
        result = json.loads(output[output.index("{") :])
        found = [_member(result, key) for key in keys.split()]
        return [value for part in found for value in (part if isinstance(part, list) else [part])]

    limit = f"--memory {budget}MiB" * (budget != 2048)
    return Contender(name, f"{before} streameval {words} {limit} --json".split(), scores, budget)


def in_python(call: str, like: Contender, name: str = "Python") -> Contender:
    script = f"import numpy, streameval; print(streameval.evaluate_{call}.to_json())"
    return Contender(name, [sys.executable, "-c", script], like.scores)


def peer(name: str, peers: Peers, *words: str | None) -> list[Contender]:
    command = [peers["peer-python"], _PEERS_SCRIPT, *words]
    return [Contender(name, command, _labelled("scores"))] if all(command) else []


def _member(result, key: str):
    for part in key.split("."):
        result = result[part]
    return result


def _labelled(*labels: str) -> Callable[[str], list[float]]:
    def scores(output: str) -> list[float]:
        lines = [re.search(rf"^{re.escape(label)}: (.*)", output, re.M)[1] for label in labels]
        return [float(word) for line in lines for word in line.split()]

    return scores


def all_cases(peers: Peers, seed: str) -> Iterator[Case]:
    clouds = _multiview, _error_clouds, _hard_shapes, _growth, _distance, _tanks, _readers
    clouds += _surfaces, _fusion, _ground_truth
    for cases in *clouds, _twoview, _depth, _pointmap, _pose, _slam, _batches:
        yield from cases(peers, seed)
    yield Case("help", ["nothing"], [Contender("--help", ["streameval", "--help"], lambda _: [])])


def _scored(
    name: str, options: str = "", budget: int = 2048, files: str = _SCENE, before: str = ""
) -> Contender:
    return ours(name, f"multiview {files} {options}", "completeness accuracy", budget, before)


def _multiview(peers: Peers, seed: str) -> Iterator[Case]:
    def official(folder: str, program: str | None, name: str = "official") -> list[Contender]:
        words = f"--reconstruction_ply_path {folder}/fused.ply --tolerances {_TOLERANCES} "
        words += f"--ground_truth_mlp_path {folder}/scan_alignment.mlp"
        printed = _labelled("Completenesses", "Accuracies")
        return [Contender(name, [program, *words.split()], printed)] if program else []

    default, bounded = _scored("default"), _scored("512 MiB", budget=512)
    usual = [default, bounded, in_python(f"multiview(*{_SCENE.split()})", default)]
    usual += official(".", "ETH3DMultiViewEvaluation", "official-style")
    usual += official(".", peers["official-multiview"])
    first = _scored("first run, 512 MiB", budget=512, before=_EMPTY_CACHE)
    yield Case("multiview office 3 %", ["scene", "office", "0.03", seed], [*usual, first])

    files = "shuffled/fused.ply shuffled/scan_alignment.mlp"
    shuffled = [_scored("default", files=files), _scored("512 MiB", "", 512, files)]
    shuffled += official("shuffled", peers["official-multiview"])
    single = _scored("one thread", "--threads 1")
    alone = " ".join(single.command)
    # Two processes that share nothing show how much a second core can give on this machine.
    twice = Contender("two at once", ["sh", "-c", f"{alone} & {alone}; wait"], lambda _: [])
    older = _scored("without AVX-512", before="env NUMBA_CPU_NAME=x86-64-v3 NUMBA_CPU_FEATURES=")
    for name in "office", "courtyard":
        inputs = ["scene", name, "1", seed]
        yield Case(f"multiview {name}", inputs, usual)
        yield Case(f"processors {name}", inputs, [older, default])
        yield Case(f"shuffled {name}", inputs, shuffled)
        yield Case(f"threads {name}", inputs, [default, single, twice])
    driver = [sys.executable, str(Path(__file__).with_name("prepared.py"))]
    repeated = [
        Contender(f"{mode}, {count}", [*driver, mode, count], _labelled("scores"))
        for mode in ("unprepared", "prepared")
        for count in ("1", "9")
    ]
    yield Case("prepared truth", ["scene", "office", "1", seed], repeated)
    yield Case("multiview campus", ["scene", "campus", "1", seed], [default, bounded])
    yield Case("a billion points", ["scene", "campus", "2.3", seed], [bounded])


def _error_clouds(_: Peers, seed: str) -> Iterator[Case]:
    colours = "--accuracy-cloud {fresh}/a --completeness-cloud {fresh}/c"
    classes = "--accuracy-classes {fresh}/a.ply --completeness-classes {fresh}/c.ply"
    contenders = [_scored("default")]
    for name, options, point_bytes in ("colours", colours, "90"), ("classes", classes, "13"):
        plain = [sys.executable, _PEERS_SCRIPT, "write", point_bytes, "{fresh}"]
        contenders += [_scored(name, options), Contender(f"bytes of {name}", plain, lambda _: [])]
    contenders.append(_scored("first run, colours, 512 MiB", colours, 512, before=_EMPTY_CACHE))
    most = f"multiview {_SCENE} {classes.replace('a.ply', 'a.laz')} --icp rigid --threads 16"
    contenders.append(ours("first run, ICP, LAZ, 5 threads", most, "", 512, _EMPTY_CACHE))
    # On a virtual machine, pages that the run before has just freed are far quicker to write to.
    yield Case("error clouds", ["scene", "office", "1", seed], contenders, pause=6)


def _hard_shapes(_: Peers, seed: str) -> Iterator[Case]:
    def both(options: str = "") -> list[Contender]:
        return [_scored("default", options), _scored("512 MiB", options, 512)]

    for shape in HARD_SHAPES:
        yield Case(f"hard: {shape}", ["shape", shape, seed], both(), closeness=0)
    options = {
        "5 m tolerance": f"--tolerances {_TOLERANCES},5",
        "100 tolerances": "--tolerances " + ",".join(str(n / 200) for n in range(1, 101)),
        "1 mm voxels": "--voxel-size 0.001",
    }
    for name, option in options.items():
        yield Case(f"hard: {name}", ["scene", "office", "1", seed], both(option), closeness=0)


def _growth(_: Peers, seed: str) -> Iterator[Case]:
    """The first contender is clean input of the same size, so the ratios are costs per point."""
    invalid = ["at_the_scanner", "around_the_scanner", "at_1e20", "at_flt_max"]
    kinds = {
        "multiview": ("multiview {0}.ply scan_alignment.mlp", invalid),
        "distance": ("distance {0}.npy {0}_truth.npy", ["copies_in_a_sphere", "tilted_planes"]),
        "backdrop": ("distance {0}.ply truth.npy --crop-box=-1,-1,-1,17,17,1", ["backdrop"]),
        "e57": ("distance points.npy {0}.e57", ["400_scans"]),
    }
    for millions in 1, 10:
        for kind, (words, names) in kinds.items():
            contenders = [ours(name, words.format(name), "") for name in ["clean", *names]]
            inputs = ["growth", kind, str(millions * 10**6), seed]
            yield Case(f"growth: {kind}, {millions} M points", inputs, contenders)


def _distance(peers: Peers, seed: str) -> Iterator[Case]:
    keys = "reconstruction_to_truth.mean truth_to_reconstruction.mean"
    default = ours("default", f"distance {_SCENE}", keys)
    contenders = [default, ours("512 MiB", f"distance {_SCENE}", keys, 512)]
    contenders.append(in_python(f"distance(*{_SCENE.split()})", default))
    for name, density in ("office", "0.03"), ("office", "1"), ("courtyard", "1"):
        label = f"distance {name}{' 3 %' * (density != '1')}"
        # pykdtree is the fastest; at full size, SciPy takes minutes.
        libraries = ["pykdtree"] if density == "1" else ["pykdtree", "scipy", "open3d"]
        others = [one for tree in libraries for one in peer(tree, peers, "distance", tree)]
        yield Case(label, ["scene", name, density, seed], contenders + others)
    for name, options, key in [
        ("normals", "--normals", "normal_consistency"),
        ("tanks-and-temples", "--protocol tanks-and-temples --tau 0.01", "fscore"),
    ]:
        contenders = [ours("default", f"distance {_SCENE} {options}", key)]
        contenders.append(ours("512 MiB", f"distance {_SCENE} {options}", key, 512))
        contenders += peer("open3d", peers, name.replace("-", "_"))
        yield Case(f"distance, {name}", ["scene", "office", "0.2", seed], contenders, 1e-4)
    refined = _both_budgets(f"{_SCENE} --icp rigid")
    refined.append(in_python(f"distance(*{_SCENE.split()}, icp='rigid')", refined[0]))
    thinned = _both_budgets(f"{_SCENE} --voxel-size 0.01")
    thinned.append(in_python(f"distance(*{_SCENE.split()}, voxel_size=0.01)", thinned[0]))
    for name, density in ("office 3 %", "0.03"), ("office", "1"):
        yield Case(f"icp {name}", ["scene", "office", density, seed], refined, closeness=0)
        yield Case(f"voxel means {name}", ["scene", "office", density, seed], thinned, closeness=0)
    words = "distance after.npy before.npy --signed"
    contenders = [ours("512 MiB", words, "signed.mean", 512), ours("default", words, "signed.mean")]
    contenders.append(in_python("distance('after.npy', 'before.npy', signed=True)", contenders[0]))
    contenders += peer("py4dgeo", peers, "m3c2")
    yield Case("distance, signed", ["epochs", "5e6", seed], contenders, 1e-4)


def _tanks(peers: Peers, seed: str) -> Iterator[Case]:
    words = "distance own.ply Barn --protocol tanks-and-temples --cameras own.log"
    contenders = [ours("default", words, "fscore"), ours("512 MiB", words, "fscore", 512)]
    yield Case("tanks-and-temples", ["tanks", "1", seed], contenders, closeness=0)
    if program := peers["official-tanks"]:
        files = "--dataset-dir Barn --traj-path own.log --ply-path own.ply --out-dir {fresh}"
        official = Contender("official", [program, *files.split()], _labelled("f-score "))
        contenders = [*contenders, official]
    # The toolbox's camera fit is seeded from the clock.
    yield Case("tanks-and-temples 30 %", ["tanks", "0.3", seed], contenders, closeness=0.002)


def _surfaces(peers: Peers, seed: str) -> Iterator[Case]:
    """DTU's original is unseeded, so it agrees only to within its noise."""
    for density in "0.3", "1":
        share = f"{float(density):.0%}"
        for kind, path, mode in ("cloud", "cloud.binary.ply", "pcd"), ("mesh", "mesh.ply", "mesh"):
            contenders = _both_budgets(f"{path} Points/stl/stl024_total.ply --protocol dtu")
            contenders += _dtu_original(peers, path, mode) * (density != "1")
            yield Case(f"DTU {kind} {share}", ["dtu", density, seed], contenders, closeness=2e-6)
        contenders = _both_budgets("mesh.ply room0_mesh.ply --protocol replica")
        yield Case(f"Replica {share}", ["replica", density, seed], contenders, closeness=0)


def _fusion(peers: Peers, seed: str) -> Iterator[Case]:
    """Depth Anything 3's original is unseeded. Of ETH3D it holds 350 MB for each frame."""

    def original(name: str, key: str, *words: str) -> list[Contender]:
        def fscore(output: str) -> list[float]:
            return [float(re.search(rf"'{key}': ([\d.]+)", output)[1])]

        return [Contender("original", [peers[name], *words], fscore)] if peers[name] else []

    scenes = {"7scenes": "7Scenes/chess", "eth3d": "pipes"}
    for case, data, frames, area, is_compared in [
        ("room", "7scenes", "100", "1", True),
        ("room, ten times the frames", "7scenes", "1000", "1", False),
        ("room, ten times the surface", "7scenes", "100", "10", False),
        ("ETH3D, 24 frames", "eth3d", "24", "1", True),
        ("ETH3D, 76 frames", "eth3d", "76", "1", False),
    ]:
        scene = Path(scenes[data]).name
        output = f"workspace/evaluation/model_results/{data}/{scene}/unposed"
        words = f"distance {output} workspace/benchmark_dataset/{data}/{scenes[data]}"
        contenders = [ours("512 MiB", f"{words} --protocol depth-anything-3", "fscore", 512)]
        call = f"distance(*{words.split()[1:]}, protocol='depth-anything-3')"
        contenders.append(in_python(call, contenders[0]))
        contenders += original("depth-anything-3", "fscore", data, scene) * is_compared
        yield Case(f"fusion: {case}", ["fusion", data, frames, area, seed], contenders, 0.004)
    words = "distance mesh.ply scan1 --protocol scannet --transform scan1/cameras.npz"
    contenders = [ours("512 MiB", words, "fscore", 512)]
    call = "distance('mesh.ply', 'scan1', protocol='scannet', transform='scan1/cameras.npz')"
    contenders.append(in_python(call, contenders[0]))
    contenders += original("monosdf", "F-score", "mesh.ply", "scan1", "GTmesh_lowres/0050_00.obj")
    for poses in "30", "300":
        yield Case(f"fusion: ScanNet, {poses} poses", ["scannet", poses, seed], contenders, 0.001)


def _ground_truth(_: Peers, seed: str) -> Iterator[Case]:
    words = "ground-truth scan_alignment.mlp sparse {fresh}/out"
    contenders = [
        ours("points only", f"{words} --points-only", "kept", 512),
        ours("with depth maps", words, "kept", 512),
    ]
    yield Case("ground-truth", ["survey", "26", seed], contenders, closeness=0)


def _both_budgets(words: str) -> list[Contender]:
    words, means = f"distance {words}", "reconstruction_to_truth.mean truth_to_reconstruction.mean"
    return [ours("default", words, means), ours("512 MiB", words, means, 512)]


def _dtu_original(peers: Peers, path: str, mode: str) -> list[Contender]:
    def metres(output: str) -> list[float]:
        line = next(line for line in reversed(output.splitlines()) if line[:1].isdigit())
        return [float(word) / 1000 for word in line.split()[:2]]

    python, checkout = peers["peer-python"], peers["dtueval"]
    words = f"--data {path} --mode {mode} --scan 24 --vis_out_dir {{fresh}}".split()
    command = [python, f"{checkout}/eval.py", *words]
    return [Contender("DTUeval-python", command, metres)] if python and checkout else []


def _readers(peers: Peers, seed: str) -> Iterator[Case]:
    for kind in FORMATS:
        scoring = f"multiview cloud.{kind} scan_alignment.mlp --mesh vertices"
        contenders = [ours("info", f"info cloud.{kind}", "points")]
        contenders.append(ours("multiview, 512 MiB", scoring, "reconstruction.points", 512))
        contenders += peer("usual library", peers, "read", f"cloud.{kind}")
        yield Case(f"read {kind}", ["cloud", kind, seed], contenders, expected=[30_000_000])
    scored = [
        _scored(name, "", size, "mesh.ply scan_alignment.mlp")
        for name, size in [("default", 2048), ("512 MiB", 512)]
    ]
    yield Case("mesh of 20 M faces", ["mesh", seed], scored, closeness=0)


def _twoview(peers: Peers, seed: str) -> Iterator[Case]:
    key = "non_occluded.bad_1_0"
    for count in "1", "27":
        contenders = [ours("default", "twoview estimates truths", key)]
        contenders.append(in_python("twoview('estimates', 'truths')", contenders[0]))
        if program := peers["official-twoview"]:
            files = "estimates/$p.pfm truths/$p/disp0GT.pfm truths/$p/mask0nocc.png"
            loop = f'for p in $(ls truths); do "{program}" {files}; done'

            def mean(output: str) -> list[float]:
                values = [float(value) for value in re.findall(r"bad_1_0: (.*)", output)[::2]]
                return [sum(values) / len(values)]

            contenders.append(Contender("official", ["sh", "-c", loop], mean))
        yield Case(f"twoview {count}", ["pairs", count, seed], contenders)


def _depth(peers: Peers, seed: str) -> Iterator[Case]:
    for name, count, size, protocol, scale, other in [
        ("one frame", "1", "480", "sparse-view", 5000, "robustmvd"),
        ("24 MP, one map", "1", "4032", "sparse-view", 1, "robustmvd"),
        ("24 MP, 8 maps", "8", "4032", "sparse-view", 1, "robustmvd"),
        ("video, 1,000 small frames", "1000", "240", "video", 5000, "cut3r"),
        # CUT3R's process does not survive this one in 24 GiB.
        ("video, 1,000 VGA frames", "1000", "480", "video", 5000, None),
    ]:
        words = f"depth predictions truths --protocol {protocol} --truth-scale {scale}"
        contenders = [ours("512 MiB", words, "abs_rel", 512), ours("default", words, "abs_rel")]
        call = f"depth('predictions', 'truths', protocol='{protocol}', truth_scale={scale})"
        contenders += [in_python(call, contenders[0]), *peer(other, peers, other, peers.get(other))]
        yield Case(f"depth {name}", ["depth", count, size, seed], contenders)
    words = "depth predictions truths --protocol video --align scale-shift-adam --truth-scale 5000"
    contenders = [ours("512 MiB", words, "abs_rel", 512), ours("default", words, "abs_rel")]
    options = "protocol='video', align='scale-shift-adam', truth_scale=5000"
    contenders.append(in_python(f"depth('predictions', 'truths', {options})", contenders[0]))
    yield Case("depth Adam, 110 VGA frames", ["depth", "110", "480", seed], contenders)


def _pointmap(_: Peers, seed: str) -> Iterator[Case]:
    words = "pointmap prediction seq-01 --dataset 7-scenes"
    for frames in "1", "8", "25":
        contenders = [
            ours(f"{budget} MiB", words, "chamfer normal_consistency", budget)
            for budget in (2048, 512)
        ]
        contenders.append(
            in_python("pointmap('prediction', 'seq-01', dataset='7-scenes')", contenders[0])
        )
        yield Case(f"pointmap-{frames}", ["pointmap", frames, seed], contenders)


def _pose(peers: Peers, seed: str) -> Iterator[Case]:
    def rmse(output: str) -> list[float]:
        return [float(value) for value in re.findall(r"rmse\s+(\S+)", output)]

    default = ours("default", "pose estimate.txt groundtruth.txt", "ate_rmse rpe_trans_rmse")
    contenders = [default, in_python("pose('estimate.txt', 'groundtruth.txt')", default)]
    if python := peers["peer-python"]:
        tools = (Path(python).with_name(name) for name in ("evo_ape", "evo_rpe"))
        both = " && ".join(f'"{tool}" tum groundtruth.txt estimate.txt -as' for tool in tools)
        contenders.append(Contender("evo", ["sh", "-c", both], rmse))
    for count in "3000", "1000000":
        yield Case(f"pose {count}", ["trajectory", count, seed], contenders)


def _slam(peers: Peers, seed: str) -> Iterator[Case]:
    def metres(output: str) -> list[float]:
        return [value / 100 for value in _labelled("SE3_ATE_RMSE[cm]")(output)]

    default = ours("default", "slam estimate.txt .", "se3.ate_rmse")
    contenders = [default, in_python("slam('estimate.txt', '.')", default)]
    programs = {"official-style": "ETH3DSLAMEvaluation", "official": peers["official-slam"]}
    files = "groundtruth.txt", "estimate.txt", "rgb.txt"
    contenders += [Contender(n, [path, *files], metres) for n, path in programs.items() if path]
    for count in "3000", "1000000":
        yield Case(f"slam {count}", ["trajectory", count, seed], contenders)


def _batches(_: Peers, seed: str) -> Iterator[Case]:
    driver = [sys.executable, str(Path(__file__).with_name("batches.py"))]
    for protocol in "multiview", "pose":
        modes = ["loop", "run", "unchanged"]
        contenders = [
            Contender(mode, [*driver, mode, protocol], _labelled("scores")) for mode in modes
        ]
        contenders.append(Contender("report", ["streameval", "report", "results"], lambda _: []))
        yield Case(f"batch of 1,000: {protocol}", ["batch", protocol, seed], contenders)
    one = _scored("one command", files="method0.ply scan_alignment.mlp")
    anew = "rm -rf results && streameval run batch.toml >/dev/null && cat results/method0/*"
    stored = ours("", "", "result.completeness result.accuracy").scores
    eight = Contender("run", ["sh", "-c", anew], stored)
    yield Case("sweep: eight methods on office", ["sweep", "office", "8", seed], [one, eight])
    packing = Contender(
        "pack", ["streameval", "pack", "batch.toml", "-o", "{fresh}/a.7z"], lambda _: []
    )
    yield Case("pack 13 scenes", ["submission", seed], [packing])
    yield Case(
        "demo", ["nothing"], [Contender("demo", ["streameval", "demo", "{fresh}"], lambda _: [])]
    )
