"""Keywords, results and errors, judged by the command's."""

import datetime
import json
import logging
import pickle
import re
import subprocess
import sys
from pathlib import Path

import numcodecs
import numpy as np
import pytest
import rechunk as module
import xarray as xr
import zarr
from rechunk import Failed, Job, Refused
from rigs.stores import SERIES, opened

NOT_KEYWORDS = {"source", "target", "help", "version", "verbose"}


def test_the_keywords_are_the_commands_options(rechunk):
    options = re.findall(r"^ +(?:-\w, )?--([a-z-]+)", rechunk("--help").stdout, re.MULTILINE)
    assert {option.replace("-", "_") for option in options} - NOT_KEYWORDS == set(module.Options.__annotations__)


def test_results_have_the_fields_of_the_commands_json(rechunk, maps):
    job = Job(maps, "ours.zarr", chunks=SERIES, max_mem="200MB", threads=2, report="ours.json")
    options = ["--source", maps, "--chunks", "time=-1,lat=2,lon=2", "--max-mem", "200MB", "--threads", 2]
    plan, sampled, info = job.plan(), job.plan(sample=True), module.info(maps)
    assert plan.to_dict() == json.loads(rechunk("plan", *options, "--json").stdout)
    assert str(plan) == rechunk("plan", *options, "--picture", "plan.svg").stdout.rstrip("\n")
    assert plan._repr_svg_() == Path("plan.svg").read_text()
    assert info.to_dict() == json.loads(rechunk("info", maps, "--json").stdout)
    assert plan.stored_bytes is None and sampled.stored_bytes > 0 and plan["tasks"] == plan.tasks == 1

    seen = []
    report, status = job.run(progress=seen.append), job.status()
    rechunk(*options, "--target", "theirs.zarr", "--report", "theirs.json")
    assert report.keys() == json.loads(Path("theirs.json").read_text()).keys()
    assert report.complete and report.to_dict() == json.loads(Path("ours.json").read_text())
    assert status.to_dict() == json.loads(rechunk("status", "--target", "ours.zarr", "--json").stdout)
    assert seen[-1].fraction == 1 and seen[-1].done == seen[-1].total > 0

    nested = [sampled.arrays[0], sampled.compressors[0], Job(maps).plan().suggestions[0], info.arrays[0]]
    for result in [sampled, info, report, status, seen[-1], status.details[0], *nested]:
        assert result.keys() == type(result).__annotations__.keys()
        assert pickle.loads(pickle.dumps(result)) == result


@pytest.mark.parametrize(
    "chunks, wanted",
    [
        ("time=-1, lat=5", [48, 5, 14]),
        ((24, 5, -1), [24, 5, 14]),
        (np.array([24, 5, 7]), [24, 5, 7]),
        ([None, "auto", 7.0], [4, 10, 7]),
        ({"time": np.int32(12), "lon": None}, [12, 10, 14]),
        ({"air": {"lat": 1}, "time": None}, [4, 1, 14]),
        ({"air": (2, 2, 2)}, [2, 2, 2]),
        (["time=6", "air:lat=3"], [4, 3, 14]),
        (((20, 20, 8), (10,), (7, 7)), [20, 10, 7]),
        (xr.Dataset({"a": (("time", "lat"), np.ones((48, 10)))}).chunk(time=9).chunks, [9, 10, 14]),
        (5, [5, 5, 5]),
        (-1, [48, 10, 14]),
        ({}, [4, 10, 14]),
    ],
)
def test_every_form_of_chunks(maps, chunks, wanted):
    assert Job(maps, chunks=chunks).plan().arrays[0].chunks == wanted


@pytest.mark.parametrize("size", ["0.2GB", "200 mb", 200_000_000, 2e8, np.int64(200_000_000)])
def test_every_form_of_size(maps, size):
    assert Job(str(maps), max_mem=size).plan().max_mem_bytes == 200_000_000


@pytest.mark.parametrize(
    "method, picked",
    [
        ("isel", {"time": slice(5, -7, 3), "lat": [1, 4]}),
        ("isel", {"time": range(0, 9), "lon": np.array([2, 3, 9])}),
        ("sel", {"time": slice("2000-01-01T06", "2000-01-01T20"), "lat": slice(58, 53)}),
        ("sel", {"time": slice(datetime.datetime(2000, 1, 2), None, 2), "lon": [0.1, 0.7]}),
        ("sel", {"time": slice(None, np.datetime64("2000-01-01T03", "ns")), "lat": np.float32([60, 51])}),
        ("sel", {"time": "2000-01-02"}),
    ],
)
def test_selections_are_xarrays(maps, weather, method, picked):
    Job(maps, "out.zarr", chunks=SERIES, **{method: picked}).run()
    xr.testing.assert_identical(opened("out.zarr"), getattr(weather, method)(picked))


def test_names_with_punctuation_stay_names(weather):
    weather.rename(air="a=b, c:d", lat="l,a=t").to_zarr("in [1].zarr", consolidated=False)
    options = {"chunks": {"a=b, c:d": {"l,a=t": 3}}, "vars": ["a=b, c:d"], "keepbits": {"a=b, c:d": 7}}
    array = Job(Path("in [1].zarr"), **options).plan().arrays[0]
    assert (array.chunks[1], array.keepbits) == (3, 7)


