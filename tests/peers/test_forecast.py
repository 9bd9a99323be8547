"""What `plan` foretells is what a run does, and `auto` chooses well and once."""

import json
import re
from xml.etree import ElementTree

import numpy as np
import pytest
import tensorstore
import xarray as xr
import zarr

pytestmark = pytest.mark.filterwarnings("ignore")

SERIES = "--chunks=time=-1,y=12,x=12"


def field(shape=(240, 96, 120)):
    """Waves and noise, rounded as GRIB rounds them."""
    waves = sum(np.sin(index / (9 + 30 * axis)) for axis, index in enumerate(np.indices(shape, sparse=True)))
    kelvin = 280 + 12 * waves + 0.15 * np.random.default_rng(0).standard_normal(shape)
    return xr.Dataset({"v": (("time", "y", "x"), (np.round(kelvin * 512) / 512).astype("f4"))})


def write(kind, folder):
    dataset, encoding = field(), {"chunks": (2, 96, 120)}
    if kind == "netcdf":
        for start in (0, 120):
            own = {"v": {"zlib": True, "shuffle": True, "complevel": 1, "chunksizes": (4, 96, 120)}}
            dataset.isel(time=slice(start, start + 120)).to_netcdf(folder / f"in-{start}.nc", encoding=own)
        return "--source=in-*.nc", "--concat=time"
    if kind == "sparse":
        dataset.v[:, 24:] = np.nan
        dataset.v[60:] = np.nan
        encoding = {"chunks": (20, 24, 24), "write_empty_chunks": False}
    if kind == "corner":
        dataset = field((600, 256, 256))
        dataset.v[:, :190] = dataset.v[:, :, 70:] = 100
        encoding = {"chunks": (1, 256, 256)}
    if kind == "masked":
        dataset = field((600, 96, 120))
        dataset.v[:, :72] = np.nan
    if kind == "shards":
        encoding = {"chunks": (4, 96, 120), "shards": (40, 96, 120)}
    dataset.to_zarr(folder / "in", encoding={"v": encoding})
    return ("--source=in",)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("maps", [SERIES]),
        ("maps", ["--chunks=time=2"]),
        ("maps", ["--chunks=time=-1,y=50,x=50", "--compressor=none"]),
        ("maps", [SERIES, "--shards=time=-1,y=48,x=60", "--keepbits=10", "--compressor=auto"]),
        ("maps", [SERIES, "--isel=time=::6,y=10:50", "--dtype=float16"]),
        ("netcdf", [SERIES, "--isel=time=5::8"]),
        ("sparse", [SERIES]),
        ("masked", [SERIES]),
        ("masked", [SERIES, "--compressor=none"]),
        ("corner", [SERIES]),
        ("corner", ["--chunks=time=16,y=32,x=32"]),
        ("shards", [SERIES, "--isel=time=::8,y=:48"]),
    ],
)
def test_the_download_and_the_stored_size(rechunk, tmp_path, kind, options):
    job = *write(kind, tmp_path), *options
    plain, sampled = (json.loads(rechunk("plan", *job, "--json", *more).stdout) for more in ([], ["--sample"]))
    rechunk(*job, "--target=out", "--report=report.json")
    report = json.loads((tmp_path / "report.json").read_text())
    assert "stored_bytes" not in plain
    assert plain["download_bytes"] == sampled["download_bytes"] == pytest.approx(report["bytes_read"], rel=0.05)
    assert sampled["stored_bytes"] == pytest.approx(report["bytes_written"], rel=0.15)
    assert sampled["seconds"] > 0 and sampled["assumptions"]


def stored_bytes(folder):
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file() and file.name[0].isdigit())


def test_the_table_and_auto_on_era5(rechunk, era5, same, tmp_path):
    job = "--source", era5, "--chunks=time=-1,latitude=20,longitude=20"
    sizes = {}
    for other in json.loads(rechunk("plan", *job, "--sample", "--json").stdout)["compressors"]:
        rechunk(*job, "--target=out", "--overwrite", "--compressor", other["compressor"])
        sizes[other["compressor"]] = stored_bytes(tmp_path / "out")
        assert other["stored_bytes"] == pytest.approx(sizes[other["compressor"]], rel=0.15)
    rechunk(*job, "--target=out", "--overwrite", "--compressor=auto")
    assert stored_bytes(tmp_path / "out") <= sizes["blosc:zstd:1:shuffle"]
    same(era5, tmp_path / "out", recompressed=True)


