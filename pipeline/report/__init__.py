"""One offline page about a dive or a directory of dives, with its tables beside it."""
