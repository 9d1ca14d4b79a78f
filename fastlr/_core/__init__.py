"""Compiled kernels. They trust their arguments and import nothing from the layers above."""
