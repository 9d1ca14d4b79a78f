import tracemalloc


def peak_bytes(call):
    """The most memory that the call holds at once, beyond what was allocated before it."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
