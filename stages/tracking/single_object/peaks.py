"""Sub-sample localization of a score peak."""


def refine_peak(previous: float, peak: float, following: float) -> float:
    """Return the vertex of the parabola through three equidistant scores, in [-1, 1] steps."""
    curvature = max(2 * peak - previous - following, 1e-6)
    return min(max(float((following - previous) / (2 * curvature)), -1.0), 1.0)
