"""Compares a Zarr target with the NetCDF or HDF5 files that it was made from, as netCDF4, h5py and xarray read them."""

import warnings

import h5py
import netCDF4
import numpy as np
import xarray as xr
import zarr
from rigs.same import bits


def walk(group):
    yield group
    for child in group.groups.values():
        yield from walk(child)


def stored(variable):
    """The values without any of netCDF4's decoding."""
    variable.set_auto_maskandscale(False)
    variable.set_auto_chartostring(False)
    return np.asarray(variable[...], dtype=object if variable.dtype is str else None)


def assert_same_attributes(node, attributes, where):
    names = [name for name in node.ncattrs() if name != "_FillValue"]
    assert names == [name for name in attributes if name != "_FillValue"], where
    for name in names:
        expected, found = np.asarray(node.getncattr(name)), np.asarray(attributes[name])
        assert np.array_equal(expected, found, equal_nan=expected.dtype.kind == "f"), f"{where}: {name}"


def assert_equals_netcdf4(target, files, dim=None, without=(), storage_options=None):
    """Every stored bit, dimension and attribute, with `files` joined along `dim` in the order given."""
    warnings.simplefilter("ignore")
    root = zarr.open_group(str(target), mode="r", storage_options=storage_options)
    datasets = [netCDF4.Dataset(file) for file in files]
    seen = set()
    for group in walk(datasets[0]):
        prefix = group.path.strip("/")
        assert_same_attributes(group, (root[prefix] if prefix else root).attrs, group.path)
        for name, variable in group.variables.items():
            path = f"{prefix}/{name}".strip("/")
            if path in without:
                continue
            seen.add(path)
            array, expected = root[path], stored(variable)
            if dim in variable.dimensions:
                expected = np.concatenate([stored(each[path]) for each in datasets], variable.dimensions.index(dim))
            assert array.shape == expected.shape, path
            assert tuple(array.metadata.dimension_names or ()) == variable.dimensions, path
            if expected.dtype != object:
                assert array.dtype == expected.dtype.newbyteorder("<"), path
            assert bits(array[...]) == bits(expected), path
            assert_same_attributes(variable, array.attrs, path)
    assert seen == {path for path, node in root.members(max_depth=None) if isinstance(node, zarr.Array)}
    for dataset in datasets:
        dataset.close()


def assert_equals_h5py(target, file, storage_options=None):
    warnings.simplefilter("ignore")
    root = zarr.open_group(str(target), mode="r", storage_options=storage_options)
    arrays = {path: node for path, node in root.members(max_depth=None) if isinstance(node, zarr.Array)}
    with h5py.File(file) as source:
        nodes = {}
        source.visititems(nodes.__setitem__)
        datasets = {path: node for path, node in nodes.items() if isinstance(node, h5py.Dataset)}
        assert arrays.keys() == datasets.keys()
        for path, dataset in datasets.items():
            expected = dataset.asstr()[()] if dataset.dtype == object else dataset[()]
            expected = np.asarray(expected, dtype=object if dataset.dtype == object else None)
            assert arrays[path].shape == dataset.shape, path
            assert bits(arrays[path][...]) == bits(expected), path
            for name, value in dataset.attrs.items():
                assert np.array_equal(value, arrays[path].attrs[name]), f"{path}: {name}"


def open_target(target, **options):
    warnings.simplefilter("ignore")
    return xr.open_dataset(str(target), engine="zarr", **options)


def joined(files, dim, **options):
    """What xarray makes of the files, each decoded by itself."""
    warnings.simplefilter("ignore")
    parts = [xr.load_dataset(file, engine="netcdf4", **options) for file in files]
    if len(parts) == 1:
        return parts[0]
    return xr.concat(parts, dim, data_vars="minimal", coords="minimal", compat="override", join="override")


def assert_shows(found, expected):
    """The same variables, coordinates and decoded values, with floats of the same width."""
    xr.testing.assert_equal(found, expected)
    for name, variable in expected.variables.items():
        assert variable.dtype.kind != "f" or found[name].dtype == variable.dtype, name
