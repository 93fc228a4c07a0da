"""The files of a dive: database, metadata, corrections and `tracks.csv`."""
