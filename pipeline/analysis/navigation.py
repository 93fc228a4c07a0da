"""Smooths the vehicle's positions, whose noise would otherwise be counted as distance."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from finwake.stages.core.types import Array

# The standard deviation of the Gaussian kernel. A higher value removes more noise, and shortens
# the route at each turn.
DEFAULT_SMOOTHING_S = 10.0
GRID_INTERVAL_S = 0.5
KERNEL_RADIUS_SIGMAS = 4
MIN_FIT_VARIANCE_S2 = 0.01  # of the times in a fit; below it, the slope is undefined
EQUATORIAL_RADIUS_M, ECCENTRICITY_SQUARED = 6_378_137.0, 0.00669438  # WGS 84


class Route(NamedTuple):
    """One element per frame, which is NaN where the frame has no position."""

    latitude_deg: Array
    longitude_deg: Array
    speed_m_s: Array


class LocalProjection:
    """An equirectangular projection about an origin. Points are `east + 1j * north`, in metres."""

    def __init__(self, latitude_deg: float, longitude_deg: float) -> None:
        self._latitude_deg, self._longitude_deg = latitude_deg, longitude_deg
        latitude = np.radians(latitude_deg)
        denominator = 1 - ECCENTRICITY_SQUARED * np.sin(latitude) ** 2
        degree_m = np.radians(EQUATORIAL_RADIUS_M / np.sqrt(denominator))
        self._east_scale = degree_m * np.cos(latitude)
        self._north_scale = degree_m * (1 - ECCENTRICITY_SQUARED) / denominator

    def project_coordinates(self, latitude_deg: Array, longitude_deg: Array) -> Array:
        east_m = _wrap_longitude(longitude_deg - self._longitude_deg) * self._east_scale
        return east_m + 1j * (latitude_deg - self._latitude_deg) * self._north_scale

    def unproject_points(self, points_m: Array) -> tuple[Array, Array]:
        """Return the latitudes and longitudes of `points_m`."""
        latitude_deg = self._latitude_deg + points_m.imag / self._north_scale
        return latitude_deg, _wrap_longitude(self._longitude_deg + points_m.real / self._east_scale)


def smooth_route(frames: pd.DataFrame, smoothing_s: float | None = None) -> Route:
    """Fit the positions of `frames` by local linear regression with a Gaussian kernel.

    Unlike a running mean, a linear fit does not shorten the route at its ends or beside a gap.
    """
    route = Route(*np.full((3, len(frames)), np.nan))
    latitude_deg, longitude_deg = frames.latitude_deg.to_numpy(), frames.longitude_deg.to_numpy()
    rows = np.flatnonzero(np.isfinite(latitude_deg + longitude_deg))
    if not len(rows):
        return route
    projection = LocalProjection(latitude_deg[rows[0]], longitude_deg[rows[0]])
    points_m = projection.project_coordinates(latitude_deg[rows], longitude_deg[rows])
    times_s = frames.time_s.to_numpy()[rows]
    times_s = times_s - times_s.min()
    grid_s, positions_m, velocities = _fit_local_lines(
        times_s, points_m, smoothing_s or DEFAULT_SMOOTHING_S
    )
    overhang_s = times_s - times_s.clip(grid_s[0], grid_s[-1])  # np.interp does not extrapolate
    points_m = np.interp(times_s, grid_s, positions_m)
    points_m += overhang_s * np.where(overhang_s < 0, velocities[0], velocities[-1])
    route.latitude_deg[rows], route.longitude_deg[rows] = projection.unproject_points(points_m)
    route.speed_m_s[rows] = np.interp(times_s, grid_s, np.abs(velocities))
    return route


def _fit_local_lines(times_s: Array, points_m: Array, sigma_s: float) -> tuple[Array, Array, Array]:
    """Return the time, fitted position and fitted velocity of each grid cell that has a sample."""
    radius = round(KERNEL_RADIUS_SIGMAS * sigma_s / GRID_INTERVAL_S)
    # Gaps wider than the kernel are shortened, so the grid is no larger than the samples need.
    cells, cell_indices = np.unique((times_s / GRID_INTERVAL_S).astype(int), return_inverse=True)
    slots = np.cumsum(np.minimum(np.diff(cells, prepend=0), radius + 1))
    kernel = np.exp(-0.5 * (np.arange(-radius, radius + 1) * GRID_INTERVAL_S / sigma_s) ** 2)
    sample_counts = np.bincount(cell_indices)

    def average_by_cell(values: Array) -> Array:
        return np.bincount(cell_indices, values) / sample_counts

    def convolve_cells(values: Array) -> Array:
        grid = np.zeros(slots[-1] + 1, values.dtype)
        grid[slots] = values * sample_counts
        return np.convolve(grid, kernel)[slots + radius]

    grid_s = average_by_cell(times_s)
    grid_m = average_by_cell(points_m.real) + 1j * average_by_cell(points_m.imag)
    weights = convolve_cells(np.ones(len(cells)))
    mean_s, mean_m = convolve_cells(grid_s) / weights, convolve_cells(grid_m) / weights
    variance = convolve_cells(grid_s**2) / weights - mean_s**2
    covariance = convolve_cells(grid_s * grid_m) / weights - mean_s * mean_m
    velocities = covariance / np.where(variance > MIN_FIT_VARIANCE_S2, variance, np.inf)
    return grid_s, mean_m + velocities * (grid_s - mean_s), velocities


def _wrap_longitude(longitude_deg: Array) -> Array:
    return (longitude_deg + 180) % 360 - 180
