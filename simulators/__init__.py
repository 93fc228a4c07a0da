"""Simulators of an underwater scene, a camera, a network and a vehicle."""
