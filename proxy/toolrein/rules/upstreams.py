"""How the upstreams of a rule file relate: which one a request reaches, and which may stand in for which."""

from collections.abc import Iterable, Iterator, Mapping

from toolrein.rules.diagnostics import Finding, KeyPath, nearest, warning
from toolrein.rules.globs import is_glob, matches
from toolrein.rules.schema import CLOUDS, PROVIDERS, Rules, Upstream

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


def _owners(rules: Rules) -> dict[str, set[str]]:
    """The agents that name each upstream. One with a dialect's or a cloud's name is everyone's all the same."""
    owners: dict[str, set[str]] = {}
    for agent, section in (rules.agents or {}).items():
        for name in section.upstream or ():
            if name in rules.upstreams and name not in (*PROVIDERS, *CLOUDS):
                owners.setdefault(name, set()).add(agent)
    return owners


def shared_upstreams(rules: Rules) -> dict[str, Upstream]:
    """Those for agents with no `upstream`: all but the agents' own, and those that only stand in for these."""
    upstreams, owned = rules.upstreams, _owners(rules)
    theirs = {name for owner in owned for name in upstreams[owner].fallback}
    theirs -= {name for other, each in upstreams.items() if other not in owned for name in each.fallback}
    return {
        name: each
        for name, each in upstreams.items()
        if name not in owned and (name not in theirs or each.models or name in (*PROVIDERS, *CLOUDS))
    }


def upstream_errors(rules: Rules) -> Iterator[Finding]:
    upstreams, owners = rules.upstreams, _owners(rules)
    yield from _agent_errors(rules)
    fallbacks = {name for each in upstreams.values() for name in each.fallback}
    for name, upstream in upstreams.items():
        path: KeyPath = ("upstreams", name)
        provider = upstream.provider(name)
        is_regional = provider in ("bedrock", "vertex")
        if not upstream.url:
            yield Finding(path, "needs `url` or `region`" if is_regional else "needs `url`")
        if upstream.region and not is_regional:
            yield Finding((*path, "region"), "works only with `provider: bedrock` or `provider: vertex`")
        is_named = name in PROVIDERS or name in fallbacks or name in owners
        if not (is_named or provider in CLOUDS or upstream.models):
            remedy = f"give it `provider: {name}`" if name in CLOUDS else f"name it {provider}"
            ways = "list its `models`, make it a `fallback` or an agent's `upstream`"
            message = f"can never be chosen; {ways}, or {remedy}"
            yield Finding(path, message, suggestion=nearest(name, list(PROVIDERS)))
        if name in PROVIDERS and name != provider:
            yield Finding((*path, "dialect"), f"an upstream of this name speaks {name}; rename it")
        if upstream.recover_text_calls and provider not in ("openai", "azure"):
            yield Finding((*path, "recover_text_calls"), "works only with the openai dialect")
        yield from _fallback_errors(upstreams, name)
        for n, other in enumerate(upstream.fallback):
            if other in owners and not (name in owners and owners[name] <= owners[other]):
                message = f"belongs to {', '.join(sorted(owners[other]))}, and other agents would reach it"
                yield Finding((*path, "fallback", n), message, other)


def _agent_errors(rules: Rules) -> Iterator[Finding]:
    known = [*rules.upstreams, *PROVIDERS]
    for agent, section in (rules.agents or {}).items():
        path: KeyPath = ("agents", agent, "upstream")
        if section.upstream == ():
            yield Finding(path, "is empty; name an upstream, or remove it to use the shared ones")
        for n, name in enumerate(section.upstream or ()):
            if name not in known:
                yield Finding((*path, n), "no such upstream", name, nearest(name, known))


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


def upstream_warnings(rules: Rules) -> Iterator[Finding]:
    upstreams, shared = rules.upstreams, shared_upstreams(rules)
    yield from _agent_warnings(rules)
    named = (name for agent in (rules.agents or {}).values() for name in agent.upstream or ())
    chosen = [name for name in named if name in upstreams]
    taken: dict[str, list[str]] = {}  # the models of earlier upstreams, by provider
    for name, upstream in shared.items():
        provider = upstream.provider(name)
        earlier = taken.setdefault(provider, [])
        has_own_model = not all(any(_covers(glob, model) for glob in earlier) for model in upstream.models)
        if has_own_model or (name == default_upstream(shared, provider) and "*" not in earlier):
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


def _agent_warnings(rules: Rules) -> Iterator[Finding]:
    for agent, section in (rules.agents or {}).items():
        first: dict[str, str] = {}  # the upstream that takes any model, by provider
        for n, name in enumerate(section.upstream or ()):
            upstream = rules.upstreams.get(name, Upstream())
            if not upstream.models and (taker := first.setdefault(upstream.provider(name), name)) != name:
                message = f"is never chosen: {taker} comes first; give it `models`, or make it a `fallback`"
                yield warning(("agents", agent, "upstream", n), message, name)


def _covers(glob: str, model: str) -> bool:
    """Whether `glob` matches all that `model` does, which may be a glob too."""
    if is_glob(model) and ("?" in glob or "[" in glob):
        return glob == model
    return matches(glob, model)
