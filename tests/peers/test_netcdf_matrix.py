"""Seeded files from netCDF4 and h5py, in every format and layout that they write, on a disk and on MinIO."""

import ctypes
import itertools

import fsspec
import h5py
import netCDF4
import numpy as np
import pytest
from rigs.netcdf import assert_equals_h5py, assert_equals_netcdf4

FORMATS = ["NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET", "NETCDF3_64BIT_DATA", "NETCDF4_CLASSIC", "NETCDF4"]
CLASSIC_TYPES = ["i1", "i2", "i4", "f4", "f8", "S1"]
ALL_TYPES = [*CLASSIC_TYPES, "u1", "u2", "u4", "i8", "u8"]


def noise(random, shape, dtype):
    if dtype in (str, object):
        words = np.array(["", "a", "Łódź", "x" * 300, "two words"], dtype=object)
        return words[random.integers(len(words), size=shape)]
    dtype = np.dtype(dtype)
    if dtype.kind == "S":
        return random.integers(97, 123, shape, dtype="u1").view("S1").astype(dtype)
    if dtype.kind == "f":
        return random.normal(size=shape).astype(dtype)
    return np.frombuffer(random.bytes(int(np.prod(shape)) * dtype.itemsize), dtype).reshape(shape)


def storage(random, form, dtype, shape):
    """Other chunks, filters and byte order for each file."""
    if not form.startswith("NETCDF4") or not shape or random.random() < 0.2:
        return {}
    options = {"chunksizes": [int(random.integers(1, length + 1)) for length in shape]}
    if dtype is not str:
        compression = random.choice([None, "zlib", "zstd" if netCDF4.__has_zstandard_support__ else "zlib"])
        options |= {"compression": compression, "shuffle": random.random() < 0.5, "fletcher32": random.random() < 0.3}
    return options


def write_series(folder, seed):
    """Three files of unequal length, whose variables are the same and are stored differently."""
    random = np.random.default_rng(seed)
    forms = [FORMATS[seed % 5]] * 3 if seed < 10 else random.choice(FORMATS, 3)
    types = ALL_TYPES if set(forms) <= {"NETCDF4", "NETCDF3_64BIT_DATA"} else CLASSIC_TYPES
    is_modern = set(forms) == {"NETCDF4"}
    is_unlimited = seed % 3 != 2
    axes = [("time",), ("time", "x"), ("time", "y", "x"), ("y", "x"), ()]
    axes += [("x", "time")] if is_modern or not is_unlimited else []
    count = 1 if seed % 7 == 6 else 12
    variables = [(f"v{n}", random.choice(types), axes[random.integers(len(axes)) if n else 1]) for n in range(count)]
    variables += [("names", str, ("time",)), ("inner/deep/v", "f4", ("time", "x"))] if is_modern else []
    lengths, files = {"y": int(random.integers(1, 9)), "x": int(random.integers(1, 40))}, []
    start = 0
    for number, form in enumerate(forms):
        lengths["time"] = int(random.integers(1, 30))
        files.append(folder / f"{'cba'[number] if count > 1 else number}.nc")
        with netCDF4.Dataset(files[-1], "w", format=form) as file:
            file.setncatts(
                {"title": "Météo", "tenth": np.float32(0.1), "list": [1.5, np.nan], "part": np.int32(number)}
            )
            for dim, length in lengths.items():
                file.createDimension(dim, None if dim == "time" and is_unlimited else length)
            # A lone record variable is not padded.
            if count > 1:
                file.createVariable("time", "f8", ("time",))[:] = start + np.arange(lengths["time"])
            start += lengths["time"]
            for index, (name, dtype, dims) in enumerate(variables):
                shape = [lengths[dim] for dim in dims]
                options = storage(random, form, dtype, shape)
                if form.startswith("NETCDF4") and dtype in ("i2", "f8") and random.random() < 0.5:
                    dtype, options["endian"] = f">{dtype}", "big"
                variable = file.createVariable(name, dtype, dims, **options)
                variable.set_auto_maskandscale(False)
                variable.long_name = f"variable {name}"
                values = noise(random if "time" in dims else np.random.default_rng(index), shape, variables[index][1])
                # What is never written reads as the fill value.
                written = tuple(
                    slice(0, length - (dim == "x" and index % 4 == 3)) for dim, length in zip(dims, shape, strict=True)
                )
                if values[written].size:
                    variable[written or ...] = values[written]
    return files


