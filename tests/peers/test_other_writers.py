"""netCDF-C, GDAL, tifffile and the newest zarr-python write a store, and then judge its rechunked copy.

NEWER_PYTHON names an interpreter with the packages of .ci/requirements-newer.txt.
"""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
import tensorstore
import zarr

VALUES = np.arange(120, dtype="i2").reshape(10, 12)
VALUES[:5, :6] = -9999
CDL = """netcdf demo {
dimensions: time = UNLIMITED; y = 3; x = 4;
variables:
  float p(time, y, x); p:_ChunkSizes = 1, 3, 4; p:_DeflateLevel = 4; p:_Shuffle = "true";
  short t(time, y, x); t:_ChunkSizes = 1, 3, 4; t:_Filter = "32015,3"; t:scale_factor = 0.5f;
  int crs;
data: p = P; t = P; crs = 7;
group: sub { dimensions: n = 2; variables: int k(n, x); data: k = 1, 2, 3, 4, 5, 6, 7, 8; }
}""".replace("= P", "= " + ", ".join(map(str, range(1, 25))))


@pytest.fixture
def tool(need, tmp_path):
    """`tool("ncdump", ...)` is what that program prints."""

    def run(program, *args):
        path = Path(need(program))
        prefix = path.parents[1]
        env = {"HDF5_PLUGIN_PATH": f"{prefix}/lib/hdf5/plugin", "PROJ_DATA": f"{prefix}/share/proj", "HOME": tmp_path}
        done = subprocess.run([path, *map(str, args)], cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


@pytest.fixture
def newer(tool):
    return lambda code: tool(os.environ.get("NEWER_PYTHON", "NEWER_PYTHON"), "-c", f"import numpy as np, zarr\n{code}")


@pytest.fixture
def nczarr(tool, tmp_path):
    """Writes `in.zarr`. `nczarr(store, variable)` is the numbers that ncdump shows."""
    (tmp_path / "in.cdl").write_text(CDL)
    tool("ncgen", "-4", "-o", f"file://{tmp_path}/in.zarr#mode=nczarr,file", "in.cdl")

    def read(store, variable):
        dump = tool("ncdump", "-v", variable, f"file://{tmp_path}/{store}#mode=nczarr,file")
        numbers = dump.split(f" {variable.rpartition('/')[2]} =")[-1].split(";")[0]
        return [int(number) for number in numbers.split(",")]

    return read


def test_netcdf_and_zarr_python_agree_on_what_netcdf_shuffled(rechunk, nczarr, tmp_path):
    assert json.loads((tmp_path / "in.zarr/p/.zarray").read_text())["filters"] == [{"id": "shuffle", "elementsize": 0}]
    rechunk("--source", "in.zarr", "--target", "out.zarr", "--chunks", "time=-1,y=2")
    for name in "pt":
        assert nczarr("out.zarr", name) == zarr.open_array(tmp_path / "out.zarr" / name)[:].ravel().tolist()
        assert nczarr("out.zarr", name) == list(range(1, 25))
    rechunk("verify", "--source", "in.zarr", "--target", "out.zarr")


def test_netcdf_opens_a_selection(rechunk, nczarr):
    rechunk("--source", "in.zarr", "--target", "cut.zarr", "--chunks", "time=-1", "--isel", "x=0:2,time=1:2")
    assert nczarr("cut.zarr", "p") == [13, 14, 17, 18, 21, 22]
    assert (nczarr("cut.zarr", "/sub/k"), nczarr("cut.zarr", "crs")) == ([1, 2, 5, 6], [7])
    rechunk("--source", "in.zarr", "--target", "one.zarr", "--chunks", "time=-1", "--vars", "t")
    assert nczarr("one.zarr", "t") == list(range(1, 25))


AUTO = ["auto", "blosc:zstd:1:shuffle:1MiB", "blosc:zstd:1:bitshuffle:1MiB", "blosc:zstd:2:shuffle:1MiB", "zstd:1"]


@pytest.mark.parametrize("compressor", AUTO)
def test_netcdf_reads_all_that_auto_may_choose(rechunk, nczarr, compressor):
    options = f"--compressor=[pt]={compressor}", "--compressor=auto", "--keepbits=3", "--isel=x=::3"
    rechunk("--source", "in.zarr", "--target", "out.zarr", "--chunks", "time=-1", *options)
    assert nczarr("out.zarr", "p") == [1, 4, 5, 8, 9, 12, 13, 16, 16, 20, 20, 24]
    assert (nczarr("out.zarr", "t")[-2:], nczarr("out.zarr", "crs")) == ([21, 24], [7])


class Gdal:
    def __init__(self, tool, folder):
        self.tool, self.folder = tool, folder
        header = "ncols 12\nnrows 10\nxllcorner 500000\nyllcorner 4000000\ncellsize 10\nNODATA_value -9999"
        np.savetxt(folder / "a.asc", VALUES, "%d", header=header, comments="")

    def write(self, *options):
        options = [word for option in ["ARRAY_NAME=a", "BLOCKSIZE=5,6", *options] for word in ("-co", option)]
        self.tool("gdal_translate", "-of", "Zarr", "-ot", "Int16", "-a_srs", "EPSG:32633", *options, "a.asc", "in.zarr")

    def info(self, store):
        return json.loads(self.tool("gdalinfo", "-json", f'ZARR:"{store}":/a'))

    def values(self, store):
        return json.loads(self.tool("gdalmdiminfo", "-detailed", "-array", "/a", store))["values"]


@pytest.fixture
def gdal(tool, tmp_path):
    return Gdal(tool, tmp_path)


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_gdal_reads_all_that_auto_may_choose(rechunk, gdal, zarr_format):
    gdal.write()
    for compressor in AUTO:
        options = f"--compressor={compressor}", f"--zarr-format={zarr_format}", "--overwrite"
        rechunk("--source", "in.zarr", "--target", "out.zarr", "--chunks", "10,12", *options)
        assert gdal.values("out.zarr") == VALUES.tolist()


@pytest.mark.parametrize(
    "options", ["ZSTD", "ZSTD ZSTD_CHECKSUM=YES", "BLOSC BLOSC_SHUFFLE=BIT", "LZMA LZMA_DELTA=2", "ZLIB FILTER=DELTA"]
)
def test_every_reader_takes_the_codecs_that_gdal_wrote(rechunk, gdal, tmp_path, options):
    gdal.write(*f"COMPRESS={options}".split())
    rechunk("--source", "in.zarr", "--target", "out.zarr", "--chunks", "10,4")
    assert gdal.values("out.zarr") == zarr.open_array(tmp_path / "out.zarr/a")[:].tolist() == VALUES.tolist()
    if options.startswith(("ZSTD", "BLOSC")):
        spec = {"driver": "zarr2", "kvstore": {"driver": "file", "path": f"{tmp_path}/out.zarr/a/"}}
        assert np.array_equal(tensorstore.open(spec).result().read().result(), VALUES)


@pytest.mark.parametrize("convention", ["GDAL", "SPATIAL_PROJ"])
def test_gdal_finds_a_crop_in_its_place(rechunk, gdal, convention):
    gdal.write("FORMAT=ZARR_V3", f"GEOREFERENCING_CONVENTION={convention}")
    rechunk("--source", "in.zarr", "--target", "out.zarr", "--chunks", "keep", "--isel", "Y=5:10,X=6:12")
    assert gdal.info("out.zarr")["geoTransform"] == [500060, 10, 0, 4000050, 0, -10]
    assert gdal.values("out.zarr") == VALUES[5:, 6:].tolist()


def test_gdal_s_overviews_are_not_cropped_by_index(rechunk, gdal, tool):
    gdal.write("FORMAT=ZARR_V3")
    tool("gdaladdo", "in.zarr", 2)
    said = rechunk(
        "--source", "in.zarr", "--target", "out.zarr", "--chunks", "keep", "--isel", "X=0:4", status=2
    ).stderr
    assert "is a pyramid" in said
    rechunk("--source", "in.zarr", "--target", "out.zarr", "--chunks", "10,4")
    assert gdal.info("out.zarr")["bands"][0]["overviews"] == [{"size": [6, 5]}]
    said = rechunk("--source", "in.zarr", "--target", "v2.zarr", "--chunks", "10,4", "--zarr-format", "2").stderr
    assert "levels of its multiscales" in said and "overviews" not in gdal.info("v2.zarr")["bands"][0]


def test_the_warning_s_way_to_keep_nodata_works(rechunk, gdal, tmp_path):
    gdal.write("FORMAT=ZARR_V3")
    job = ["--source", "in.zarr", "--chunks", "10,4", "--zarr-format", "2"]
    assert "the attribute _FillValue: -9999" in rechunk(*job, "--target", "lost.zarr").stderr
    zarr.open_array(tmp_path / "in.zarr/a").attrs["_FillValue"] = -9999
    assert "warning:" not in rechunk(*job, "--target", "kept.zarr").stderr
    assert [gdal.info(store)["bands"][0].get("noDataValue") for store in ("lost.zarr", "kept.zarr")] == [None, -9999]


def test_the_warning_s_portable_compressor_is_one(rechunk, gdal):
    gdal.write("COMPRESS=LZ4")
    job = ["--source", "in.zarr", "--chunks", "10,4", "--zarr-format", "3"]
    assert "--compressor zstd" in rechunk(*job, "--target", "lz4.zarr").stderr
    assert "warning:" not in rechunk(*job, "--target", "zstd.zarr", "--compressor", "zstd").stderr
    assert gdal.values("zstd.zarr") == VALUES.tolist()


def test_scale_offset_and_cast_value_read_the_same_packed_and_unpacked(rechunk, newer, tmp_path):
    newer("""
from zarr.codecs import CastValue, ScaleOffset
values, nan = np.random.default_rng(1).random((8, 8)), {"encode": [["NaN", 0]], "decode": [[0, "NaN"]]}
values[1, 2] = np.nan
group = zarr.create_group("in.zarr")
for name, data, fill, filters, shards in [
    ("sharded", values.astype("f4"), np.nan, [ScaleOffset(offset=-0.1, scale=10000), CastValue(data_type="uint16", scalar_map=nan)], (8, 8)),
    ("scaled", values.astype("f4"), 0, [ScaleOffset(offset=0.3, scale=0.7)], None),
    ("narrowed", values, np.nan, [CastValue(data_type="float16", rounding="towards-zero")], None),
    ("integers", np.arange(1000, 1064, dtype="u2").reshape(8, 8), 1000, [ScaleOffset(offset=1000, scale=3), CastValue(data_type="uint8")], None),
]:
    array = group.create_array(name, shape=(12, 8), dtype=data.dtype, chunks=(4, 4), shards=shards, fill_value=fill, filters=filters)
    array[:8] = data
""")  # noqa: E501
    rechunk("--source", "in.zarr", "--target", "packed.zarr", "--chunks", "5,3")
    rechunk("--source", "in.zarr", "--target", "plain.zarr", "--chunks", "5,3", "--zarr-format", "2")
    newer("""
for name, array in zarr.open_group("in.zarr").arrays():
    packed, plain = (zarr.open_array(f"{store}/{name}") for store in ("packed.zarr", "plain.zarr"))
    assert array[:].tobytes() == packed[:].tobytes() == plain[:].tobytes(), name
    assert packed.filters == array.filters or name == "scaled", name
""")


def test_references_to_a_tiff_file_need_no_imagecodecs_afterwards(rechunk, newer, tmp_path):
    newer("""
import tifffile
for name in ["zstd", "zlib", "lzma"]:
    tifffile.imwrite(f"{name}.tif", np.arange(1024, dtype="u2").reshape(32, 32), tile=(16, 16), compression=name)
    with tifffile.imread(f"{name}.tif", aszarr=True) as store:
        store.write_fsspec(f"{name}.json", ".")
""")
    for name in ["zstd", "zlib", "lzma"]:
        rechunk("--source", f"{name}.json", "--target", f"{name}.zarr", "--chunks", "32,8")
        assert zarr.open_array(tmp_path / f"{name}.zarr")[:].ravel().tolist() == list(range(1024))


def test_records_are_written_under_the_name_that_both_versions_of_zarr_python_take(rechunk, newer, tmp_path):
    records = np.array([(1.5, 2), (3.5, 4)], [("B", "<f4"), ("T", "<i2")])
    zarr.create_array(tmp_path / "in.zarr", data=records, zarr_format=2)
    rechunk("--source", "in.zarr", "--target", "out.zarr", "--chunks", "auto", "--shards", "auto")
    assert zarr.open_array(tmp_path / "out.zarr")[:].tolist() == records.tolist()
    newer("""
records = zarr.open_array("out.zarr")[:]
assert records.tolist() == [(1.5, 2), (3.5, 4)]
zarr.create_array("struct.zarr", data=records)
""")
    rechunk("--source", "struct.zarr", "--target", "again.zarr", "--chunks", "1")
    assert json.loads((tmp_path / "again.zarr/zarr.json").read_text())["data_type"]["name"] == "struct"
    # Once this fails, a conversion should write `struct` too.
    with pytest.raises(ValueError, match="No Zarr data type"):
        zarr.open_array(tmp_path / "again.zarr")


def test_an_icechunk_repository_is_named(rechunk, newer):
    newer("import icechunk\nicechunk.Repository.create(icechunk.local_filesystem_storage('repo'))")
    assert "Icechunk repository" in rechunk("info", "repo", status=2).stderr
