"""The benchmark's 180 networks as the peers run them. It needs NumPy and the runtime, not demur.

Every peer gives what demur gives: the committee's probabilities, and its members' variance.
"""

import os
from pathlib import Path

import numpy as np

FOLDER = Path(os.environ.get("NETS_FOLDER", "."))


class Fused:
    """All first layers as one matrix product, and all second layers as one batched product."""

    def __init__(self):
        nets = np.load(FOLDER / "nets.npz")
        self.first = np.ascontiguousarray(np.hstack(nets["first"]))
        self.first_bias, self.second = nets["first_bias"].ravel(), nets["second"]
        self.second_bias, self.blend = nets["second_bias"][:, None], nets["blend"]

    def __call__(self, x):
        hidden = x @ self.first
        hidden += self.first_bias
        np.maximum(hidden, 0, out=hidden)
        scores = hidden.reshape(len(x), len(self.second), -1).swapaxes(0, 1) @ self.second
        scores += self.second_bias
        shares = np.exp(scores - scores.max(axis=2, keepdims=True))
        shares /= shares.sum(axis=2, keepdims=True)
        members = (self.blend @ shares.reshape(len(self.blend), -1)).reshape(-1, len(x), 2)
        return members.mean(axis=0), 2 * members.var(axis=0, ddof=1).sum(axis=1)


def session(threads, graph="nets.onnx"):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(str(FOLDER / graph), options)
