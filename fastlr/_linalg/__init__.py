"""Double-double arrays, threaded products, scaling, tolerances and a search in one dimension."""
