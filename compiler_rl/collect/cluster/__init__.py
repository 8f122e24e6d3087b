"""An executor on a Dask cluster. All but `settings`, `parcel` and `store` need Dask.

A Dask task holds only settings and digests. A worker that lacks a file asks for it in a Dask event,
and the client answers through the scheduler. So nothing needs a shared file system, or a connection
from the client to a worker.
"""
