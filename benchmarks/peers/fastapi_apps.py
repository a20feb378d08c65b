"""FastAPI around ONNX Runtime, and FastAPI that only parses."""

import numpy as np
from fastapi import FastAPI
from pydantic import BaseModel

from benchmarks.peers.nets import session

app, runtime = FastAPI(), session(threads=1)


class Request(BaseModel):
    rows: list[list[float]]


class Reply(BaseModel):
    probabilities: list[list[float]]
    variance: list[float]


@app.post("/onnx")
async def onnx(request: Request) -> Reply:
    probabilities, variance = runtime.run(None, {"x": np.array(request.rows, np.float32)})
    return Reply(probabilities=probabilities.tolist(), variance=variance.tolist())


@app.post("/parse")
async def parse(request: Request) -> int:
    return len(request.rows)
