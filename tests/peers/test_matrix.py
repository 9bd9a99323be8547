"""Types, codecs, formats and shards, as zarr-python, TensorStore, xarray and ngff-zarr write and read them.

RECHUNK_SEED chooses another draw of the matrix.
"""

import json
import math
import os
import random

import ngff_zarr
import numcodecs
import numpy as np
import pytest
import tensorstore
import xarray as xr
import zarr
from zarr import codecs
from zarr.codecs import numcodecs as wrapped

SEED = int(os.environ.get("RECHUNK_SEED", "1"))
NUMBERS = ["?", "i1", "u1", "<i2", ">u2", ">i4", "<u4", "<i8", ">u8", "<f2", "<f4", ">f4", "<f8", ">f8", "<c8", ">c16"]
STRUCTURES = [[("a", "<i2"), ("b", "<f8")], [("a", ">i4"), ("b", "S3")]]
TYPES = [*NUMBERS, "<M8[ns]", ">m8[10s]", "S5", "<U3", ">U2", "V3", *STRUCTURES, "text", "blob"]
BLOSC = ["blosclz", "lz4", "lz4hc", "zlib", "zstd"]
V2_COMPRESSORS = [
    None,
    *(numcodecs.Blosc(name, 3, shuffle % 4 - 1) for shuffle, name in enumerate(BLOSC)),
    *(codec() for codec in [numcodecs.Zstd, numcodecs.GZip, numcodecs.Zlib, numcodecs.BZ2, numcodecs.LZ4]),
    numcodecs.LZMA(preset=1),
    numcodecs.CRC32(),
]
V3_COMPRESSORS = [
    [],
    *([codecs.BloscCodec(cname=name, shuffle=["shuffle", "bitshuffle"][at % 2])] for at, name in enumerate(BLOSC)),
    [codecs.ZstdCodec(level=1, checksum=True)],
    [codecs.GzipCodec(), codecs.Crc32cCodec()],
    [wrapped.Zlib(level=2), wrapped.Adler32()],
    [wrapped.BZ2(), wrapped.Fletcher32()],
    [wrapped.LZ4(), wrapped.JenkinsLookup3()],
    [wrapped.LZMA(preset=1)],
]

pytestmark = pytest.mark.filterwarnings("ignore")


def noise(kind, shape, seed):
    """Arbitrary bits, so NaN payloads and negative zeros too."""
    rng, count = np.random.default_rng(seed), math.prod(shape)
    words = ["é😀z"[: rng.integers(4)] * rng.integers(1, 4) for _ in range(count)]
    if kind in ["text", "blob"]:
        return np.array([word if kind == "text" else word.encode() for word in words], object).reshape(shape)
    dtype = np.dtype(kind)
    if dtype.kind in "Ub":
        return np.array(words).astype(dtype).reshape(shape)
    return np.frombuffer(rng.bytes(count * dtype.itemsize), dtype).reshape(shape)


def bits(array):
    values = np.asarray(array[...])
    if values.dtype.kind in "OT" or array.dtype.kind in "OT":
        return values.tolist()
    return values.astype(array.dtype.newbyteorder("<")).tobytes()


def write_case(group, name, kind, compressor, draw):
    """One array with a drawn shape, layout and fill value, written in part so that some chunks are absent."""
    shape = tuple(draw.choice([0, *range(1, 12), *range(5, 12)]) for _ in range(draw.choice([0, 1, 2, 2, 3, 3])))
    chunks = tuple(draw.randint(2, 7) for _ in shape)
    values = noise(kind, shape, draw.getrandbits(32))
    dtype = str if kind == "text" else zarr.dtype.VariableLengthBytes() if kind == "blob" else values.dtype
    fills = {
        "f": [np.nan, -0.0, -np.inf, 1.5],
        "c": [1 - 2j],
        "i": [-7],
        "u": [7],
        "b": [True],
        "U": ["é"],
        "S": [b"x"],
    }
    options = {"fill_value": draw.choice([None, *fills.get(values.dtype.kind, ["fill"] if kind == "text" else [])])}
    if group.metadata.zarr_format == 2:
        options |= {"order": draw.choice("CF"), "chunk_key_encoding": {"name": "v2", "separator": draw.choice("./")}}
    else:
        options["chunk_key_encoding"] = {"name": draw.choice(["default", "v2"]), "separator": draw.choice("./")}
        if shape and values.dtype.kind != "V" and draw.random() < 0.4:
            options["shards"] = tuple(chunk * draw.randint(1, 3) for chunk in chunks)
        if len(shape) > 1 and draw.random() < 0.4:
            options["filters"] = [codecs.TransposeCodec(order=draw.sample(range(len(shape)), len(shape)))]
        if values.dtype.byteorder == ">":
            options["serializer"] = codecs.BytesCodec(endian="big")
    array = group.create_array(name, shape=shape, chunks=chunks, dtype=dtype, compressors=compressor, **options)
    array.attrs.update({"nan": math.nan, "big": 2**70, "näme": [1.5, None]})
    written = (slice(draw.choice([0, 0, chunks[0]]), None),) if shape else ...
    array[written] = values[written]


