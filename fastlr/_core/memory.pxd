from libc.stdlib cimport malloc


cdef inline double* allocate(Py_ssize_t count) except NULL nogil:
    """Room for `count` doubles, to be given back with `free`."""
    cdef double* data = <double*>malloc((count + 1) * sizeof(double))
    if data == NULL:
        with gil:
            raise MemoryError(f"Could not allocate {8 * count:,} bytes of work space.")
    return data