def test_names_may_come_from_a_generator(maps):
    job = Job(maps, drop=(name for name in ("lat", "lon")))
    assert [array.path for array in job.plan().arrays] == ["air", "time"]


def test_encodings_may_be_objects(maps):
    compressors = ["zstd:1", {"air": numcodecs.Blosc("zstd", 3, 2), "lat": zarr.codecs.GzipCodec(level=2), "lon": None}]
    plan = Job(maps, compressor=compressors, dtype=np.float16, retry_for=datetime.timedelta(minutes=1)).plan()
    assert [array.compressor for array in plan.arrays] == ["blosc:zstd:3:bitshuffle", "gzip:2", "none", "zstd:1"]
    assert plan.arrays[0].dtype != plan.arrays[0].source_dtype


@pytest.mark.parametrize(
    "options, told",
    [
        ({"max_memory": "1GB"}, "did you mean `max_mem`"),
        ({"max_mem": "lots"}, "invalid `max_mem` 'lots'"),
        ({"max_mem": True}, "a number, or text"),
        ({"max_mem": float("nan")}, "max_mem"),
        ({"max_mem": -5}, "max_mem"),
        ({"chunks": (0, 1, 1)}, "cannot be zero"),
        ({"chunks": (1.5, 1, 1)}, "not a length"),
        ({"chunks": ((1, 5, 2), (10,), (14,))}, "several lengths"),
        ({"chunks": [("a", 1), 2]}, "give lengths"),
        ({"chunks": object()}, "this object"),
        ({"threads": 0}, "1 or more"),
        ({"overwrite": "false"}, "True or False"),
        ({"isel": {"time": slice(None, None, -1)}}, "positive"),
        ({"isel": {"time": [True, False]}}, "a number"),
        ({"vars": []}, "is empty"),
        ({"compressor": numcodecs.Delta("f4")}, "rechunk writes"),
        ({"addressing_style": "dns"}, "'path' or 'virtual'"),
        ({"progress": "bar"}, "a function"),
        ({"scratch": b"caf\xe9"}, "not UTF-8"),
    ],
)
def test_a_wrong_value_is_refused_at_once(options, told):
    with pytest.raises(Refused, match=re.escape(told)):
        Job("in.zarr", "out.zarr", **options)


def test_errors_name_keywords_and_their_remedies_work(maps):
    with pytest.raises(Refused, match="`max_mem` 1 MB is too small") as small:
        Job(maps, "out.zarr", chunks=SERIES, max_mem="1MB").run()
    smallest = pickle.loads(pickle.dumps(small.value)).smallest_max_mem
    Job(maps, "out.zarr", chunks=SERIES, max_mem=smallest).run()
    with pytest.raises(Refused, match="`overwrite=True`"):
        Job(maps, "out.zarr", chunks=3, report="refused.json").run()
    assert json.loads(Path("refused.json").read_text())["exit_status"] == 2
    job = Job(maps, "out.zarr", chunks=7, overwrite=True)
    job.run()
    job.verify()
    zarr.open_array("out.zarr/air")[0, 0, 0] = 1
    with pytest.raises(Failed, match="'air' differs"):
        job.verify()
    with pytest.raises(Refused, match="one of the job's own stores"):
        Job(maps, "other.zarr", chunks=7, report=maps / "zarr.json").run()


def test_tasks_are_recorded_and_run_one_by_one(maps, weather):
    assert Job(maps, "out.zarr", chunks=SERIES, tasks=3).init().tasks == 3
    assert not Job(maps, "out.zarr", task_id=1).run().complete
    assert Job(maps, "out.zarr").status().missing == [0, 2]
    assert [Job(maps, "out.zarr", task_id=task).run().complete for task in (0, "2")] == [False, True]
    xr.testing.assert_identical(opened("out.zarr"), weather)


def test_parts_of_any_kind_are_joined(weather):
    weather.isel(time=slice(0, 20)).to_netcdf("a.nc")
    store = zarr.storage.MemoryStore()
    weather.isel(time=slice(20, 30)).to_zarr(store, consolidated=False)
    Job([weather.isel(time=slice(30, None)), Path("a.nc"), store], "out.zarr", chunks=SERIES).run()
    xr.testing.assert_identical(opened("out.zarr"), weather)


def test_logs_go_to_logging(maps, caplog, capfd):
    with caplog.at_level(logging.INFO, "rechunk"):
        Job(maps, "out.zarr", chunks=SERIES, chunk_size="1MB").run()
    lines = [(record.name, record.levelname, record.message) for record in caplog.records]
    assert ("rechunk", "WARNING", "`chunk_size` has no effect, since no length is auto") in lines
    assert lines[-1][1] == "INFO" and lines[-1][2].startswith("done: ")
    assert capfd.readouterr() == ("", "")


def test_it_needs_no_other_package(maps):
    script = f"""
import sys
before = set(sys.modules)
import rechunk
assert rechunk.Job({str(maps)!r}, "out.zarr", chunks={SERIES}).run().complete
print(sorted({{name.partition(".")[0] for name in set(sys.modules) - before}} - sys.stdlib_module_names))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "['rechunk']\n"


def test_the_corpus_is_rechunked_exactly(era5, same):
    Job(era5, "series.zarr", chunks={"time": -1, "latitude": 4, "longitude": 4}, max_mem="100MB").run()
    same(era5, "series.zarr")
