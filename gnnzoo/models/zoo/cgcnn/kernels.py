"""The loops of `gated_fused`, compiled by Numba. All values are float32."""

import numpy as np
from numba import njit
from numpy import float32, ndarray

from gnnzoo.jit import cached_njit
from gnnzoo.nn.norm import EPSILON, MOMENTUM

# Reordering lets the loops use vector instructions; NaN and infinity still propagate.
kernel = cached_njit(error_model="numpy", fastmath={"reassoc", "contract", "nsz"})
inlined = njit(inline="always", error_model="numpy", fastmath={"contract"})
BLOCK = 16
ONE, TWO, HALF = float32(1), float32(2), float32(0.5)


@inlined
def _decay(x: float32) -> float32:
    """exp(-|x|) to within 2e-7. Written out, since a call to the library's is not vectorised."""
    t = min(abs(x), float32(17)) * float32(-1 / 64)
    m = float32(1 / 24) + t * float32(1 / 120)
    m = t * (ONE + t * (HALF + t * (float32(1 / 6) + t * m)))  # exp(t) - 1
    for _ in range(6):
        m *= m + TWO  # doubles t
    return m + ONE


@inlined
def _sigmoid(x: float32, decay: float32) -> float32:
    return (ONE if x > 0 else decay) / (ONE + decay)


@inlined
def _softplus(x: float32, decay: float32) -> float32:
    z = decay / (TWO + decay)  # log(1 + decay) = 2 atanh(z)
    s = z * z
    tail = float32(1 / 7) + s * (float32(1 / 9) + s * float32(1 / 11))
    return HALF * (x + abs(x)) + TWO * z * (
        ONE + s * (float32(1 / 3) + s * (float32(0.2) + s * tail))
    )


@kernel
def _centre(x: ndarray, weights: ndarray, means: ndarray, variances: ndarray) -> tuple:
    """Centre `x` in place and move the running statistics. Returns row shares and 1 / deviation."""
    rows, width = x.shape
    total = weights.sum()
    shares = weights / max(total, ONE)
    mean, variance = np.zeros(width, float32), np.zeros(width, float32)
    for i in range(rows):
        for k in range(width):
            mean[k] += shares[i] * x[i, k]
    for i in range(rows):
        share, row = shares[i], x[i]
        for k in range(width):
            row[k] -= mean[k]
            variance[k] += share * row[k] * row[k]
    for k in range(width if total > 1 else 0):
        means[k] += MOMENTUM * (mean[k] - means[k])
        variances[k] += MOMENTUM * (variance[k] * total / (total - 1) - variances[k])
    return shares, ONE / np.sqrt(variance + float32(EPSILON))


@kernel
def _through_norm(grad: ndarray, norm: tuple) -> tuple:
    """Turn the gradient of a norm's output into its input's. Returns the gain's and the bias's."""
    centred, shares, inverse, scale = norm
    rows, width = grad.shape
    of_gain, of_bias = np.zeros(width, float32), np.zeros(width, float32)
    for i in range(rows):
        for k in range(width):
            of_bias[k] += grad[i, k]
            of_gain[k] += grad[i, k] * centred[i, k]
    slope = of_gain * inverse * inverse
    for i in range(rows):
        share, row, x = shares[i], grad[i], centred[i]
        for k in range(width):
            row[k] = (row[k] - share * (of_bias[k] + x[k] * slope[k])) * scale[k]
    return of_gain * inverse, of_bias


@kernel
def _pass_messages(
    centred: ndarray,
    scale: ndarray,
    bias: ndarray,
    weights: ndarray,
    receivers: ndarray,
    atoms: int,
) -> tuple:
    """Each atom's summed messages, and each message's slopes by its gate and its core."""
    edges, width = len(centred), len(scale) // 2
    received, slopes = np.zeros((atoms, width), float32), np.empty((2, edges * width), float32)
    # Blocks stay in the first cache. No loop writes what it reads, or it would not be vectorised.
    gates, cores, sigmoids, decays, messages = np.empty((5, BLOCK * width), float32)
    for start in range(0, edges, BLOCK):
        rows = min(BLOCK, edges - start)
        for half, normed in enumerate((gates, cores)):
            gain, shift = scale[half * width :], bias[half * width :]
            for i in range(rows):
                row, out = centred[start + i, half * width :], normed[i * width :]
                for k in range(width):
                    out[k] = row[k] * gain[k] + shift[k]
        by_gate, by_core = slopes[0, start * width :], slopes[1, start * width :]
        for k in range(rows * width):
            sigmoids[k] = _sigmoid(gates[k], _decay(gates[k]))
        for k in range(rows * width):
            decays[k] = _decay(cores[k])
        for k in range(rows * width):
            gate, core, decay = sigmoids[k], cores[k], decays[k]
            messages[k] = message = gate * _softplus(core, decay)
            by_gate[k], by_core[k] = message * (ONE - gate), gate * _sigmoid(core, decay)
        for i in range(rows):
            weight, row, total = (
                weights[start + i],
                messages[i * width :],
                received[receivers[start + i]],
            )
            for k in range(width):
                total[k] += weight * row[k]
    return received, slopes


