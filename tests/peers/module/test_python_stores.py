"""zarr-python's objects as sources and targets."""

import json
from pathlib import Path

import fsspec
import numpy as np
import obstore.store
import pytest
import s3fs
import xarray as xr
import zarr
from fsspec.implementations.asyn_wrapper import AsyncFileSystemWrapper
from rechunk import Failed, Job, Refused, Unavailable
from rechunk._server import Server
from rechunk._stores.native import native
from rigs.stores import SERIES, Watched, is_chunk, opened
from zarr.storage import FsspecStore, LocalStore, MemoryStore, ObjectStore, ZipStore


@pytest.fixture
def called_back(monkeypatch):
    """The requests that jobs have made to Python."""
    requests, submit = [], Server.submit
    monkeypatch.setattr(Server, "submit", lambda self, new: (requests.extend(new), submit(self, new)))
    return requests


def filled(weather, store):
    weather.to_zarr(store, encoding={"air": {"chunks": (4, 10, 14)}}, consolidated=False)
    return store


def obstore_on_disk(name):
    return ObjectStore(obstore.store.LocalStore(Path(name).absolute(), mkdir=True))


@pytest.mark.parametrize(
    "make",
    [LocalStore, obstore_on_disk, lambda name: FsspecStore.from_url(f"file://{Path(name).absolute()}"), zarr.group],
)
def test_objects_on_a_disk_are_not_called_back(maps, weather, called_back, make):
    assert Job(make("maps.zarr"), make("out.zarr"), chunks=SERIES).run().complete
    xr.testing.assert_identical(opened("out.zarr"), weather)
    assert not called_back


@pytest.mark.parametrize("client", ["fsspec", "mapper", "obstore"])
def test_a_bucket_is_reached_natively_with_its_objects_keys(minio, weather, called_back, client):
    options, prefix = minio.storage_options, f"{minio.bucket}/module-{client}"

    def bucket(name):
        if client == "obstore":
            keys = {"access_key_id": options["key"], "secret_access_key": options["secret"]}
            settings = {"endpoint": minio.endpoint, "client_options": {"allow_http": True}, **keys}
            return ObjectStore(obstore.store.from_url(f"s3://{prefix}/{name}", **settings))
        if client == "mapper":
            return fsspec.get_mapper(f"s3://{prefix}/{name}", **options)
        return FsspecStore.from_url(f"s3://{prefix}/{name}", storage_options=options)

    Job(filled(weather, bucket("in")), bucket("out"), chunks=SERIES).run()
    xr.testing.assert_identical(opened(bucket("out")), weather)
    assert not called_back
    assert options["secret"].encode() not in s3fs.S3FileSystem(**options).cat(f"{prefix}/out.rechunk/job.json")


def test_a_bucket_with_a_setting_that_only_python_knows_is_called_back(minio, weather, called_back):
    options = {**minio.storage_options, "s3_additional_kwargs": {"CacheControl": "max-age=5"}}
    source, target = (FsspecStore.from_url(f"s3://{minio.bucket}/known/{name}", options) for name in ("in", "out"))
    Job(filled(weather, source), target, chunks=SERIES, shards={"lat": -1}).run()
    xr.testing.assert_identical(opened(target), weather)
    assert called_back
    metadata = s3fs.S3FileSystem(**minio.storage_options).call_s3
    assert metadata("head_object", Bucket=minio.bucket, Key="known/out/air/c/0/0/0")["CacheControl"] == "max-age=5"


@pytest.mark.parametrize("zarr_format", [2, 3])
@pytest.mark.parametrize(
    "make",
    [
        lambda name: MemoryStore(),
        lambda name: {},
        lambda name: Watched(LocalStore(name)),
        lambda name: ObjectStore(obstore.store.MemoryStore()),
        lambda name: FsspecStore.from_url(f"memory://{Path(name).absolute()}"),
    ],
)
def test_other_stores_are_read_and_written(weather, make, zarr_format):
    source, target = filled(weather, make("in")), make("out")
    job = Job(source, target, chunks=SERIES, zarr_format=zarr_format)
    assert job.run().complete and job.verify().data_bytes > 0
    xr.testing.assert_identical(xr.open_zarr(target, consolidated=True), weather)
    assert opened(target).air.encoding["chunks"] == (48, 2, 2)
    assert Job(source, target, chunks=SERIES, zarr_format=zarr_format).run().objects_written == 0


