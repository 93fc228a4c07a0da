"""The default tracker: a Siamese network proposes boxes, and ELMs adapt to each target."""
