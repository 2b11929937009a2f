"""The optional embedding model. It loads and runs in threads, so that no request waits for it to be ready."""

import asyncio
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from toolrein.core.cache import Cache
from toolrein.core.conversation import Tool
from toolrein.core.errors import SetupError
from toolrein.core.log import log, log_bug
from toolrein.core.text import clip
from toolrein.relevance.index import Scores, summary

_CACHE_BYTES = 32 << 20
_MAX_TOKENS = 128
_MAX_WAITING_TOOLS = 4096
_MAX_WAITING_QUERIES = 16


class EmbeddingModel:
    """One thread loads the model and embeds tools. Another embeds queries, so they never wait for tools."""

    def __init__(self, source: str) -> None:
        self.source = source
        self.failed = False
        self._closed = False
        self._encode: Callable[[str], Scores] | None = None
        self._vectors: Cache[str, Scores] = Cache(_CACHE_BYTES)
        self._waiting: dict[str, None] = {}
        self._changed = threading.Condition()
        self._queries = ThreadPoolExecutor(1, "toolrein-queries")
        self._queries_waiting = 0
        # A daemon, so that a slow download cannot keep the process from ending.
        self._thread = threading.Thread(target=self._work, name="toolrein-model", daemon=True)
        self._thread.start()

    def vectors(self, tools: Sequence[Tool]) -> list[Scores] | None:
        found = [(text, self._vectors.get(text)) for text in map(summary, tools)]
        if missing := [text for text, vector in found if vector is None]:
            with self._changed:
                self._waiting |= dict.fromkeys(missing[: _MAX_WAITING_TOOLS - len(self._waiting)])
                self._changed.notify()
            return None
        return [vector for _, vector in found if vector is not None]

    async def cosines(self, tools: Sequence[Tool], texts: list[str]) -> Scores | None:
        """A row for each text and a column for each tool; None if the model cannot answer soon."""
        if self.failed or self._closed or self._queries_waiting >= _MAX_WAITING_QUERIES:
            return None
        if (vectors := self.vectors(tools)) is None or not (encode := self._encode):
            return None
        self._queries_waiting += 1
        try:
            job = self._queries.submit(
                lambda: np.stack([encode(text) for text in texts]) @ np.stack(vectors).T
            )
            return await asyncio.wrap_future(job)
        except Exception as error:
            log_bug("embedding a request", error)
            return None
        finally:
            self._queries_waiting -= 1

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify()
        self._queries.shutdown(wait=False)
        if self._encode:
            self._thread.join()  # one tool at most; ONNX Runtime aborts if Python ends in the middle of a run

    def _work(self) -> None:
        try:
            self._encode = encode = _Encoder(self.source).encode
            while (text := self._next_tool()) is not None:
                vector = encode(text)
                self._vectors.put(text, vector, vector.nbytes + len(text))
                with self._changed:
                    del self._waiting[text]
        except Exception as error:
            cause = str(error) if isinstance(error, SetupError) else type(error).__name__
            log.error(
                "Cannot use the model %r: %s. Tools are ranked without it.", clip(self.source, 200), cause
            )
            self.failed = True

    def _next_tool(self) -> str | None:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._closed)
            return None if self._closed else next(iter(self._waiting))


class _Encoder:
    """A sentence-embedding model in ONNX form. It does not batch, so a vector depends on its text alone."""

    def __init__(self, source: str) -> None:
        import onnxruntime  # type: ignore[import-untyped]
        from tokenizers import Tokenizer, Truncation

        tokenizer = Tokenizer.from_file(_model_file(source, "tokenizer.json"))
        tokenizer.padding, tokenizer.truncation = None, Truncation(_MAX_TOKENS)
        self._tokenizer = tokenizer.compile()
        self._unknown = [
            at for name in ("[UNK]", "<unk>") if (at := self._tokenizer.token_to_id(name)) is not None
        ]
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        weights = _model_file(source, "onnx/model.onnx", "model.onnx")
        self._session = onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])
        self._inputs = [each.name for each in self._session.get_inputs()]
        self.encode("A model that cannot run should fail now.")

    def encode(self, text: str) -> Scores:
        """A unit vector, scaled towards zero as more of the text is outside the model's vocabulary."""
        ids = np.array([self._tokenizer.encode(text.encode(errors="replace").decode()).ids], np.int64)
        given = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        output: Any = self._session.run(None, {name: given[name] for name in self._inputs})[0][0]
        vector = output.mean(axis=0) if output.ndim == 2 else output
        understood = max(0.0, 1 - 2 * float(np.isin(ids, self._unknown).mean()))
        return np.asarray(vector * understood / (np.linalg.norm(vector) or 1), np.float32)


def _model_file(source: str, *names: str) -> str:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    folder = Path(source).expanduser()
    if folder.is_dir():
        for name in names:
            if (folder / name).is_file():
                return str(folder / name)
        raise SetupError(f"the folder has no {' or '.join(names)}")
    if folder.is_absolute() or source.startswith("."):
        raise SetupError("there is no such folder")
    for name in names:
        if isinstance(cached := try_to_load_from_cache(source, name), str):
            return cached
    cause = ""
    for name in names:
        try:
            return str(hf_hub_download(source, name))
        except Exception as error:
            cause = cause or type(error).__name__  # its message may quote a proxy's password
    raise SetupError(f"it is no folder, and the hub gave no {' or '.join(names)} ({cause})")
