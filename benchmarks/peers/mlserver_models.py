"""MLServer runtimes: the fused NumPy pass, and the same weights in scikit-learn's networks."""

import numpy as np
from mlserver import MLModel
from mlserver.codecs import NumpyCodec
from mlserver.types import InferenceResponse
from sklearn.neural_network import MLPClassifier

from benchmarks.peers.nets import FOLDER, Fused


class FusedModel(MLModel):
    async def load(self):
        self.forward = Fused()
        return True

    async def predict(self, payload):
        results = self.forward(NumpyCodec.decode_input(payload.inputs[0]))
        names = ("probabilities", "variance")
        outputs = [NumpyCodec.encode_output(*pair) for pair in zip(names, results, strict=True)]
        return InferenceResponse(model_name=self.name, outputs=outputs)


class SklearnModel(FusedModel):
    async def load(self):
        nets = dict(np.load(FOLDER / "nets.npz"))
        self.blend, self.nets = nets["blend"], []
        for k, first in enumerate(nets["first"]):
            net = MLPClassifier((first.shape[1],)).partial_fit(
                np.zeros((2, len(first))), [0, 1], classes=[0, 1]
            )
            net.coefs_ = [first, np.diff(nets["second"][k])]
            net.intercepts_ = [nets["first_bias"][k], np.diff(nets["second_bias"][k])]
            self.nets.append(net)
        return True

    def forward(self, x):
        shares = np.array([net.predict_proba(x) for net in self.nets])
        members = (self.blend @ shares.reshape(len(self.blend), -1)).reshape(-1, len(x), 2)
        return members.mean(axis=0), 2 * members.var(axis=0, ddof=1).sum(axis=1)
