"""Add, replace and remove a live model's ensembles."""

from fastapi import APIRouter

router = APIRouter(prefix="/v1/admin/models/{name}/ensembles", tags=["ensembles"])
