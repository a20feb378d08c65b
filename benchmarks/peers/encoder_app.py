"""MiniLM and logistic regression behind FastAPI, encoding every text."""

import os

import numpy as np
from fastapi import FastAPI
from pydantic import BaseModel
from scipy.special import softmax

from benchmarks.peers.encoder import MiniLM

app, encode = FastAPI(), MiniLM(os.environ["ENCODER_GRAPH"])
weights = dict(np.load(os.environ["LOGISTIC_FILE"]))


class Request(BaseModel):
    rows: list[dict[str, str]]


class Reply(BaseModel):
    probabilities: list[list[float]]


@app.post("/predict")
async def predict(request: Request) -> Reply:
    scores = encode([row["text"] for row in request.rows]) @ weights["coef"].T + weights["bias"]
    return Reply(probabilities=softmax(scores, axis=1).tolist())
