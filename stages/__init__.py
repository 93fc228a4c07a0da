"""What happens to a frame: messages, each stage's logic, ELM maths, cues and video."""
