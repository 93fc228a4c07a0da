"""Species in dives: stored embeddings, classifier files, species lists and renaming."""
