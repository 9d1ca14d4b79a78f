"""Dask arrays and frames as input. Dask itself is imported only once one of them is met."""
