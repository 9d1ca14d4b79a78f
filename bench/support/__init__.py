"""What the suites share: the timing, the data and the peers."""