def read_with_tensorstore(path, zarr_format):
    """The values, or None if TensorStore does not open the array."""
    spec = {"driver": {2: "zarr", 3: "zarr3"}[zarr_format], "kvstore": {"driver": "file", "path": str(path)}}
    try:
        store = tensorstore.open(spec, read=True).result()
    except ValueError:
        return None
    return store.read().result()


def assert_same_arrays(source, target):
    """Bit for bit, whatever the formats."""
    left, right = zarr.open_group(source, mode="r"), zarr.open_group(target, mode="r", use_consolidated=True)
    assert sorted(left.array_keys()) == sorted(right.array_keys())
    for name, a in left.arrays():
        b, expected = right[name], bits(a)
        assert (a.shape, json.dumps(dict(a.attrs))) == (b.shape, json.dumps(dict(b.attrs))), name
        assert bits(b) == expected, name


def assert_tensorstore_agrees(source, target):
    """Returns how many arrays of the source TensorStore opens."""
    left, right, opened = zarr.open_group(source, mode="r"), zarr.open_group(target, mode="r"), 0
    for name, a in left.arrays():
        same_format = a.metadata.zarr_format == right.metadata.zarr_format
        before = read_with_tensorstore(source / name, a.metadata.zarr_format)
        # In v2 it never looks at the attributes.
        if before is not None and (same_format or (a.dtype.kind in "biufc" and "nan" not in a.attrs)):
            after = read_with_tensorstore(target / name, right.metadata.zarr_format)
            assert after is not None, name
            assert before.tobytes() == after.tobytes(), name
            opened += 1
    return opened


