"""How the upstreams of a rule file relate: which one a request reaches, and which may stand in for which."""

from collections.abc import Iterable, Iterator, Mapping

from toolrein.rules.diagnostics import Finding, KeyPath, nearest, warning
from toolrein.rules.globs import is_glob, matches
from toolrein.rules.schema import CLOUDS, PROVIDERS, Upstream

Upstreams = Mapping[str, Upstream]


def default_upstream(upstreams: Upstreams, provider: str) -> str | None:
    """The upstream for a provider's requests whose model no `models` lists."""
    if provider in PROVIDERS:
        return provider
    fallbacks = {name for each in upstreams.values() for name in each.fallback}
    own = [name for name, each in upstreams.items() if each.provider(name) == provider]
    return min(
        own,
        key=lambda name: (name in fallbacks, bool(upstreams[name].models), name != provider),
        default=None,
    )


def upstream_errors(upstreams: Upstreams) -> Iterator[Finding]:
    fallbacks = {name for each in upstreams.values() for name in each.fallback}
    for name, upstream in upstreams.items():
        path: KeyPath = ("upstreams", name)
        provider = upstream.provider(name)
        is_regional = provider in ("bedrock", "vertex")
        if not upstream.url:
            yield Finding(path, "needs `url` or `region`" if is_regional else "needs `url`")
        if upstream.region and not is_regional:
            yield Finding((*path, "region"), "works only with `provider: bedrock` or `provider: vertex`")
        if not (name in PROVIDERS or provider in CLOUDS or upstream.models or name in fallbacks):
            remedy = f"give it `provider: {name}`" if name in CLOUDS else f"name it {provider}"
            message = f"can never be chosen; list its `models`, make it a `fallback`, or {remedy}"
            yield Finding(path, message, suggestion=nearest(name, list(PROVIDERS)))
        if name in PROVIDERS and name != provider:
            yield Finding((*path, "dialect"), f"an upstream of this name speaks {name}; rename it")
        if upstream.recover_text_calls and provider not in ("openai", "azure"):
            yield Finding((*path, "recover_text_calls"), "works only with the openai dialect")
        yield from _fallback_errors(upstreams, name)


def _fallback_errors(upstreams: Upstreams, name: str) -> Iterator[Finding]:
    provider, known = upstreams[name].provider(name), [*upstreams, *PROVIDERS]
    for n, other in enumerate(upstreams[name].fallback):
        path = ("upstreams", name, "fallback", n)
        theirs = upstreams[other].provider(other) if other in upstreams else other
        if other not in known:
            yield Finding(path, "no such upstream", other, nearest(other, known))
        elif name in _with_fallbacks(upstreams, [other]):
            yield Finding(path, f"leads back to {name}; fallbacks may not form a cycle", other)
        elif theirs != provider and {theirs, provider} != {"openai", "azure"}:
            yield Finding(path, f"speaks {theirs}, not {provider}, and nothing is translated", other)


def _with_fallbacks(upstreams: Upstreams, names: Iterable[str]) -> set[str]:
    reached, left = set(), list(names)
    while left:
        if (name := left.pop()) not in reached:
            reached.add(name)
            left += upstreams[name].fallback if name in upstreams else ()
    return reached


def upstream_warnings(upstreams: Upstreams) -> Iterator[Finding]:
    chosen: list[str] = []
    taken: dict[str, list[str]] = {}  # the models of earlier upstreams, by provider
    for name, upstream in upstreams.items():
        provider = upstream.provider(name)
        earlier = taken.setdefault(provider, [])
        has_own_model = not all(any(_covers(glob, model) for glob in earlier) for model in upstream.models)
        if has_own_model or (name == default_upstream(upstreams, provider) and "*" not in earlier):
            chosen.append(name)
        earlier += upstream.models
    # A fallback's own `fallback` is not followed.
    reached = {each for name in chosen for each in (name, *upstreams[name].fallback)}
    for name in upstreams:
        if name not in reached:
            message = (
                "nothing can reach it, but for `intercept`: other upstreams take its models, "
                "and none that is chosen first has it as a `fallback`"
            )
            yield warning(("upstreams", name), message)


def _covers(glob: str, model: str) -> bool:
    """Whether `glob` matches all that `model` does, which may be a glob too."""
    if is_glob(model) and ("?" in glob or "[" in glob):
        return glob == model
    return matches(glob, model)
