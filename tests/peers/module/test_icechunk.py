"""Icechunk sessions, which the caller commits."""

import icechunk
import numpy as np
import pytest
import xarray as xr
import zarr
from rechunk import Job, Refused
from rigs.stores import SERIES, Watched, opened


@pytest.fixture
def repository():
    return icechunk.Repository.create(icechunk.local_filesystem_storage("repository"))


def committed(repository, **options):
    return opened(repository.readonly_session("main").store, **options)


def write(repository, source, **options):
    session = repository.writable_session("main")
    job = Job(source, session.store, **options)
    report = job.run()
    job.verify()
    session.commit("rechunk")
    return report


def stop_half_way(job):
    def progress(progress):
        if progress.report.objects_written > 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        job.run(progress=progress)


@pytest.mark.parametrize("shards", [None, {"lat": 4, "lon": -1}])
def test_a_round_trip(repository, weather, shards, same):
    weather = weather.assign(height=2.5, name=("lat", [f"row {row}" for row in range(10)]), c=("lon", np.zeros(14)))
    weather.to_zarr("maps.zarr", encoding={"air": {"chunks": (4, 10, 14)}}, consolidated=False)
    write(repository, "maps.zarr", chunks=SERIES, shards=shards)
    xr.testing.assert_identical(committed(repository), weather)
    assert committed(repository).air.encoding["chunks"] == (48, 2, 2)
    Job(repository.readonly_session("main"), "back.zarr", chunks={"time": 4, "lat": -1, "lon": -1}).run()
    same("maps.zarr", "back.zarr")


def test_a_wrapper_around_a_session(repository, maps, weather):
    session = repository.writable_session("main")
    Job(maps, Watched(session.store), chunks=SERIES).run()
    session.commit("wrapped")
    Job(Watched(repository.readonly_session("main").store), "back.zarr", chunks=5).run()
    xr.testing.assert_identical(opened("back.zarr"), weather)


def test_zarr_v2_becomes_v3(repository, weather):
    weather.to_zarr("v2.zarr", zarr_format=2)
    write(repository, "v2.zarr", chunks=SERIES)
    xr.testing.assert_identical(committed(repository), weather)
    with pytest.raises(Refused, match="only Zarr v3"):
        Job("v2.zarr", repository.writable_session("main"), zarr_format=2)


def test_a_job_resumes_in_its_session(repository, maps, weather):
    session = repository.writable_session("main")
    stop_half_way(Job(maps, session.store, chunks=SERIES, max_bandwidth="20kB/s"))
    assert Job(maps, session.store, chunks=SERIES, max_bandwidth="1GB/s").run().objects_resumed > 3
    session.commit("all")
    xr.testing.assert_identical(committed(repository), weather)


@pytest.mark.parametrize("is_committed", [True, False])
def test_half_a_job_never_opens_and_a_later_session_finishes_it(repository, maps, weather, is_committed):
    session = repository.writable_session("main")
    stop_half_way(Job(maps, session.store, chunks=SERIES, max_bandwidth="20kB/s", state="record"))
    for path in ("", "air"):
        with pytest.raises((ValueError, TypeError, KeyError)):
            zarr.open(session.store, path=path, mode="r")
    if is_committed:
        session.commit("half")
    report = write(repository, maps, chunks=SERIES, max_bandwidth="1GB/s", state="record")
    assert (report.objects_resumed > 3) == is_committed
    xr.testing.assert_identical(committed(repository), weather)


def test_a_repository_is_rechunked_in_place_or_into_a_group(repository, weather):
    write(repository, weather.assign(gone=weather.air), chunks={"time": 4})
    write(repository, repository.readonly_session("main"), chunks=SERIES, drop="gone", overwrite=True)
    xr.testing.assert_identical(committed(repository), weather)

    session = repository.writable_session("main")
    root = zarr.open_group(session.store)
    Job(root["air"], root.store_path / "deep/air", chunks=5).run()
    np.testing.assert_array_equal(root["deep/air"][:], weather.air)
    with pytest.raises(Refused, match="lies inside"):
        Job(session.store, session.store, chunks=5, overwrite=True).run()


def test_appending_and_updating(repository, weather):
    write(repository, weather.isel(time=slice(0, 10)), chunks={"time": 8, "lat": 5}, state="record")
    write(repository, weather.isel(time=slice(10, 30)), append="time")
    xr.testing.assert_identical(committed(repository), weather.isel(time=slice(0, 30)))

    write(repository, weather.isel(time=slice(0, 20)), chunks={"time": 8, "lat": 5}, state="record", overwrite=True)
    weather.air[1, 1, 1] = 0
    report = write(repository, weather, chunks={"time": 8, "lat": 5}, state="record", update=True)
    assert report.objects_unchanged >= 3
    xr.testing.assert_identical(committed(repository), weather)


@pytest.mark.parametrize("is_stopped", [True, False])
@pytest.mark.parametrize("option", ["overwrite", "update"])
def test_the_work_of_a_discarded_session_does_not_count(repository, maps, weather, option, is_stopped):
    options = {"chunks": SERIES, "state": "record"}
    write(repository, maps, **options)
    zarr.open_array(maps / "air")[:] += 1
    discarded = Job(maps, repository.writable_session("main"), max_bandwidth="40kB/s", **options, **{option: True})
    if is_stopped:
        stop_half_way(discarded)
    else:
        discarded.run()
        with pytest.raises(Refused, match="rolled back"):
            write(repository, maps, **options)
    write(repository, maps, max_bandwidth="1GB/s", **options, **{option: True})
    xr.testing.assert_equal(committed(repository), weather + 1)


def test_icechunk_2(maps, other_python):
    script = """
import icechunk, numpy as np, rechunk, zarr
repository = icechunk.Repository.create(icechunk.local_filesystem_storage("two"))
session, values = repository.writable_session("main"), zarr.open_array("maps.zarr/air")[:]
assert not rechunk.Job("maps.zarr", session, chunks=3, tasks=2, task_id=0, state="record").run().complete
session.commit("half")
session = repository.writable_session("main")
assert rechunk.Job("maps.zarr", session, chunks=3, tasks=2, state="record").run().objects_resumed
session.commit("all")
rechunk.Job(repository.readonly_session("main"), "back.zarr", chunks=-1).run()
for store in (repository.readonly_session("main").store, "back.zarr"):
    np.testing.assert_array_equal(zarr.open_group(store, mode="r")["air"][:], values)
"""
    other_python("NEWER_PYTHON", script)
