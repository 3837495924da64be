"""Which rows are neighbouring frames of a trajectory, whether or not they stand in their order."""

from collections import defaultdict
from collections.abc import Hashable, Sequence

import numpy as np

from gnnzoo.structures.geometry import Geometry

MAX_STEP = 0.5  # A: the root mean square move of atoms from a frame to its neighbour
WINDOW = 128  # frames that are judged together
CORRELATED = 0.8  # neighbours lie nearer than this share of the distance between far frames
CANDIDATES = 8  # the frames among which a shuffled frame's two neighbours are sought
STANDS_OUT = 0.6  # a neighbour lies nearer than this share of the distance to the last candidate
TRACKED_ATOMS = 4  # whose places find the candidates

Links = np.ndarray  # [links, 2]: pairs of rows
NO_LINKS = np.empty((0, 2), dtype=int)


def frame_links(geometries: Sequence[Geometry]) -> tuple[Links, Links]:
    """Return links between neighbouring frames, in their order: correlated ones, and the others.

    Frames that were saved far apart in time, or were rattled each by itself, are not correlated.
    """
    systems: dict[Hashable, list[int]] = defaultdict(list)
    for row, geometry in enumerate(geometries):
        systems[geometry.numbers.tobytes(), geometry.periodic].append(row)
    correlated, loose = [NO_LINKS], [NO_LINKS]
    for rows in (np.array(rows) for rows in systems.values() if len(rows) > 1):
        frames = _Frames([geometries[row] for row in rows])
        in_order, others = _successive(frames, rows)
        unplaced = np.setdiff1d(np.arange(len(rows)), in_order)
        correlated += [rows[in_order], rows[_shuffled(frames, unplaced)]]
        loose.append(rows[others])
    return np.vstack(correlated), np.vstack(loose)


class _Frames:
    """Frames of the same atoms in the same order."""

    def __init__(self, frames: Sequence[Geometry]) -> None:
        self.positions = np.array([frame.positions for frame in frames], dtype=np.float32)
        periodic = np.array(frames[0].periodic)[:, None]
        self.cells = (np.array([frame.cell for frame in frames]) * periodic).astype(np.float32)
        self.inverses = np.linalg.pinv(self.cells, rcond=1e-6)

    def moves(self, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        """Return how each atom, and then each cell vector, moves. [pairs, atoms + 3, 3]"""
        moves = self.positions[end] - self.positions[start]
        moves -= np.rint(moves @ self.inverses[end]) @ self.cells[end]
        moves -= moves.mean(axis=1, keepdims=True)
        return np.hstack([moves, self.cells[end] - self.cells[start]])

    def distances(self, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        """Return the root mean square of the moves, in A. [pairs]"""
        blocks = (self.moves(start[part], end[part]) for part in self._parts(len(start)))
        return np.concatenate([np.sqrt(3 * np.mean(moves**2, axis=(1, 2))) for moves in blocks])

    def places(self, frames: np.ndarray) -> np.ndarray:
        """Return a few atoms' displacements from the first frame. [frames, 3 * atoms]"""
        blocks = (self.moves(frames[:1], frames[part]) for part in self._parts(len(frames)))
        tracked = [moves[:, :TRACKED_ATOMS].copy() for moves in blocks]
        return np.vstack(tracked).reshape(len(frames), -1)

    def _parts(self, count: int) -> list[np.ndarray]:
        atoms = count * self.positions.shape[1]
        return np.array_split(np.arange(count), min(count, atoms // 100_000 + 1))


def _successive(frames: _Frames, rows: np.ndarray) -> tuple[Links, Links]:
    """Return links from each frame to the next: correlated ones, and the others."""
    correlated, loose = [NO_LINKS], [NO_LINKS]
    for start in range(0, len(rows) - 1, WINDOW):
        window = np.arange(start, min(start + WINDOW + 1, len(rows)))
        is_next = np.diff(rows[window]) == 1
        if not is_next.any():
            continue
        steps = frames.distances(window[:-1], window[1:])
        links = np.column_stack([window[:-1], window[1:]])
        # Several lags, since an oscillation may be back at its start after any one.
        lags = [lag for lag in (2, 4, 8, 16) if lag + 2 < len(window)]
        far = [np.median(frames.distances(window[:-lag], window[lag:])) for lag in lags]
        is_correlated = not far or np.median(steps) < CORRELATED * max(far)  # or too few to tell
        (correlated if is_correlated else loose).append(links[is_next & (steps < MAX_STEP)])
    return np.vstack(correlated), np.vstack(loose)


def _shuffled(frames: _Frames, among: np.ndarray) -> Links:
    """Return links between frames that are far nearer to each other than to the rest, in order."""
    if len(among) <= CANDIDATES:
        return NO_LINKS
    from scipy.sparse import coo_array, csgraph  # slow to import, and predicting needs neither
    from scipy.spatial import KDTree

    places = frames.places(among)
    others = KDTree(places).query(places, range(2, CANDIDATES + 2), eps=2)[1]
    own = np.repeat(np.arange(len(among)), CANDIDATES).reshape(others.shape)
    distances = frames.distances(among[own.ravel()], among[others.ravel()]).reshape(others.shape)
    second, last = np.sort(distances)[:, [1, -1]].T[:, :, None]
    is_link = (distances <= second) & (distances < np.minimum(STANDS_OUT * last, MAX_STEP))
    pairs = np.column_stack([own[is_link], others[is_link]])
    graph = coo_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(len(among),) * 2).tocsr()
    # The order of least bandwidth runs along each chain from one end to the other.
    times = np.argsort(csgraph.reverse_cuthill_mckee(graph))
    return among[pairs[np.argsort(times[pairs].max(axis=1), kind="stable")]]