def upload(minio, files, s3):
    bucket = fsspec.filesystem("s3", **minio.storage_options)
    for file in files:
        bucket.put_file(str(file), f"{s3}/in/{file.name}")


def job(source, target, *options):
    return ["--source", source, "--target", target, "--chunks", "auto", "--chunk-size", "600", *options]


@pytest.mark.parametrize("seed", range(30))
def test_netcdf_on_a_disk(rechunk, tmp_path, seed):
    files = write_series(tmp_path, seed)
    rechunk(*job("*.nc", "out", "--concat", "time"))
    assert_equals_netcdf4(tmp_path / "out", files, "time")


@pytest.mark.parametrize("seed", range(30, 35))
def test_netcdf_on_minio(rechunk, tmp_path, s3, minio, seed):
    files = write_series(tmp_path, seed - 30 if seed % 2 == 0 else seed)
    upload(minio, files, s3)
    rechunk(*job(f"{s3}/in/*.nc" if seed % 2 else f"{s3}/in", "out", "--concat", "time"))
    assert_equals_netcdf4(tmp_path / "out", files, "time")


def write_hdf5(path, seed):
    """Every index of chunks, by the version of the format and the axes that can grow."""
    random = np.random.default_rng(seed)
    options = {"libver": ["earliest", "v108", "v110", "latest"][seed % 4], "track_order": seed % 3 == 1}
    with h5py.File(path, "w", userblock_size=512 * (seed % 5 == 4), **options) as file:
        types = ["<f2", ">f4", "<f8", ">i2", "u1", "<i8", "S5"]
        growths = [(), (0,), (1,), (0, 1), "larger"]
        for number, (growth, is_filtered) in enumerate(itertools.product(growths, [False, True])):
            shape, dtype = tuple(int(length) for length in random.integers(1, 50, 2)), random.choice(types)
            most = [length + 9 if growth == "larger" else None if axis in growth else length
                    for axis, length in enumerate(shape)]  # fmt: skip
            chunks = tuple(int(random.integers(1, length + 1)) for length in shape) if number % 3 else (1, 1)
            filters = {"compression": "gzip", "shuffle": True, "fletcher32": seed % 2 == 0} if is_filtered else {}
            fill = {} if dtype == "S5" else {"fillvalue": 7}
            dataset = file.create_dataset(
                f"g{number % 2}/d{number}", shape, dtype, maxshape=tuple(most), chunks=chunks, **filters, **fill
            )
            rows = int(random.integers(0, shape[0] + 1)) if number % 4 == 3 else shape[0]
            dataset[:rows] = noise(random, (rows, shape[1]), dtype)
            # More than eight are stored densely.
            dataset.attrs.update({f"a{n}": random.integers(9, size=n + 2) for n in range(int(random.integers(14)))})
            dataset.attrs["text"] = "Łódź"
        file.create_dataset("single", data=noise(random, (5, 6), "f4"), chunks=(5, 6), compression="gzip")
        file.create_dataset("strings", data=noise(random, (7, 3), object), dtype=h5py.string_dtype(), chunks=(2, 2))
        file["records"] = np.array([(1, 2.5), (3, -1)], [("a", "<i2"), ("b", "<f8")])
        file["flags"], file["complex"] = [True, False], np.array([1 + 2j], ">c8")
        file.create_dataset("unwritten", (4, 5), "i4", fillvalue=-3)
        file["contiguous"], file["scalar"], file["empty"] = noise(random, (9, 8, 7), ">f8"), 2.5, np.zeros((0, 3))
        # A chunk that skipped its filter.
        masked = file.create_dataset("masked", data=noise(random, (4, 8), "i4"), chunks=(2, 8), compression="gzip")
        masked.id.write_direct_chunk((2, 0), noise(random, (2, 8), "i4").tobytes(), filter_mask=1)
        for name, prepare in LAYOUTS.items():
            plist = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
            prepare(plist)
            space = h5py.h5s.create_simple((5, 7))
            h5py.Dataset(h5py.h5d.create(file.id, name.encode(), h5py.h5t.STD_I32LE, space, plist))[:] = noise(
                random, (5, 7), "i4"
            )