@kernel
def forward(
    ends: ndarray,  # [atoms, 4 width]: each atom's share as receiver and as sender, interleaved
    joined: ndarray,  # [edges, 2 width]: each edge's own share; overwritten
    atoms: ndarray,
    bias: ndarray,
    edge_gain: ndarray,
    edge_bias: ndarray,
    atom_gain: ndarray,
    atom_bias: ndarray,
    index: ndarray,
    atom_weight: ndarray,
    edge_weight: ndarray,
    edge_means: ndarray,
    edge_variances: ndarray,
    atom_means: ndarray,
    atom_variances: ndarray,
) -> tuple:
    """The new atoms, and what `backward` needs."""
    count, width = atoms.shape
    senders, receivers = index[0], index[1]
    if len(senders) and not 0 <= index.min() <= index.max() < count:
        raise IndexError("edge_index names an atom that does not exist")
    receiving, sending = (
        np.empty((count, 2 * width), float32),
        np.empty((count, 2 * width), float32),
    )
    for i in range(count):
        for k in range(2 * width):
            receiving[i, k], sending[i, k] = ends[i, 2 * k] + bias[k], ends[i, 2 * k + 1]
    for e in range(len(joined)):
        row, of_receiver, of_sender = joined[e], receiving[receivers[e]], sending[senders[e]]
        for k in range(2 * width):
            row[k] += of_receiver[k] + of_sender[k]
    weights = edge_weight * atom_weight[receivers]
    shares, inverse = _centre(joined, weights, edge_means, edge_variances)
    scale = inverse * edge_gain
    edge_norm = (joined, shares, inverse, scale)

    received, slopes = _pass_messages(joined, scale, edge_bias, edge_weight, receivers, count)
    shares, inverse = _centre(received, atom_weight, atom_means, atom_variances)
    scale = inverse * atom_gain
    out, out_slopes = np.empty_like(atoms), np.empty_like(atoms)
    for i in range(count):
        for k in range(width):
            x = atoms[i, k] + received[i, k] * scale[k] + atom_bias[k]
            decay = _decay(x)
            out[i, k], out_slopes[i, k] = _softplus(x, decay), _sigmoid(x, decay)
    return out, (
        index,
        edge_weight,
        out_slopes,
        (received, shares, inverse, scale),
        slopes,
        edge_norm,
    )


@kernel
def backward(
    grad: ndarray,
    index: ndarray,
    edge_weight: ndarray,
    out_slopes: ndarray,
    atom_norm: tuple,
    slopes: ndarray,
    edge_norm: tuple,
) -> tuple:
    """The gradients of the first eight arguments of `forward`."""
    count, width = grad.shape
    senders, receivers = index[0], index[1]
    of_atoms = grad * out_slopes
    of_received = of_atoms.copy()
    atom_gain, atom_bias = _through_norm(of_received, atom_norm)

    of_joined = np.empty((len(senders), 2 * width), float32)
    for e in range(len(senders)):
        source, weight = of_received[receivers[e]], edge_weight[e]
        for half in range(2):
            row, slope = of_joined[e, half * width :], slopes[half, e * width :]
            for k in range(width):
                row[k] = weight * slope[k] * source[k]
    edge_gain, edge_bias = _through_norm(of_joined, edge_norm)

    receiving, sending = (
        np.zeros((count, 2 * width), float32),
        np.zeros((count, 2 * width), float32),
    )
    for e in range(len(senders)):
        row, to_receiver, to_sender = of_joined[e], receiving[receivers[e]], sending[senders[e]]
        for k in range(2 * width):
            to_receiver[k] += row[k]
            to_sender[k] += row[k]
    of_ends = np.empty((count, 4 * width), float32)
    for i in range(count):
        for k in range(2 * width):
            of_ends[i, 2 * k], of_ends[i, 2 * k + 1] = receiving[i, k], sending[i, k]
    of_bias = np.zeros(2 * width, float32)  # the norm takes it out again
    return of_ends, of_joined, of_atoms, of_bias, edge_gain, edge_bias, atom_gain, atom_bias
