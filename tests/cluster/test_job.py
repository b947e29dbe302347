"""Ray Data, on a local cluster in a network namespace that has only loopback."""

import os
import shutil
import subprocess
import sys

import pytest

from s2s_export import Translator
from samples import captions

pytest.importorskip("ray.data")
pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")

ISOLATED = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        not shutil.which("unshare")
        or subprocess.run([*ISOLATED, "true"], capture_output=True).returncode != 0,
        reason="needs unshare and ip, and the right to make a namespace",
    ),
]

# Runs the command on a cluster of two cores. The first actor at its second batch of a.txt is killed.
PROGRAM = """
import os, pathlib, signal, sys, warnings
import ray
from s2s_export.cli.main import run
from s2s_export.cluster import job

class Mortal(job._Actor):
    batches = 0

    def __call__(self, rows):
        if "a.txt" in rows["file"].to_pylist():
            self.batches += 1
            pathlib.Path(f"actor-{os.getpid()}").touch()
        if self.batches == 2 and not os.path.exists("killed"):
            pathlib.Path("killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return super().__call__(rows)

job._Actor, job._BLOCK_BYTES = Mortal, 4000
ray.init("local", num_cpus=2, include_dashboard=False, object_store_memory=200_000_000)
for category in (DeprecationWarning, FutureWarning):
    warnings.filterwarnings("error", category=category, module="s2s_")
common = ["--actors", "2", "--beam-size", "1"]
assert run(["cluster", "a.txt", "b.txt", "-o", "text", "--keep-going", *common]) == 0
assert run(["cluster", "c.parquet", "--column", "de", "-o", "table", *common]) == 0
assert run(["cluster", "b.txt", "-o", "failed", *common]) == 1
"""


def test_two_actors_give_the_local_result_though_one_is_killed(tmp_path):
    fast = Translator(device="cpu")
    files = {"a.txt": [*captions(400), "", "Ein\u2028Hund."], "b.txt": ["Eine Frau.", "Hund " * 2000]}
    for name, lines in files.items():
        (tmp_path / name).write_text("\n".join(lines), "utf-8")
    pq.write_table(
        pa.table({"id": [7, 3, 5], "de": ["Ein Hund.", None, "Eine Frau."]}), tmp_path / "c.parquet"
    )
    environment = os.environ | {"RAY_USAGE_STATS_ENABLED": "0"}
    result = subprocess.run(
        [*ISOLATED, sys.executable, "-c", PROGRAM],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
        timeout=400,
    )
    assert result.returncode == 0, result.stderr[-3000:]
    assert (tmp_path / "killed").exists()
    assert len(list(tmp_path.glob("actor-*"))) > 1

    rows = (
        pq.read_table(tmp_path / "text").sort_by([("file", "ascending"), ("line", "ascending")]).to_pylist()
    )
    assert [
        (row["file"], row["line"], row["source"], row["translation"], bool(row["error"])) for row in rows
    ] == [
        (name, number, line, found.text, bool(found.error))
        for name, lines in files.items()
        for number, (line, found) in enumerate(
            zip(lines, fast.translate_batch(lines, beam_size=1, keep_going=True), strict=True), 1
        )
    ]
    table = pq.read_table(tmp_path / "table").sort_by("line").to_pydict()
    assert (table["id"], table["translation"]) == ([7, 3, 5], ["A dog.", "", "A woman."])
    assert "s2s: b.txt, line 2 has 2,001 tokens" in result.stderr
    assert not (tmp_path / "failed").exists()


def test_bad_input_is_refused_before_a_cluster_starts(refused, tmp_path):
    pq.write_table(pa.table({"de": ["Ein Hund."], "score": [1]}), path := tmp_path / "a.parquet")
    assert "no text column 'source'" in refused("cluster", path, "-o", tmp_path / "out")
    assert "would replace" in refused("cluster", path, "--column", "de", "-o", tmp_path / "out")
    assert "is not empty" in refused("cluster", path, "-o", tmp_path)
