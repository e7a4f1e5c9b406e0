"""Benches put together from rig files, emulators and the simulator, for every job that measures."""
