"""Species classification: track embeddings, and an OS-ELM over them."""
