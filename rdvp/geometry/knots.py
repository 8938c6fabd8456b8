"""Detects knots by chain simplification (Koniaris & Muthukumar 1991; Taylor 2000)."""

from typing import Final

import numpy as np
from jaxtyping import Float, Int

_TERMINUS_RADIUS: Final = 1000.0
"""The distance from the centroid to which both termini are extended, in Å."""
_TOLERANCE: Final = 1e-5
_BLOCK_SIZE: Final = 128
"""Consecutive triangles that share one bounding box in the search for segments."""

Points = Float[np.ndarray, "points 3"]


def is_knotted(trace: Float[np.ndarray, "residues 3"]) -> bool:
    """Returns whether a CA trace, with its termini extended radially, contains a knot.

    A vertex is removed if no segment intersects the triangle that it forms with its neighbours.
    The chain is knotted if no vertex can be removed while more than five remain.
    """
    centred = trace.astype(float) - trace.mean(0)
    termini = centred[[0, -1]]
    termini *= _TERMINUS_RADIUS / (np.linalg.norm(termini, axis=1)[:, None] + 1e-6)
    points = np.r_[termini[:1], centred, termini[1:]]
    while len(points) > 5:
        vertices = np.arange(1, len(points) - 1)
        intersected, _ = find_intersections(points, vertices, points[:-1], points[1:])
        removable = np.delete(vertices, intersected)
        if not len(removable):
            return True
        # The triangles of adjacent vertices share an edge, so every second vertex is removed.
        is_run_start = np.diff(removable, prepend=-9) > 1
        run_start = np.maximum.accumulate(np.where(is_run_start, removable, 0))
        alternate = removable[(removable - run_start) % 2 == 0]
        points = np.delete(points, _select_independent_vertices(points, alternate), 0)
    return False


def find_intersections(
    points: Points, vertices: Int[np.ndarray, " triangles"], starts: Points, ends: Points
) -> Int[np.ndarray, "2 intersections"]:
    """Returns the indices of the triangles and of the segments that pass through them.

    Triangle k is `points[vertices[k] - 1 : vertices[k] + 2]`. Each block of triangles is tested
    only against the segments that overlap its bounding box.
    """
    lower, upper = np.minimum(starts, ends), np.maximum(starts, ends)
    intersections = []
    for offset in range(0, len(vertices), _BLOCK_SIZE):
        triangles = points[vertices[offset : offset + _BLOCK_SIZE] + np.c_[-1:2]]
        overlaps = (lower <= triangles.max((0, 1))) & (upper >= triangles.min((0, 1)))
        candidates = np.flatnonzero(overlaps.all(1))
        rows, columns = np.nonzero(_intersect(triangles, starts[candidates], ends[candidates]))
        intersections.append([offset + rows, candidates[columns]])
    return np.concatenate(intersections, axis=1)


def _select_independent_vertices(points: Points, vertices: np.ndarray) -> np.ndarray:
    """Returns the `vertices` that can be removed together: no new segment meets their triangles."""
    conflicts = find_intersections(points, vertices, points[vertices - 1], points[vertices + 1])
    independent = np.delete(vertices, conflicts.ravel())
    return independent if len(independent) else vertices[:1]


def _intersect(
    triangles: Float[np.ndarray, "3 triangles 3"], starts: Points, ends: Points
) -> np.ndarray:
    """Returns which segments (columns) pass through the interior of which triangles (rows)."""
    a, b, c = triangles
    normal = np.cross(b - a, c - a)
    plane_offset = (normal * a).sum(1)[:, None]
    start_height, end_height = normal @ starts.T - plane_offset, normal @ ends.T - plane_offset
    # The sign of a Plücker product is the side on which a segment's line passes an edge.
    moments, directions = np.cross(starts, ends).T, (ends - starts).T
    sides = np.array(
        [(q - p) @ moments + np.cross(p, q) @ directions for p, q in ((a, b), (b, c), (c, a))]
    )
    is_inside = (sides > _TOLERANCE).all(0) | (sides < -_TOLERANCE).all(0)
    is_off_plane = np.minimum(abs(start_height), abs(end_height)) > _TOLERANCE
    return is_inside & (start_height * end_height < 0) & is_off_plane
