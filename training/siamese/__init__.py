"""Trains the Siamese network on episodes that are composited from labelled stills."""
