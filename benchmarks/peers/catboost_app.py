"""CatBoost behind FastAPI, as its users would serve it."""

import os

from catboost import CatBoostClassifier
from fastapi import FastAPI
from pydantic import BaseModel

app, model = FastAPI(), CatBoostClassifier().load_model(os.environ["CATBOOST_FILE"])
NAMES = model.feature_names_


class Request(BaseModel):
    rows: list[dict[str, float | str | None]]


class Reply(BaseModel):
    probabilities: list[list[float]]


@app.post("/predict")
async def predict(request: Request) -> Reply:
    rows = [[row[name] for name in NAMES] for row in request.rows]
    return Reply(probabilities=model.predict_proba(rows, thread_count=1).tolist())
