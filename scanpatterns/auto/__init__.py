"""`--pattern auto`: given a time, it chooses the scan."""
