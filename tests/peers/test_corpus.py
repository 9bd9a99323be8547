"""Stores that other software wrote come out the same, in a grid that does not divide their own."""

import json
import zipfile

import pytest
import xarray as xr
import zarr

UNREADABLE = "1d.contiguous.json2.O"

pytestmark = pytest.mark.filterwarnings("ignore")


def arrays_in(store):
    documents = [*store.rglob(".zarray"), *store.rglob("zarr.json")]
    return sorted(path.parent for path in documents if "shape" in json.loads(path.read_text()))


def other_grid(array):
    """Chunks that do not divide the source's, and that differ from them wherever an axis has room."""
    return ",".join(
        str(chunk + 1 if chunk < length else max(1, length - 1))
        for chunk, length in zip(array.chunks, array.shape, strict=True)
    )


@pytest.mark.parametrize("name", ["v2.zarr", "v3.zarr"])
def test_every_zarrita_array(rechunk, same, corpus, tmp_path, name):
    sources = [path for path in arrays_in(corpus / "zarrita" / name) if path.name != UNREADABLE]
    assert len(sources) >= 30
    for number, source in enumerate(sources):
        target = tmp_path / f"{number}.{source.name}"
        rechunk("--source", source, "--target", target, "--chunks", other_grid(zarr.open_array(source, mode="r")))
        same(source, target)


def test_a_group_of_groups(rechunk, same, corpus, tmp_path):
    source = corpus / "zarrita/v3.zarr"
    rechunk("--source", source, "--target", "out", "--chunks", "3")
    same(source, tmp_path / "out")


def test_an_unknown_codec_is_named_and_can_be_left_out(rechunk, same, corpus, tmp_path):
    source = corpus / "zarrita/v2.zarr"
    refusal = rechunk("--source", source, "--target", "out", "--chunks", "3", status=2).stderr
    assert all(word in refusal for word in [UNREADABLE, "json2'", "--vars"])
    assert not list(tmp_path.iterdir())
    rechunk("--source", source, "--target", "out", "--chunks", "3", "--vars", "1d.chunked.i2")
    same(source / "1d.chunked.i2", tmp_path / "out/1d.chunked.i2")


def test_a_zipped_store(rechunk, same, corpus, tmp_path):
    source = corpus / "zarrita/v2.zarr.zip"
    zipfile.ZipFile(source).extractall(tmp_path / "unzipped")
    names = [path.name for path in arrays_in(tmp_path / "unzipped") if path.name != UNREADABLE]
    rechunk("--source", source, "--target", "out", "--chunks", "3", "--vars", ",".join(names))
    for name in names:
        same(tmp_path / "unzipped" / name, tmp_path / "out" / name)


def test_era5_is_the_same_dataset_through_both_formats(rechunk, same, era5, tmp_path):
    chunks = "time=-1,latitude=8,longitude=8"
    rechunk("--source", era5, "--target", "v2", "--chunks", chunks)
    rechunk("--source", era5, "--target", "v3", "--chunks", chunks, "--shards", "latitude=16,longitude=24")
    rechunk("--source", "v3", "--target", "back", "--chunks", "time=100", "--zarr-format", "2")
    same(era5, tmp_path / "v2")
    same(era5, tmp_path / "back")
    for name in ["v2", "v3", "back"]:
        assert xr.open_zarr(tmp_path / name, consolidated=True).identical(xr.open_zarr(era5))