def test_many_requests_are_made_at_once_and_each_chunk_is_read_once(weather):
    source, target = filled(weather, Watched(pause=0.02)), Watched(pause=0.02)
    source.read.clear()
    source.busiest = 0
    Job(source, target, chunks=SERIES).run()
    assert source.busiest >= 8 and target.busiest >= 8
    assert sorted(filter(is_chunk, source.read)) == sorted(f"air/c/{step}/0/0" for step in range(12))
    assert not list(filter(is_chunk, target.read))


def test_shards_are_read_by_range_and_written_whole():
    values = np.random.default_rng(2).integers(0, 255, (12, 1024, 1024), dtype="u1")
    source, target = MemoryStore(), Watched()
    zarr.create_array(source, data=values, chunks=(1, 256, 256), shards=(4, 1024, 1024), compressors=None)
    Job(source, target, chunks=(12, 64, 64), shards=-1, max_mem="150MB").run()
    assert np.array_equal(zarr.open_array(target._store)[:], values)
    assert target.written.count("c/0/0/0") == 1


def test_a_zip_is_written_and_read(maps, weather, called_back):
    with ZipStore("out.zip", mode="w") as store:
        Job(maps, store, chunks=SERIES).run()
    called_back.clear()
    with ZipStore("out.zip") as store:
        xr.testing.assert_identical(opened(store), weather)
        assert not [name for name in store._zf.namelist() if "rechunk" in name]
        Job(store, "back.zarr", chunks=9).run()
    assert not called_back


@pytest.mark.parametrize("says_so", [True, False])
def test_a_source_that_lists_nothing_is_not_taken_for_fill(weather, says_so):
    class Unlisted(Watched):
        supports_listing = not says_so

        async def list_prefix(self, prefix):
            for key in ():
                yield key

    store = MemoryStore()
    weather.to_zarr(store, encoding={"air": {"chunks": (4, 10, 14)}}, zarr_format=2)
    Job(Unlisted(store), "out.zarr", chunks=SERIES).run()
    xr.testing.assert_identical(opened("out.zarr"), weather)


@pytest.mark.parametrize("store", ["root.zarr", None])
def test_blank_groups_and_arrays_are_filled_and_their_objects_follow(maps, weather, store):
    root = zarr.group(store)
    root.attrs["kept"] = True
    group = root.create_group("series")
    array = root.create_array("air", shape=(48, 10, 14), chunks=(48, 5, 1), dtype="f4", compressors=None)
    Job(zarr.open_group(maps), group, chunks=SERIES).run()
    Job(zarr.open_array(maps / "air"), array).run()
    assert group["air"].chunks == (48, 2, 2) and group.attrs["title"] == "wéather"
    assert (array.chunks, array.compressors, array.attrs["units"]) == ((48, 5, 1), (), "K")
    np.testing.assert_array_equal(array[:], weather.air)
    assert sorted(root) == ["air", "series"] and root.attrs["kept"]
    assert not store or sorted(path.name for path in Path(store).iterdir()) == ["air", "series", "zarr.json"]


def test_a_target_that_holds_anything_is_kept(maps):
    labelled, holding, source = zarr.group(attributes={"a": 1}), zarr.group(), zarr.open_array(maps / "air")
    holding.create_array("x", data=np.arange(3))
    for target in (labelled, holding, holding["x"]):
        with pytest.raises(Refused, match="in the way"):
            Job(source, target, chunks=5).run()
    with pytest.raises(Refused, match=r"float64 of shape \(48, 10, 14\), and the job writes"):
        Job(source, zarr.empty((48, 10, 14), dtype="f8")).run()
    with pytest.raises(Refused, match="read-only"):
        Job(source, zarr.open_group(maps, mode="r"))
    assert list(holding["x"][:]) == [0, 1, 2]


def test_a_source_is_never_overwritten(weather):
    store = filled(weather, MemoryStore())
    for source in (store, store.with_read_only(True), Watched(store), zarr.open_array(store, path="air")):
        with pytest.raises(Refused, match="lies inside"):
            Job(source, store, chunks=5, overwrite=True).run()
    xr.testing.assert_identical(opened(store), weather)


def fail_once_begun(error):
    begun = []

    def before(key):
        begun.append(key)
        if len(begun) > 5:
            raise error

    return before


