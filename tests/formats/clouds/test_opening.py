import struct
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streameval import InputError, evaluate_distance
from streameval.formats.clouds import ply
from streameval.formats.clouds.opening import open_clouds
from streameval.formats.text import tokens
from streameval.inputs.contents import describe
from tests.support import writers
from tests.support.mesh_files import at_origin
from tests.support.writers import ply_header

POINTS = np.random.default_rng(0).normal(0, 5, (300, 3)).astype(np.float32)
KINDS = "binary.ply big.ply ascii.ply lists.ply las laz e57 ptx pts xyz csv obj npy bin"
KINDS = [*KINDS.split(), "binary.pcd", "ascii.pcd", "compressed.pcd"]
XYZ = "float x", "float y", "float z"
TWO = [[1.5, -2, 3], [4, 5, 600]]


def points_of(path, content=None, size=64):
    if content is not None:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    chunks = [chunk() for cloud in open_clouds(path) for chunk in cloud.chunks(size)]
    return np.vstack([np.empty((0, 3)), *chunks])


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(tokens, "BLOCK_BYTES", 256)
    monkeypatch.setattr(ply, "BLOCK_BYTES", 100)


@pytest.mark.parametrize("kind", KINDS)
def test_every_format_gives_its_points(tmp_path, kind):
    writers.write_any(path := tmp_path / f"cloud.{kind}", POINTS)
    np.testing.assert_allclose(
        points_of(path), POINTS, rtol=1e-8, atol=1e-5 * kind.startswith("la")
    )
    details = describe(str(path))
    assert details["points"] == 300 and details["max"] == pytest.approx(
        POINTS.max(axis=0), abs=1e-5
    )


@pytest.mark.parametrize("kind", sorted(set(KINDS) - {"xyz", "csv", "obj"}))
def test_a_truncated_file_is_refused(tmp_path, kind):
    writers.write_any(path := tmp_path / f"cloud.{kind}", POINTS)
    with pytest.raises(InputError, match=path.name):
        points_of(path, path.read_bytes()[:-300])


@pytest.mark.parametrize("ending", [b"\n", b"\r\n", b"\r"])
def test_ply_with_other_elements_types_and_line_endings(tmp_path, ending):
    elements = [
        ("camera", 1, "float a"),
        ("face", 2, "list uchar int vertex_indices", "char flag"),
        ("vertex", 2, "list ushort uchar views", "short z", "double x", "bool seen", "int8 y"),
        ("edge", 1, "int a"),
    ]
    rows = [("f", 7), ("B3ib", 3, 0, 1, 1, 9), ("B4ib", 4, 0, 1, 0, 1, 9)]
    rows += [("H2BhdBb", 2, 10, 10, 3, 1.5, 1, -2), ("HhdBb", 0, 600, 4, 0, 5), ("i", 10)]
    bodies = {
        "ascii": ending.join(" ".join(map(str, row[1:])).encode() for row in rows),
        "binary_little_endian": b"".join(struct.pack("<" + row[0], *row[1:]) for row in rows),
        "binary_big_endian": b"".join(struct.pack(">" + row[0], *row[1:]) for row in rows),
    }
    for encoding, body in bodies.items():
        header = ply_header(encoding, *elements).replace(b"\n", ending)
        assert points_of(tmp_path / "a.PLY", header + body).tolist() == TWO
        triangles = np.vstack(list(open_clouds(tmp_path / "a.PLY")[0].triangles(9, at_origin)))
        assert triangles.tolist() == [[0, 1, 1], [0, 1, 0], [0, 0, 1]]


def test_a_binary_ply_body_may_begin_with_a_line_feed(tmp_path):
    body = b"\n\0\0\x40" + bytes(8)
    read = points_of(
        tmp_path / "a.ply", ply_header("binary_little_endian", ("vertex", 1, *XYZ)) + body
    )
    assert read.tolist() == [list(struct.unpack("<3f", body))]


