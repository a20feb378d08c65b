"""MiniLM on ONNX Runtime as its model card runs it: padded batches, averaged and normalised."""

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Padding, Tokenizer, Truncation

NAME = "Xenova/all-MiniLM-L6-v2"
FULL, QUANTISED = "onnx/model.onnx", "onnx/model_quantized.onnx"
_TOKENS = 256
_BATCH = 16


class MiniLM:
    def __init__(self, graph=FULL):
        tokenizer = Tokenizer.from_file(hf_hub_download(NAME, "tokenizer.json"))
        tokenizer.padding, tokenizer.truncation = Padding(), Truncation(max_length=_TOKENS)
        self._tokenizer = tokenizer.compile()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(hf_hub_download(NAME, graph), options)

    def __call__(self, texts):
        """Texts of like length go together, so that little is spent on padding."""
        order = np.argsort([len(text) for text in texts], kind="stable")
        batches = [order[start : start + _BATCH] for start in range(0, len(order), _BATCH)]
        embeddings = np.vstack([self._batch([texts[k] for k in batch]) for batch in batches])
        return embeddings[np.argsort(order)]

    def _batch(self, texts):
        encoded = self._tokenizer.encode_batch(texts)
        ids = np.array([text.ids for text in encoded])
        mask = np.array([text.attention_mask for text in encoded])
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
        sums = np.einsum("tkw,tk->tw", self._session.run(None, inputs)[0], mask.astype(np.float32))
        return sums / np.linalg.norm(sums, axis=1, keepdims=True)
