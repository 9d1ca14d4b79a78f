"""Settings, threads, BLAS limits, memory, pickling, progress, and checks of scalar arguments."""