def test_a_sample_reads_little_from_a_bucket_and_writes_nothing(rechunk, s3, tmp_path):
    field((1200, 96, 120)).to_zarr(tmp_path / "in", encoding={"v": {"chunks": (4, 96, 120)}})
    rechunk("--source=in", f"--target={s3}/in", "--chunks=time=4")
    job = f"--source={s3}/in", f"--target={s3}/out", SERIES
    plan = json.loads(rechunk("plan", *job, "--sample", "--json", "--picture=plan.svg", "--max-mem=80MB").stdout)
    assert plan["download_bytes"] == stored_bytes(tmp_path / "in")
    assert 0 < plan["sample_bytes"] < plan["download_bytes"] / 3
    rechunk("status", f"--target={s3}/out", status=2)
    shown = " ".join(node.text or "" for node in ElementTree.parse(tmp_path / "plan.svg").iter())
    assert re.search(r"stored\s+about [\d.]+ MB.*zstd:3", shown, re.S)


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_auto_suits_each_array_and_every_reader(rechunk, same, tmp_path, zarr_format):
    dataset, rng = field(), np.random.default_rng(1)
    dataset["few"] = dataset.v.copy(data=rng.normal(size=6).astype("f4")[rng.integers(6, size=dataset.v.shape)])
    dataset["named"], dataset["text"] = dataset.v, ("time", np.array(["a", "b"] * 120, object))
    dataset.to_zarr(tmp_path / "in", zarr_format=zarr_format)
    options = "--compressor=named=gzip:1", "--compressor=auto"
    plan = json.loads(rechunk("plan", "--source=in", SERIES, *options, "--sample", "--json").stdout)
    rechunk("--source=in", "--target=out", SERIES, *options)
    chosen = json.loads((tmp_path / "out.rechunk/job.json").read_text())["compressors"]
    assert chosen | {"named": "gzip:1"} == {array["path"]: array["compressor"] for array in plan["arrays"]}
    assert chosen["few"] == "zstd:1" and chosen["v"].startswith("blosc:zstd")
    same(tmp_path / "in", tmp_path / "out", recompressed=True)
    for name in ("v", "few", "named"):
        spec = {"driver": "zarr3" if zarr_format == 3 else "zarr", "kvstore": f"file://{tmp_path}/out/{name}"}
        np.testing.assert_array_equal(tensorstore.open(spec).result().read().result(), dataset[name])


def test_tasks_that_start_together_choose_alike(rechunk, same, tmp_path):
    job = *write("maps", tmp_path), "--target=out", "--chunks=time=60,y=24,x=24", "--compressor=auto", "--tasks=4"
    limits = [[f"--max-mem={cap}MB", f"--threads={1 + task}"] for task, cap in enumerate([60, 90, 400, 2000])]
    tasks = [rechunk.start(*job, f"--task-id={task}", *own) for task, own in enumerate(limits)]
    assert [(task.communicate(), task.returncode)[1] for task in tasks] == [0] * 4
    same(tmp_path / "in", tmp_path / "out", recompressed=True)


def test_later_tasks_and_updates_keep_the_recorded_choice(rechunk, same, tmp_path):
    places = *write("maps", tmp_path), "--target=out"
    job = *places, "--chunks=time=60,y=24,x=24", "--compressor=auto", "--tasks=2"
    assert "--compressor auto: blosc" in rechunk("init", *job).stderr
    for arguments in ([*places, "--task-id=1"], [*job, "--task-id=0"], job):
        assert "--compressor auto" not in rechunk(*arguments).stderr
    before = zarr.open_array(tmp_path / "out/v").compressors

    rng = np.random.default_rng(1)
    zarr.open_array(tmp_path / "in/v", mode="r+")[:] = rng.normal(size=6)[rng.integers(6, size=(240, 96, 120))]
    rechunk(*job, "--update")
    assert zarr.open_array(tmp_path / "out/v").compressors == before
    same(tmp_path / "in", tmp_path / "out", recompressed=True)
    assert "--compressor auto: zstd:1" in rechunk(*job, "--overwrite").stderr