def test_triangle_strips_and_relative_obj_corners(tmp_path):
    header = ply_header(
        "ascii", ("vertex", 1, *XYZ), ("tristrips", 1, "list int int vertex_indices")
    )
    (tmp_path / "a.ply").write_bytes(header + b"0 0 0\n8 0 1 2 3 -1 4 5 6\n")
    (tmp_path / "a.obj").write_text(
        "v 0 0 0\n" * 4 + "vt 0 0\nf -4 -3/1 -2//1 -1\n" + "v 1 1 1\n" * 3 + "f 5 6 -1"
    )
    found = [
        np.vstack(list(open_clouds(tmp_path / name)[0].triangles(2, at_origin))).tolist()
        for name in ("a.ply", "a.obj")
    ]
    assert found == [[[0, 1, 2], [1, 2, 3], [4, 5, 6]], [[0, 1, 2], [0, 2, 3], [4, 5, 6]]]


@pytest.mark.parametrize(
    "text",
    [
        "1.5 -2 3\n4 5 600",
        "\ufeff  1.5\t-2\t3 \r\n\r\n# a note\r\n+4.\t5\t6e2\r\n\r\n",
        "1.5 -2 3\r4 5 600\r",
        "Survey of 2024\n\nX;Y;Z\n1,5;-2;3\n;;\n4;5;600\n",
        'sep=,\n//x,y,z,name\n1.5 , -2,3,"a, b"\n4,5,600,c\n',
        '"Z (m)","Easting","id","NORTHING"\n"3","1.5","7","-2"\n"600","4","8","5"\n',
        ",x,y,z\n0,1.5,-2,3\n1,4,5,600\n",
        "x,y,z,i\nm,m,m,-\n1.5,-2,3,\n4,5,600,9,\n",
        "1,5 -2 3\n4 5 600\n",
        "0,1,2\n1.5,-2,3\n4,5,600\n",
        ",0,1,2\r\n0,1.5,-2,3\r\n1,4,5,600\r\n",
        "1.5,-2,3,\n4,5,600,9\n",
        "1.5;-2;3\n4;5;600;\n",
        "P1|1.5|-2|3\nP2|4|5|600\n",
    ],
)
def test_text_as_people_save_it(tmp_path, text):
    assert points_of(tmp_path / "a.csv", text).tolist() == TWO


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1 2 3 4\n5 6 7\n", "line 2"),
        ("x,y,z,i\n1,2,3,4\n4,6,200\n", "line 3"),
        ("1,2,3\n4,5,5,6\n", "line 2"),
        ("1;2;3;4;\n4;6;200;\n", "line 2"),
        ("1,2,3\r\n4,,6\r\n", "line 2"),
        ("x,y,z\n1,two,3\n4,5,6\n", "line 2"),
        ("x,y,z\n1,two,three\n4,5,6\n", "line 2"),
        ("1 2 3\n4 5 6m\n", "line 2"),
        ("x,y,z\n#N/A,2,3\n4,5,6\n", "line 2.*#N/A"),
        ("id,x,y,z\n1,#DIV/0!,2,3\n2,4,5,6\n", "line 2.*#DIV/0!"),
        ("id,x,y,z\n1,1,2,3\n2,4,5,6\nTotal,5,7,9\n", "labelled 'Total'"),
        ("n/a,2,3,9\n4,5,6,9\n7,8,9,9\n", "line 1"),
        ("x,y,intensity\n1,2,3\n", "no z column"),
        ("a,b,c,d\n1,2,3,4\n", "name the coordinates"),
        ("1 2 3".encode("utf-16"), "UTF-16"),
    ],
)
def test_ambiguous_text_is_refused_with_its_place(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        points_of(tmp_path / "a.csv", text)


@given(st.floats(-1e30, 1e30), st.sampled_from(["%r", "%.18e", "%.6f", "%.3E", "%.25f"]))
def test_numbers_are_read_as_python_reads_them(tmp_path, value, pattern):
    text = pattern % value
    assert points_of(tmp_path / "a.xyz", f"{text} 0 0")[0, 0] == pytest.approx(
        float(text), 5e-16, 1e-290
    )


def test_lzf_matches(tmp_path):
    one = struct.pack("<f", 1.5)
    block = (
        b"\x03" + one + b"\xe0\xff\x03" + b"\xe0\x13\x03" + b"\x40\x03"
    )  # 4 + 264 + 28 + 4 bytes
    content = (
        writers.pcd_header(25, "binary_compressed") + struct.pack("<II", len(block), 300) + block
    )
    assert points_of(tmp_path / "a.pcd", content, size=7).tolist() == [[1.5] * 3] * 25


def test_ptx_applies_each_pose_and_drops_missing_returns(tmp_path):
    pose = np.array([[0, -1, 0, 10], [1, 0, 0, 20], [0, 0, 1, 30], [0, 0, 0, 1.0]])
    scan = b"0 0 0 0.5\n1 2 3 0.5\n"
    (tmp_path / "a.ptx").write_bytes(
        writers.ptx_header(2, pose) + scan + writers.ptx_header(2, np.eye(4)) + scan
    )
    details = describe(str(tmp_path / "a.ptx"))
    assert (details["points"], details["min"], details["max"]) == (2, [1, 2, 3], [8, 21, 33])
    assert details["scans"][0]["station"] == [10, 20, 30]


def test_a_transposed_npy_is_read_in_pieces(tmp_path):
    np.save(tmp_path / "a.npy", np.asfortranarray(POINTS))
    assert (points_of(tmp_path / "a.npy") == POINTS).all()


@pytest.mark.parametrize(
    ("layer", "cause"),
    [
        ("", "lists no scans"),
        ("<MLMesh/>", "no filename"),
        ('<MLMesh filename="b.ply"><MLMatrix44>1 0 0</MLMatrix44></MLMesh>', "16 finite numbers"),
        (f'<MLMesh filename="b.ply"><MLMatrix44>{"1 " * 16}</MLMatrix44></MLMesh>', "0 0 0 1"),
        ("<MLMesh", "not a MeshLab project"),
    ],
)
def test_bad_projects(tmp_path, layer, cause):
    with pytest.raises(InputError, match=cause):
        points_of(
            tmp_path / "a.mlp", f"<MeshLabProject><MeshGroup>{layer}</MeshGroup></MeshLabProject>"
        )


def test_wide_rows_are_not_held_all_at_once(tmp_path):
    """Gaussian splats have sixty properties to a point."""
    rows = np.random.default_rng(0).random((200_000, 62), np.float32)
    names = [*XYZ, *(f"float f{number}" for number in range(59))]
    header = ply_header("binary_little_endian", ("vertex", len(rows), *names))
    (tmp_path / "a.ply").write_bytes(header + rows.tobytes())
    tracemalloc.start()
    points = open_clouds(tmp_path / "a.ply")[0].read(1, len(rows))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.array_equal(points, rows[1:, :3]) and peak < rows.nbytes / 3


def test_each_scan_of_a_pts_file_has_its_count(tmp_path):
    assert points_of(tmp_path / "a.pts", "1\n1.5 -2 3\n0\n\n1\n4 5 600\n\n").tolist() == TWO
    with pytest.raises(InputError, match=r"line 3.*after the 1 points promised"):
        points_of(tmp_path / "a.pts", "1\n1.5 -2 3\n4 5 600\n")


def test_an_empty_quoted_row_is_not_counted_as_a_point(tmp_path):
    assert points_of(tmp_path / "a.pts", '2\n1.5 -2 3\n""\n4 5 600\n').tolist() == TWO


def test_threads_keep_the_order_of_points_and_of_faults(tmp_path):
    writers.write_any(path := tmp_path / "a.xyz", POINTS)
    evaluate_distance(path, POINTS, threads=4, reconstruction_distances=tmp_path / "a.ply")
    np.testing.assert_allclose(points_of(tmp_path / "a.ply"), POINTS, rtol=1e-8)
    path.write_text("1 2 3\n" * 100 + "1 2 x\n" * 900)
    with pytest.raises(InputError, match="line 101:"):
        evaluate_distance(path, POINTS, threads=4)


@pytest.mark.parametrize(
    "kind", ["binary.ply", "ascii.ply", "lists.ply", "binary.pcd", "ascii.pcd"]
)
def test_a_body_longer_than_its_header_says_is_refused(tmp_path, kind):
    writers.write_any(path := tmp_path / f"cloud.{kind}", POINTS)
    data = path.read_bytes()
    for padding in b"\r\n\n", bytes(99), b"\x1a":
        assert len(points_of(path, data + padding)) == 300
    with pytest.raises(InputError, match="299"):
        points_of(path, data.replace(b" 300\n", b" 299\n"))


def test_surplus_in_meshes_and_npy_files(tmp_path):
    writers.write_mesh(path := tmp_path / "a.ply", *writers.grid_mesh(2, 1.0))
    with pytest.raises(InputError, match="13 bytes follow its 9 vertex rows and 7 face rows"):
        points_of(path, path.read_bytes().replace(b"face 8", b"face 7"))
    np.save(path := tmp_path / "a.npy", POINTS)
    with pytest.raises(InputError, match="longer than its header"):
        points_of(path, path.read_bytes() * 2)


@pytest.mark.parametrize("word", ["-nan(ind)", "1.#QNAN", "-1.#IND00", "1.#INF", "-Infinity"])
@pytest.mark.parametrize("kind", ["ascii.ply", "ascii.pcd", "xyz", "csv", "obj", "ptx", "pts"])
def test_non_finite_numbers_as_other_systems_print_them(tmp_path, kind, word):
    writers.write_any(path := tmp_path / f"a.{kind}", np.array([[1, 2, 77], [4, 5, 6]], "f4"))
    path.write_text(path.read_text().replace("77", word))
    details = describe(str(path), "cloud")
    assert (details["points"], details["dropped"], details["min"]) == (1, 1, [4, 5, 6])


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_obj_lines_continue_after_a_backslash(tmp_path, ending):
    text = "# from C:\\scans\\\nv 1.5 \\\n-2\\\n 3\nv 4 5 600\nf 1 2 \\\n1 2\n" * 30
    assert points_of(tmp_path / "a.obj", text.replace("\n", ending)).tolist() == TWO * 30
    triangles = np.vstack(list(open_clouds(tmp_path / "a.obj")[0].triangles(9, at_origin)))
    assert triangles.tolist() == [[0, 1, 0], [0, 0, 1]] * 30


@pytest.mark.parametrize("order", "CF")
def test_a_point_map_is_a_cloud(tmp_path, order):
    np.save(tmp_path / "a.npy", maps := np.array(POINTS.reshape(2, 10, 15, 3), order=order))
    assert describe(str(tmp_path / "a.npy"))["points"] == 300
    assert evaluate_distance(tmp_path / "a.npy", POINTS).hausdorff == 0
    assert evaluate_distance(maps, POINTS).hausdorff == 0


def test_a_pcd_viewpoint_is_reported_unless_it_is_the_default(tmp_path):
    writers.write_any(path := tmp_path / "a.binary.pcd", POINTS)
    assert not evaluate_distance(path, POINTS).warnings
    path.write_bytes(path.read_bytes().replace(b"VIEWPOINT 0", b"VIEWPOINT 2"))
    result = evaluate_distance(path, POINTS)
    assert result.hausdorff == 0 and "VIEWPOINT 2 0 0 1" in result.warnings[0]


def test_a_pcd_that_fits_only_at_its_viewpoint_stops_the_run(tmp_path):
    world = np.random.default_rng(0).random((5000, 3)) * [1, 2, 0.01]
    pose = np.array([[0, -1, 0, 2], [1, 0, 0, 0], [0, 0, 1, 1], [0, 0, 0, 1.0]])
    stored = (world - pose[:3, 3]) @ pose[:3, :3]
    writers.write_any(path := tmp_path / "a.binary.pcd", stored.astype("f4"))
    stated = b"VIEWPOINT 2 0 1 0.70711 0 0 0.70711"
    path.write_bytes(path.read_bytes().replace(b"VIEWPOINT 0 0 0 1 0 0 0", stated))
    with pytest.raises(InputError, match=r"moved by its VIEWPOINT.*that pose as --transform"):
        evaluate_distance(path, world)
    with pytest.raises(InputError, match=r"moved by its VIEWPOINT.*MeshLab project"):
        evaluate_distance(world, path)
    assert evaluate_distance(path, world, transform=pose).hausdorff < 1e-6
    matrix = f"<MLMatrix44>{' '.join(map(str, pose.flat))}</MLMatrix44>"
    layer = f'<MeshGroup><MLMesh filename="{path.name}">{matrix}</MLMesh></MeshGroup>'
    (tmp_path / "a.mlp").write_text(f"<MeshLabProject>{layer}</MeshLabProject>")
    assert evaluate_distance(tmp_path / "a.mlp", world).hausdorff < 1e-6
    assert evaluate_distance(path, world, transform=np.eye(4)).hausdorff > 1
    assert evaluate_distance(path, world + 5).hausdorff > 1  # a bad cloud gets its bad score