@pytest.fixture(scope="module", params=[2, 3])
def matrix(request, tmp_path_factory):
    """Every type with three compressors, and so every compressor with six types."""
    path, draw = tmp_path_factory.mktemp("matrix") / "source.zarr", random.Random(SEED * 10 + request.param)
    group = zarr.open_group(path, mode="w", zarr_format=request.param)
    compressors = V2_COMPRESSORS if request.param == 2 else V3_COMPRESSORS
    compressors = draw.sample(compressors, len(compressors))
    for number, kind in enumerate(TYPES * 3):
        write_case(group, f"case {number}", kind, compressors[(number + number // len(TYPES)) % len(compressors)], draw)
    # TensorStore refuses Python's bare NaN, which would leave it nothing to check in v3.
    for _, array in sorted(group.arrays())[1:]:
        del array.attrs["nan"]
    return path


def drawn_layout(source, sharded, seed):
    draw, options = random.Random(seed), []
    for name, array in sorted(zarr.open_group(source, mode="r").arrays()):
        chunks = [draw.randint(2, 8) for _ in array.shape]
        options += ["--chunks", f"{name}:{','.join(map(str, chunks))}"]
        # zarr-python cannot read shards of raw or structured items.
        if sharded and chunks and array.dtype.kind != "V":
            options += ["--shards", f"{name}:{','.join(str(chunk * draw.randint(1, 3)) for chunk in chunks)}"]
    return options


@pytest.mark.parametrize("variant", ["same format", "other format", "shards", "recompressed"])
def test_matrix(rechunk, same, matrix, tmp_path, variant):
    target, source_format = tmp_path / "out.zarr", zarr.open_group(matrix, mode="r").metadata.zarr_format
    options = drawn_layout(matrix, variant == "shards", f"{SEED}{variant}")
    options += {
        "other format": ["--zarr-format", 5 - source_format],
        "recompressed": ["--compressor", {2: "zstd:1", 3: "blosc:lz4:5:shuffle"}[source_format]],
    }.get(variant, [])
    rechunk("--source", matrix, "--target", target, *options)
    if variant == "same format":
        same(matrix, target)
    else:
        assert_same_arrays(matrix, target)
    assert assert_tensorstore_agrees(matrix, target) >= 10


FILTERS = {
    "delta": ("<i4", [("Delta", {"dtype": "<i4"})]),
    "float delta": ("<f4", [("Delta", {"dtype": "<f4"})]),
    "narrow delta": ("<i8", [("Delta", {"dtype": "<i8", "astype": "<i2"})]),
    "bitround": ("<f4", [("BitRound", {"keepbits": 4})]),
    "quantize": ("<f8", [("Quantize", {"digits": 1, "dtype": "<f8"})]),
    "astype": ("<f8", [("AsType", {"encode_dtype": "<f2", "decode_dtype": "<f8"})]),
    "scale": ("<f4", [("FixedScaleOffset", {"offset": 990.5, "scale": 7, "dtype": "<f4", "astype": "u1"})]),
    "scale and delta": (
        "<f8",
        [("FixedScaleOffset", {"offset": 0, "scale": 3, "dtype": "<f8", "astype": "<i2"}), ("Delta", {"dtype": "<i2"})],
    ),
    "packbits": ("?", [("PackBits", {})]),
}


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_filters_change_no_value(rechunk, tmp_path, zarr_format):
    group = zarr.open_group(tmp_path / "source", mode="w", zarr_format=zarr_format)
    values = np.random.default_rng(SEED).uniform(1000, 1020, (9, 10))
    for name, (dtype, filters) in FILTERS.items():
        filters = [getattr(numcodecs if zarr_format == 2 else wrapped, codec)(**config) for codec, config in filters]
        for start in [0, 4]:
            fill = np.nan if start and dtype[-2:] == "f4" else 0
            array = group.create_array(
                f"{name} {start}", shape=(9, 10), chunks=(4, 4), dtype=dtype, filters=filters, fill_value=fill
            )
            array[start:] = (values > 1010 if dtype == "?" else values)[start:]
    if zarr_format == 2:
        categorize = [numcodecs.Categorize(["a", "bc"], dtype="<U2")]
        group.create_array("labels", data=np.array([["a", "bc", ""] * 3] * 5), chunks=(2, 2), filters=categorize)
    for target_format in [2, 3]:
        target = tmp_path / f"v{target_format}"
        rechunk("--source", "source", "--target", target, "--chunks", "5,3", "--zarr-format", target_format)
        assert_same_arrays(tmp_path / "source", target)
        for name in ["scale 0", "scale and delta 4", "bitround 4", "astype 4", "delta 0"]:
            assert len(zarr.open_array(target / name).filters) == len(group[name].filters), name


def test_shards_of_every_make(rechunk, tmp_path):
    values, group = noise("<i4", (12, 13), SEED), zarr.open_group(tmp_path / "source", mode="w")
    inner = [codecs.TransposeCodec(order=(1, 0)), codecs.BytesCodec(endian="big"), codecs.GzipCodec()]
    plain = codecs.ShardingCodec(
        chunk_shape=(2, 2), codecs=inner, index_location="start", index_codecs=[codecs.BytesCodec()]
    )
    layouts = {
        "index first": {"serializer": plain, "compressors": None},
        "compressed whole": {"serializer": plain},
        "transposed": {"serializer": plain, "compressors": None, "filters": [codecs.TransposeCodec(order=(1, 0))]},
        "nested": {"serializer": codecs.ShardingCodec(chunk_shape=(4, 4), codecs=[plain]), "compressors": None},
    }
    for name, layout in layouts.items():
        group.create_array(name, shape=(12, 13), chunks=(8, 4), dtype="i4", fill_value=-3, **layout)[3:] = values[3:]
    for name, options in {"flat": ["--chunks", "5,5"], "moved": ["--chunks", "2,2", "--shards", "6,10"]}.items():
        rechunk("--source", "source", "--target", name, *options)
        assert_same_arrays(tmp_path / "source", tmp_path / name)
        assert assert_tensorstore_agrees(tmp_path / "source", tmp_path / name) >= 3


@pytest.mark.parametrize(
    ("zarr_format", "dtype"), [(2, "bfloat16"), (3, "bfloat16"), (3, "float8_e4m3fn"), (3, "int4")]
)
def test_types_that_only_tensorstore_writes(rechunk, tmp_path, zarr_format, dtype):
    spec = {"driver": {2: "zarr", 3: "zarr3"}[zarr_format], "kvstore": f"file://{tmp_path}/source"}
    layout = tensorstore.ChunkLayout(chunk_shape=[2])
    store = tensorstore.open(spec, create=True, dtype=dtype, shape=[9], chunk_layout=layout, fill_value=2).result()
    store[:5] = np.arange(5).astype(store.dtype.numpy_dtype)
    rechunk("--source", "source", "--target", "out", "--chunks", "3", "--zarr-format", "3")
    assert read_with_tensorstore(tmp_path / "out", 3).tobytes() == store.read().result().tobytes()


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_xarray_sees_the_same_tree_in_the_other_format(rechunk, tmp_path, zarr_format):
    grid = np.arange(24.0).reshape(6, 4)
    gappy = np.where(grid % 5 == 1, np.nan, grid)
    gappy[4:] = np.nan
    variables = {"nan": gappy, "marked": gappy, "packed": gappy, "unmasked": grid, "count": grid.astype("i2") // 9}
    variables |= {"flag": grid > 9, "wave": gappy * 1j, "word": np.where(grid > 9, "é", "").astype(object)}
    variables |= {"letters": np.where(grid > 9, "ab", ""), "octets": np.where(grid > 9, b"ab", b"")}
    dataset = xr.Dataset(
        {name: (("time", "x"), values) for name, values in variables.items()},
        {"time": xr.date_range("2000-01-01", periods=6), "x": [0, 1, 2, 3], "height": 2.0, "member": 0},
        {"title": "é", "missing": math.nan},
    ).chunk(time=2)
    dataset["marked"].encoding = {"_FillValue": -9999.0}
    dataset["packed"].encoding = {"_FillValue": -1, "dtype": "i2", "scale_factor": 0.5}
    dataset["unmasked"].encoding = {"_FillValue": None}
    tree = xr.DataTree.from_dict({"/": dataset, "a/b c": dataset[["nan"]], "empty": None})
    tree.to_zarr(tmp_path / "source", zarr_format=zarr_format)

    expected = xr.open_datatree(tmp_path / "source", engine="zarr").load()
    for source, target, to in [("source", "there", 5 - zarr_format), ("there", "back", zarr_format)]:
        rechunk("--source", source, "--target", target, "--chunks", "time=5,x=3", "--zarr-format", to)
        for consolidated in [True, False]:
            found = xr.open_datatree(tmp_path / target, engine="zarr", consolidated=consolidated).load()
            xr.testing.assert_identical(found, expected)
            assert all(found[name].dtype.kind == expected[name].dtype.kind for name in ["count", "flag", "member"])


@pytest.mark.parametrize(("version", "zarr_format"), [("0.4", 2), ("0.4", 3), ("0.5", 2), ("0.5", 3)])
def test_a_pyramid_opens_and_validates(rechunk, tmp_path, version, zarr_format):
    image = ngff_zarr.to_ngff_image(noise("<u2", (2, 48, 40), SEED), dims=["c", "y", "x"])
    pyramid = ngff_zarr.to_multiscales(image, [2], method=ngff_zarr.Methods.ITKWASM_BIN_SHRINK, chunks=16)
    source, target = tmp_path / "source.ome.zarr", tmp_path / "out.ome.zarr"
    ngff_zarr.to_ngff_zarr(str(source), pyramid, version=version)
    rechunk("--source", source, "--target", target, "--chunks", "y=10,x=-1", "--zarr-format", zarr_format)
    before, after = ngff_zarr.from_ngff_zarr(str(source)), ngff_zarr.from_ngff_zarr(str(target), validate=True)
    assert len(after.images) == 2
    for a, b in zip(before.images, after.images, strict=True):
        assert (a.dims, a.scale, b.data.chunksize[1]) == (b.dims, b.scale, 10)
        assert np.array_equal(a.data, b.data)
