"""ngff-zarr writes a pyramid with labels, and opens its rechunked copy."""

import ngff_zarr
import numpy as np
import pytest
import zarr

DIMS = ["t", "c", "z", "y", "x"]


def write_pyramid(path, data, version):
    image = ngff_zarr.to_ngff_image(data, dims=DIMS, scale={"z": 2.0, "y": 0.5, "x": 0.5})
    method = ngff_zarr.Methods.ITKWASM_BIN_SHRINK
    ngff_zarr.to_ngff_zarr(path, ngff_zarr.to_multiscales(image, [2, 4], method=method, chunks=16), version=version)


@pytest.fixture(scope="module", params=["0.4", "0.5"])
def pyramid(request, tmp_path_factory):
    path, version = tmp_path_factory.mktemp("ome") / "image.zarr", request.param
    data = np.random.default_rng(1).integers(1, 999, (3, 2, 8, 48, 40), dtype="u2")
    write_pyramid(path, data, version)
    listing = {"labels": ["cells"]} if version == "0.4" else {"ome": {"version": version, "labels": ["cells"]}}
    zarr.create_group(path / "labels", zarr_format=2 if version == "0.4" else 3, attributes=listing)
    write_pyramid(path / "labels/cells", (data[:, :1] // 100).astype("u1"), version)
    zarr.consolidate_metadata(path)
    return path


def assert_same_images(source, target, chunk_x, steps=slice(None)):
    for image in ["", "labels/cells"]:
        before, after = (ngff_zarr.from_ngff_zarr(root / image, validate=True) for root in (source, target))
        assert len(after.images) == 3
        for old, new in zip(before.images, after.images, strict=True):
            assert (list(new.dims), new.scale, new.translation) == (DIMS, old.scale, old.translation)
            assert new.data.chunksize[-1] == min(chunk_x, old.data.shape[-1])
            np.testing.assert_array_equal(new.data, old.data[steps])


def test_every_level_and_label_is_rechunked_by_axis_name(rechunk, pyramid, same, tmp_path):
    rechunk("--source", pyramid, "--target", "out.zarr", "--chunks", "z=-1,y=13,x=13")
    assert_same_images(pyramid, tmp_path / "out.zarr", 13)
    same(pyramid, tmp_path / "out.zarr")


@pytest.mark.parametrize("options", [["--zarr-format", "2"], ["--zarr-format", "3"], ["--shards", "y=-1,x=-1"]])
def test_the_version_follows_the_format(rechunk, pyramid, tmp_path, options):
    rechunk("--source", pyramid, "--target", "out.zarr", "--chunks", "x=13", *options)
    assert_same_images(pyramid, tmp_path / "out.zarr", 13)


def test_the_first_time_points_can_be_kept(rechunk, pyramid, tmp_path):
    rechunk("--source", pyramid, "--target", "out.zarr", "--chunks", "x=13", "--isel", "t=0:2")
    assert_same_images(pyramid, tmp_path / "out.zarr", 13, steps=slice(2))


@pytest.mark.parametrize("options", [["--isel", "x=0:8"], ["--isel", "t=1:3"], ["--vars", "scale0"]])
def test_what_would_make_the_metadata_wrong_is_refused(rechunk, pyramid, tmp_path, options):
    said = rechunk("--source", pyramid, "--target", "out.zarr", "--chunks", "x=13", *options, status=2).stderr
    assert "OME-Zarr" in said
    assert list(tmp_path.iterdir()) == []
