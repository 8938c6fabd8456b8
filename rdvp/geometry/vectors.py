"""Arrays of 3D vectors, for both NumPy and JAX.

Separate x, y and z arrays let a compiler vectorise over the points.
"""

from __future__ import annotations

from typing import Any, NamedTuple

Values = Any
"""A NumPy or JAX array, or a number."""


class Vec(NamedTuple):
    """Vectors as three arrays of one shape. Operators act on each vector."""

    x: Values
    y: Values
    z: Values

    @classmethod
    def from_array(cls, xyz: Values) -> Vec:
        """Splits an array whose last axis is x, y, z."""
        return cls(xyz[..., 0], xyz[..., 1], xyz[..., 2])

    def __add__(self, other: Vec) -> Vec:  # type: ignore[override]
        return Vec(self.x + other.x, self.y + other.y, self.z + other.z)

    def __sub__(self, other: Vec) -> Vec:
        return Vec(self.x - other.x, self.y - other.y, self.z - other.z)

    def __mul__(self, factor: Values) -> Vec:  # type: ignore[override]
        return Vec(self.x * factor, self.y * factor, self.z * factor)

    def take(self, index: Any) -> Vec:
        """Applies `index` to each coordinate array."""
        return Vec(self.x[index], self.y[index], self.z[index])

    def dot(self, other: Vec) -> Values:
        """Returns the dot product."""
        return self.x * other.x + self.y * other.y + self.z * other.z

    def cross(self, other: Vec) -> Vec:
        """Returns the cross product."""
        return Vec(
            self.y * other.z - self.z * other.y,
            self.z * other.x - self.x * other.z,
            self.x * other.y - self.y * other.x,
        )

    def norm(self) -> Values:
        """Returns the length, which is at least 1e-4 so that its gradient is finite."""
        squared = self.dot(self) + 1e-8
        return squared.__array_namespace__().sqrt(squared)

    def normalise(self) -> Vec:
        """Returns the unit vectors."""
        return self * (1 / self.norm())


def compute_sine_cosine(*points: Vec) -> tuple[Values, Values]:
    """Returns sine and cosine of an angle or a dihedral, times a common positive factor."""
    if len(points) == 3:
        first, second = points[0] - points[1], points[2] - points[1]
        return first.cross(second).norm(), first.dot(second)
    first, axis, last = (end - start for start, end in zip(points, points[1:], strict=False))
    normal = axis.cross(last)
    return axis.norm() * first.dot(normal), first.cross(axis).dot(normal)


def compute_virtual_cb(n: Vec, ca: Vec, c: Vec) -> Vec:
    """Returns the CB position of an L-amino acid with this backbone (Yang et al. 2020)."""
    n_to_ca, ca_to_c = ca - n, c - ca
    return ca - n_to_ca.cross(ca_to_c) * 0.58273431 + n_to_ca * 0.56802827 - ca_to_c * 0.54067466