def implicit(plist):
    plist.set_chunk((2, 3))
    plist.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)


def plain_edges(plist):
    plist.set_chunk((2, 3))
    plist.set_deflate(4)
    assert ctypes.CDLL(h5py.h5p.__file__).H5Pset_chunk_opts(ctypes.c_int64(plist.id), 2) == 0


LAYOUTS = {"compact": lambda plist: plist.set_layout(h5py.h5d.COMPACT), "implicit": implicit, "edges": plain_edges}


@pytest.mark.parametrize("seed", range(12))
def test_hdf5_on_a_disk(rechunk, tmp_path, seed):
    write_hdf5(tmp_path / "in.h5", seed)
    rechunk(*job("in.h5", "out"))
    assert_equals_h5py(tmp_path / "out", tmp_path / "in.h5")


@pytest.mark.parametrize("seed", [12, 19])
def test_hdf5_on_minio(rechunk, tmp_path, s3, minio, seed):
    write_hdf5(tmp_path / "in.h5", seed)
    upload(minio, [tmp_path / "in.h5"], s3)
    rechunk(*job(f"{s3}/in/in.h5", f"{s3}/out"))
    assert_equals_h5py(f"{s3}/out", tmp_path / "in.h5", minio.storage_options)


def test_messages_that_are_shared_between_headers(rechunk, tmp_path):
    library, plist = ctypes.CDLL(h5py.h5p.__file__), h5py.h5p.create(h5py.h5p.FILE_CREATE)
    every_kind = (1 << 1) | (1 << 3) | (1 << 5) | (1 << 11) | (1 << 12)
    assert library.H5Pset_shared_mesg_nindexes(ctypes.c_int64(plist.id), 1) == 0
    assert library.H5Pset_shared_mesg_index(ctypes.c_int64(plist.id), 0, every_kind, 1) == 0
    with h5py.File(h5py.h5f.create(bytes(tmp_path / "in.h5"), fcpl=plist)) as file:
        file["type"] = np.dtype(">i2")
        for number in range(4):
            dtype = file["type"] if number % 2 else "f4"
            values = np.arange(30).reshape(5, 6) + number
            dataset = file.create_dataset(f"d{number}", data=values, dtype=dtype, compression="gzip", fillvalue=3)
            dataset.attrs.update({f"a{n}": [n, 2] for n in range(4 * number)})
    rechunk(*job("in.h5", "out"))
    assert_equals_h5py(tmp_path / "out", tmp_path / "in.h5")


def test_a_variable_that_is_shorter_than_its_dimension(rechunk, tmp_path):
    with netCDF4.Dataset(tmp_path / "in.nc", "w") as file:
        file.createDimension("time", None)
        file.createDimension("x", 3)
        file.createVariable("long", "i4", ("time",))[:] = np.arange(9)
        file.createVariable("short", "f4", ("time", "x"), chunksizes=(4, 3), fill_value=-1)[:5] = 1
        file.createVariable("never", "i2", ("time",))
        # A variable that has the name of a dimension, and is not its coordinate.
        file.createVariable("x", "i4", ("time",))[:] = np.arange(9)
    rechunk(*job("in.nc", "out"))
    assert_equals_netcdf4(tmp_path / "out", [tmp_path / "in.nc"])
