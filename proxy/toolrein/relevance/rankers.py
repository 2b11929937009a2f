"""Ranks tools for a request, and keeps the slow parts of that off the event loop."""

import asyncio
from collections.abc import Callable, Sequence
from importlib.util import find_spec

from toolrein.core.cache import Cache
from toolrein.core.conversation import Tool
from toolrein.core.errors import SetupError
from toolrein.relevance.embedding import EmbeddingModel
from toolrein.relevance.index import Index, Scores
from toolrein.relevance.order import Request, best, matching, read_request
from toolrein.relevance.profiles import Profile, profile

_EXTRA = ("onnxruntime", "tokenizers", "huggingface_hub")
_CACHE_BYTES = 32 << 20


class Rankers:
    """The default ranker, joined by an embedding model whenever that is ready."""

    def __init__(self) -> None:
        self._profiles: Cache[Tool, Profile] = Cache(_CACHE_BYTES)
        self._indexes: Cache[tuple[Tool, ...], Index] = Cache(_CACHE_BYTES)
        self._model: EmbeddingModel | None = None

    def use_model(self, name_or_folder: str | None) -> None:
        """Returns at once. Naming the same model again changes nothing, unless it failed to load."""
        if self._model and self._model.source == name_or_folder and not self._model.failed:
            return
        if name_or_folder and not all(map(find_spec, _EXTRA)):
            raise SetupError("Ranking with a model needs an extra: pip install 'toolrein[semantic]'")
        self.close()
        self._model = EmbeddingModel(name_or_folder) if name_or_folder else None

    def uses_model_for(self, tools: Sequence[Tool]) -> bool:
        """Whether these tools have their vectors. Those that lack one get it in the background."""
        return self._model is not None and self._model.vectors(tools) is not None

    @property
    def model_failed(self) -> bool:
        return self._model is not None and self._model.failed

    async def rank(self, tools: Sequence[Tool], query: str, earlier: Sequence[str], count: int) -> list[str]:
        """The `count` best names for the user's latest message. `earlier` is oldest first."""
        return await self._choose(best, tuple(tools), read_request(query, earlier), count)

    async def search(self, tools: Sequence[Tool], query: str, count: int) -> list[str]:
        """Up to `count` names, of tools that really match."""
        return await self._choose(matching, tuple(tools), read_request(query), count)

    def close(self) -> None:
        if self._model:
            self._model.close()
        self._model = None

    async def _choose(
        self,
        choose: Callable[[Index, Request, int, Scores | None], list[int]],
        tools: tuple[Tool, ...],
        request: Request,
        count: int,
    ) -> list[str]:
        if not tools or count <= 0:
            return []
        index = self._indexes.get(tools) or await asyncio.to_thread(self._build_index, tools)
        cosines = await self._model.cosines(tools, request.texts) if self._model else None
        return [tools[at].name for at in choose(index, request, count, cosines)]

    def _build_index(self, tools: tuple[Tool, ...]) -> Index:
        index = Index([self._profile(tool) for tool in tools])
        return self._indexes.put(tools, index, index.nbytes + sum(tool.size for tool in tools))

    def _profile(self, tool: Tool) -> Profile:
        if known := self._profiles.get(tool):
            return known
        made = profile(tool)
        return self._profiles.put(tool, made, tool.size + sum(part.nbytes for bag in made for part in bag))
