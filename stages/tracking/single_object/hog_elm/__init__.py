"""Yu et al.'s tracker: an OS-ELM that scores the HOG of sliding windows."""
