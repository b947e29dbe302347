"""A translation service with a page to type into. In this folder: uvicorn app:app

S2S_BUNDLE names the bundle; without it, the shipped one is used.
"""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from fastapi import FastAPI, HTTPException, Request
from fastapi.responses import FileResponse
from pydantic import BaseModel, Field

from s2s_export import InputError, Translator


class Query(BaseModel):
    text: str = Field(max_length=20_000)


@asynccontextmanager
async def lifespan(_: FastAPI) -> AsyncIterator[dict[str, Translator]]:
    with Translator(os.environ.get("S2S_BUNDLE")) as translator:
        yield {"translator": translator}


app = FastAPI(lifespan=lifespan, docs_url=None, redoc_url=None)  # those pages load scripts from elsewhere


@app.get("/")
def page() -> FileResponse:
    return FileResponse(Path(__file__).with_name("index.html"))


@app.post("/translate")
def translate(query: Query, request: Request) -> dict[str, list[str]]:
    """Not async, so FastAPI runs it in its threads, which share the one Translator."""
    sources = query.text.split("\n")
    try:
        results = request.state.translator.translate_batch(sources)
    except InputError as error:
        raise HTTPException(422, str(error)) from error
    return {"sources": sources, "translations": [result.text for result in results]}
