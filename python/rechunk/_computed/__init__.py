"""An xarray dataset, a Dask array or a NumPy array, shown to the library as a Zarr store whose chunks are computed."""