@pytest.mark.parametrize("state", [None, "record"])
def test_a_stores_exception_is_the_cause_and_the_job_resumes(maps, weather, state):
    error = PermissionError("https://user:hush@host/a?sig=hush refused")
    target = Watched(before=fail_once_begun(error))
    with pytest.raises(Failed, match="PermissionError: https://host/a refused") as failure:
        Job(maps, target, chunks=SERIES, state=state).run()
    assert failure.value.__cause__ is error and "zarr.json" not in target.written
    assert not [file for file in Path().glob("record/**/*.json") if "hush" in file.read_text()]
    target.before = None
    assert Job(maps, target, chunks=SERIES, state=state).run().objects_resumed >= 5
    xr.testing.assert_identical(opened(target._store), weather)
    assert not state or json.loads(Path(state, "job.json").read_text())["format"]


def test_a_broken_connection_is_retried(maps):
    errors = [ConnectionResetError(), TimeoutError()]

    def flaky(key):
        if errors:
            raise errors.pop()

    assert Job(maps, Watched(before=flaky), chunks=SERIES).run().retries == 2
    with pytest.raises(Unavailable):
        Job(maps, Watched(before=fail_once_begun(ConnectionError())), chunks=SERIES, retry_for=0.2).run()


def test_a_rewrite_that_keeps_every_size_is_noticed():
    source = zarr.create_array(MemoryStore(), data=np.arange(100).reshape(10, 10), chunks=(1, 10), compressors=None)
    Job(source, "out.zarr", chunks=(10, 1)).run()
    source[4, 4] = -1
    with pytest.raises(Refused, match="the source has changed.*`update=True`"):
        Job(source, "out.zarr", chunks=(10, 1)).run()
    assert Job(source, "out.zarr", chunks=(10, 1), update=True).run().objects_written == 1
    assert np.array_equal(zarr.open_array("out.zarr")[:], source[:])
    source[5, 5] = -2
    with pytest.raises(Refused, match="the source has changed"):
        Job(source, "out.zarr", chunks=(10, 1)).run()


def test_chunks_that_a_listing_hides_are_read(maps, weather):
    (maps / "air/c/7").rename("elsewhere")
    (maps / "air/c/7").symlink_to(Path("elsewhere").absolute())
    Job(Watched(LocalStore(maps)), "linked.zarr", chunks=SERIES).run()
    xr.testing.assert_identical(opened("linked.zarr"), weather)

    store = FsspecStore(AsyncFileSystemWrapper(fsspec.filesystem("memory"), asynchronous=True), path="no-slash.zarr")
    Job(zarr.create_array(store, data=np.arange(1, 10), chunks=(2,)), "out.zarr", chunks=9).run()
    assert list(zarr.open_array("out.zarr")[:]) == list(range(1, 10))


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_consolidated_metadata_above_the_target_follows_it(zarr_format):
    values, root = np.arange(100).reshape(10, 10), zarr.group("root.zarr", zarr_format=zarr_format)
    root.create_array("a", data=values, chunks=(2, 10))
    root.create_array("blank", shape=(10, 10), dtype=values.dtype)
    root = zarr.consolidate_metadata("root.zarr")
    Job(values, root["a"], chunks=(10, 2), overwrite=True).run()
    Job(values, root["blank"], chunks=3).run()
    for name in ("a", "blank"):
        assert np.array_equal(zarr.open_consolidated("root.zarr")[name][:], values)


def test_tifffiles_store_which_lists_no_chunk(other_python):
    script = """
import numpy as np, rechunk, tifffile, zarr
planes = np.arange(4 * 64 * 64, dtype="u2").reshape(4, 64, 64) + 1
tifffile.imwrite("planes.tif", planes, tile=(32, 32), photometric="minisblack")
rechunk.Job(tifffile.imread("planes.tif", aszarr=True), "out.zarr", chunks=(4, 8, 8)).run()
assert np.array_equal(zarr.open_array("out.zarr")[:], planes)
"""
    other_python("NEWER_PYTHON", script)


def test_a_setting_that_is_turned_off_counts():
    def is_native(**options):
        return native(FsspecStore.from_url("s3://bucket/a", {"anon": True, **options}), False) is not None

    assert is_native(use_ssl=True, requester_pays=False) and is_native(use_ssl=False, endpoint_url="http://127.0.0.1:1")
    assert not is_native(use_ssl=False) and not is_native(client_kwargs={"verify": False})
