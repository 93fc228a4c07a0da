"""The embedding model of the species classifier."""
