"""Nearest-neighbour queries from compiled code, on a k-d tree that scikit-learn builds."""

import numpy as np

from bayes_shaping.arrays import Array
from bayes_shaping.compiler.parts import part


@part
class Neighbours:
    """Node n has the children 2n + 1 and 2n + 2."""

    points: Array  # in the tree's order
    rows: Array  # each point's row in the original data
    spans: Array  # [node, first point or end]
    boxes: Array  # [node, low or high, axis]

    def gap(self, node: int, query: Array) -> float:
        total = 0.0
        for axis in range(len(query)):
            outside = max(self.boxes[node, 0, axis] - query[axis], query[axis] - self.boxes[node, 1, axis], 0.0)
            total += outside * outside
        return total

    def distance(self, query: Array, within: float) -> float:
        """Squared, to the nearest point."""
        return self.nearest(query, within)[1]

    def nearest(self, query: Array, within: float) -> tuple[int, float]:
        """The row of the nearest point and its squared distance; or −1 and `within`, if none is closer."""
        found = -1
        best = within
        node = 0
        pending = 0  # a bit for each level above: whether the farther child there is still to be searched
        while True:
            while 2 * node + 1 < len(self.spans):
                left = self.gap(2 * node + 1, query)
                right = self.gap(2 * node + 2, query)
                node = 2 * node + (1 if left <= right else 2)
                pending = 2 * pending + int(max(left, right) < best)
                if min(left, right) >= best:
                    break
            else:
                for i in range(self.spans[node, 0], self.spans[node, 1]):
                    distance = 0.0
                    for axis in range(len(query)):
                        difference = self.points[i, axis] - query[axis]
                        distance += difference * difference
                    if distance < best:
                        found = self.rows[i]
                        best = distance
            while True:
                if pending == 0:
                    return found, best
                sibling = node + 1 if node % 2 else node - 1
                if pending % 2 and self.gap(sibling, query) < best:
                    node = sibling
                    pending = pending - 1
                    break
                node = (node - 1) // 2
                pending = pending // 2


def make_neighbours(points: Array) -> Neighbours:
    if len(points) == 1:  # which spares the time to import scikit-learn
        return Neighbours(points.copy(), np.zeros(1, np.int64), np.array([[0, 1]]), np.stack([points, points], axis=1))
    from sklearn.neighbors import KDTree

    distinct, firsts = np.unique(points, axis=0, return_index=True)
    data, order, nodes, boxes = KDTree(distinct, leaf_size=16).get_arrays()
    spans = np.column_stack([nodes["idx_start"], nodes["idx_end"]])
    return Neighbours(np.array(data)[order], firsts[order], spans, np.ascontiguousarray(np.swapaxes(boxes, 0, 1)))
