def changed(array, index, value):
    """A copy with `value` at `index`: of floats, or of objects if the value is None."""
    array = array.astype(object if value is None else float)
    array[index] = value
    return array
