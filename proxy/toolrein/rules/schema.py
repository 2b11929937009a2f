"""What a rule file may say. A key that is not here is rejected, so none can load and do nothing."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import AfterValidator, AliasChoices, Field, InstanceOf, model_validator

from toolrein.core.risk import Risk
from toolrein.rules.approvals import Approvals
from toolrein.rules.audit import Audit
from toolrein.rules.conditions import checked_condition
from toolrein.rules.diagnostics import KeyPath
from toolrein.rules.effects import Does, Effects
from toolrein.rules.formats import (
    Digests,
    Egress,
    Headers,
    Pattern,
    Patterns,
    Region,
    Routes,
    Timezone,
    Url,
    Variable,
)
from toolrein.rules.guards import ArgGuards, Outcome, ResultPaths
from toolrein.rules.identity import IdentityProvider
from toolrein.rules.mcp import McpServer
from toolrein.rules.mcp_names import McpNames
from toolrein.rules.own_checks import OwnCheck
from toolrein.rules.prices import Price
from toolrein.rules.sections import Section
from toolrein.rules.tool_names import RiskByName
from toolrein.rules.values import (
    Amount,
    CountValue,
    Flag,
    Mode,
    Name,
    Names,
    Once,
    OneOrMany,
    QuotaValue,
    RateValue,
    RiskOrDeny,
    RiskValue,
    Written,
    word,
)

PROVIDERS = ("openai", "anthropic", "gemini")
CLOUDS = ("azure", "bedrock", "vertex")  # an upstream is one of these only by `provider`, whatever its name
_FILE_OR_MAPPING = Written("file name, or mapping", {"type": ["string", "object"]})


def _regional_host(provider: str | None, region: str) -> str:
    if provider == "bedrock":
        return f"bedrock-runtime.{region}.amazonaws.com" + (".cn" if region.startswith("cn-") else "")
    if region in ("us", "eu"):
        return f"aiplatform.{region}.rep.googleapis.com"
    return "aiplatform.googleapis.com" if region == "global" else f"{region}-aiplatform.googleapis.com"


class Upstream(Section):
    url: Url = Field(
        default="",
        description="An http or https URL with no credentials or query. "
        "It stands for `/v1` with `openai`, and is the root with the others. Required unless `region` is set.",
    )
    dialect: Annotated[str, word(*PROVIDERS, *CLOUDS)] | None = Field(
        default=None,
        validation_alias=AliasChoices("dialect", "provider"),
        description="The API that it speaks, or its cloud. Also written `provider`. "
        "Absent: its name if that is `anthropic` or `gemini`, else `openai`.",
    )
    region: Region | None = Field(
        default=None, description="On Bedrock or Vertex: gives the `url`, and is what we sign for."
    )
    api_key_env: Variable | None = Field(
        default=None,
        description="The variable that holds its key. Absent: the client's key is forwarded, "
        "or a cloud's own credentials are used.",
    )
    headers: Headers = Field(
        default={}, description="Headers to send it, in place of the client's of those names."
    )
    models: Names = Field(
        default=(),
        description="Names or globs of its models. "
        "Required unless it has a dialect's name, is a cloud, is a fallback or is an agent's.",
    )
    fallback: Names = Field(default=(), description="Upstreams to try in turn if this one fails.")
    retries: int = Field(
        default=2, ge=0, le=10, description="Further tries after a connection failure, 429 or 5xx."
    )
    timeout: float = Field(default=600, gt=0, description="Seconds of silence before we give up.")
    recover_text_calls: Flag = Field(
        default=False,
        description="Turn a reply that is only a call written as text into a real call, and judge it.",
    )

    @model_validator(mode="after")
    def _derive_url(self) -> "Upstream":
        if not self.url and self.region:
            object.__setattr__(self, "url", f"https://{_regional_host(self.dialect, self.region)}")
        return self

    def provider(self, name: str) -> str:
        return self.dialect or (name if name in PROVIDERS else "openai")


class Defaults(Section):
    max_risk: RiskValue = Field(default=Risk.MEDIUM, description="The ceiling if no task or agent sets one.")
    unlisted: RiskOrDeny = Field(
        default=Risk.MEDIUM, description="The risk of a tool whose risk no entry sets, or `deny`."
    )
    risk_by_name: RiskByName = Field(
        default={}, description="The risk of tools whose names say that they can do a kind of harm, by kind."
    )
    on_deny: Annotated[Literal["reask", "message", "error"], word("reask", "message", "error")] = Field(
        default="reask",
        description="When every call of a reply is refused: `reask` tells the model why and asks again, "
        "`message` ends the turn with a note, and `error` is a 403 or a stream's error event.",
    )
    max_reasks: int = Field(default=2, ge=0, le=10, description="How often one request is asked again.")
    mark_empty: Flag = Field(default=False, description="Replace an empty result with text that says so.")
    failed_when: Patterns = Field(default=(), description="RE2 patterns that mark a result as failed.")
    keep: int | None = Field(default=None, ge=1, description="A task's `keep`, where it has none.")
    always: Names = Field(default=(), description="Tools that relevance never hides, in any task.")
    without_store: Annotated[Literal["refuse", "text"], word("refuse", "text")] = Field(
        default="refuse",
        description="While the store is down: `refuse` gives a 503, and `text` serves the requests that offer "
        "no tools and records them afterwards.",
    )


@dataclass(frozen=True, slots=True)
class ArgSchema:
    """The JSON Schema of a tool's arguments, which the loader puts in the place of a `schema` value."""

    json: bytes


class Retry(Section):
    short_form = Written("whole number", {"type": "integer", "minimum": 0})

    max: int = Field(ge=0, le=100, description="How often a failed call may be repeated.")
    strategy: Annotated[
        Literal["immediate", "exponential_backoff"], word("immediate", "exponential_backoff")
    ] = Field(default="immediate", description="`exponential_backoff` releases repeats after 1, 2, 4 s.")

    @model_validator(mode="before")
    @classmethod
    def _read_bare_number(cls, data: object) -> object:
        return {"max": data} if isinstance(data, str | int) else data


class Rule(Section):
    when: Annotated[str, AfterValidator(checked_condition)] = Field(
        description="A CEL condition over `args`, `tool`, `agent`, `user`, `verified`, `groups`, `task` and `now`."
    )
    then: Outcome = Field(description="`deny` or `ask`, if the condition holds.")
    say: str | None = Field(default=None, description="The reason to give.")


class ToolEntry(Section):
    mode: Mode = Field(default="enforce", description="`shadow` records this entry's verdicts only.")
    risk: RiskValue | None = Field(
        default=None,
        validation_alias=AliasChoices("risk", "risk_level"),
        description="A tool above the request's ceiling is hidden, and calls to it are refused.",
    )
    deny: Flag = Field(default=False, description="Ban the tool.")
    requires_approval: Flag | None = Field(
        default=None, description="Hold its calls for a person. Absent: true from high risk up."
    )
    min_approvers: int | None = Field(
        default=None,
        ge=1,
        description="Different people who must approve. Absent: two for critical risk, else one.",
    )
    approvers: Names | None = Field(default=None, description="Who may decide its calls. Absent: all.")
    tags: Names = Field(default=(), description="Words that `tag:` selects it by.")
    rate: RateValue | None = Field(
        default=None, description="Calls in a window, for each tool apart and across all callers."
    )
    cost: Amount | None = Field(default=None, description="Dollars for each call.")
    redact: Names = Field(default=(), description="Argument fields to keep out of the records.")
    say: str | None = Field(
        default=None, description="The reason to give when a call is refused. End users may read it."
    )
    schema_: Annotated[InstanceOf[ArgSchema], _FILE_OR_MAPPING] | None = Field(
        default=None, alias="schema", description="A schema file, or a mapping, that the arguments must fit."
    )
    args: ArgGuards = Field(default={}, description="Guards, by the path of an argument.")
    does: Does | None = Field(
        default=None, description="The arguments that say what a call does, which `effects` then judges."
    )
    rules: Annotated[tuple[Rule, ...], OneOrMany] = Field(
        default=(), description="CEL conditions that refuse a call or ask a person."
    )
    checks: Names = Field(
        default=(), description="Entries of `checks` to ask about a call that the rules allow."
    )
    secrets: Annotated[Literal["deny", "redact"], word("deny", "redact")] | None = Field(
        default=None, description="What to do with a credential in the arguments."
    )
    once: Once = Field(
        default=None,
        description="`true`, or the fields that make two calls the same: no repeat in a session.",
    )
    serial: Flag = Field(default=False, description="At most one serial call is released for each reply.")
    retry: Retry | None = Field(default=None, description="How often a failed call may be repeated.")
    fallback: Name | None = Field(default=None, description="The tool to suggest when retries run out.")
    max_result: int | None = Field(
        default=None, ge=1, description="Characters of a result that the model gets."
    )
    mark_empty: Flag | None = Field(
        default=None, description="Replace an empty result with text. Absent: as `defaults` says."
    )
    failed_when: Patterns = Field(default=(), description="RE2 patterns that mark a result as failed.")
    output: Annotated[Literal["trusted", "untrusted"], word("trusted", "untrusted")] | None = Field(
        default=None,
        description="`untrusted` if outsiders can write its results; `trusted` if they vouch for values.",
    )
    trusted_fields: ResultPaths = Field(
        default=(),
        description="Paths into a JSON or YAML result whose values vouch, even if it is untrusted.",
    )
    after_untrusted: Annotated[Literal["ask", "deny"], word("ask", "deny")] | None = Field(
        default=None, description="What becomes of its calls once an untrusted result has been read."
    )
    unmask: Flag | None = Field(default=None, description="Let masked secrets into its calls.")

    def without_loosening(self) -> "ToolEntry":
        """For a tool that it may not have been written for. `risk` stays, and counts only if it is a rise."""
        return self.model_copy(
            update={
                "requires_approval": self.requires_approval or None,
                "unmask": None if self.unmask else self.unmask,
                "output": None if self.output == "trusted" else self.output,
                "trusted_fields": (),
                "failed_when": (),
            }
        )


class Task(Section):
    tools: Names | None = Field(default=None, description="Names, globs and `tag:` words. Absent: all.")
    except_: Names = Field(default=(), alias="except", description="Tools to take out again.")
    match: Names = Field(default=(), description="Words in the first user message that choose this task.")
    max_risk: RiskValue | None = Field(default=None, description="The task's risk ceiling.")
    keep: int | None = Field(default=None, ge=1, description="Show only this many tools, by relevance.")
    always: Names = Field(default=(), description="Tools that relevance never hides.")
    restrict: dict[Name, ToolEntry] = Field(default={}, description="Tool entries that can only tighten.")


class Limit(Section):
    mode: Mode = Field(default="enforce", description="`shadow` records this limit's verdicts only.")
    per: Annotated[Literal["session", "user", "agent", "all"], word("session", "user", "agent", "all")] = (
        Field(description="Who shares one count.")
    )
    tools: Names | None = Field(default=None, description="Count these tools only, together.")
    calls: CountValue | None = Field(default=None, description="Released calls.")
    usd: QuotaValue | None = Field(default=None, description="Dollars; with `tools`, their cost alone.")
    tokens: CountValue | None = Field(default=None, description="Model tokens.")
    sum: Name | None = Field(default=None, description="An argument to add up over the calls of `tools`.")
    max: QuotaValue | None = Field(default=None, description="The most that `sum` may reach.")
    warn_at: float | None = Field(default=None, gt=0, le=1, description="The share at which to warn.")


class Agent(Section):
    key_sha256: Digests = Field(
        default=(),
        description="The SHA-256 of its key, or a list while keys rotate. Two agents cannot share one.",
    )
    groups: Names = Field(default=(), description="A token with one of these groups acts as this agent.")
    models: Names | None = Field(default=None, description="Names or globs of its models. Absent: any.")
    upstream: Names | None = Field(
        default=None,
        description="The only upstreams that its requests go to. Agents that do not name them cannot reach "
        "them, unless they have a dialect's or a cloud's name. Absent: the shared ones.",
    )
    limits: Annotated[tuple[Limit, ...], OneOrMany] = Field(
        default=(), description="Caps that count this agent alone, on top of the global ones."
    )
    tasks: Names | None = Field(
        default=None, description="The tasks it may use; the first is its default. Absent: any task, or none."
    )
    max_risk: RiskValue | None = Field(default=None, description="A ceiling that also caps its tasks'.")
    restrict: dict[Name, ToolEntry] = Field(default={}, description="Tool entries that can only tighten.")


class Redact(Section):
    patterns: dict[Name, Pattern] = Field(
        default={}, description="RE2 patterns to redact besides the built-in ones, by name."
    )
    upstream: Annotated[
        tuple[Annotated[Literal["secrets", "pii"], word("secrets", "pii")], ...], OneOrMany
    ] = Field(default=(), description="What to mask before the provider sees it.")


class Relevance(Section):
    model: Name | None = Field(default=None, description="An ONNX embedding model, by hub name or folder.")


class Loops(Section):
    repeats: int | None = Field(default=None, ge=1, le=20, description="Identical calls allowed in a row.")
    steps: int | None = Field(default=None, ge=1, description="Model turns allowed since the user spoke.")


class Rules(Section):
    """Every file of a folder, merged. Tasks keep file-name and then line order."""

    mode: Mode = Field(default="enforce", description="`shadow` records verdicts and changes no traffic.")
    timezone: Timezone = Field(
        default="UTC", description="Where a day and a month begin, such as `Asia/Shanghai`."
    )
    upstreams: dict[Name, Upstream] = Field(default={}, description="Providers, by name.")
    passthrough: Routes = Field(
        default=(), description="Path globs, such as `/v1/audio/*`, of other routes to let by unjudged."
    )
    egress: Egress | None = Field(
        default=None, description="Other hosts that `intercept` lets by. Absent: all."
    )
    defaults: Defaults = Field(default=Defaults(), description="What holds where nothing else speaks.")
    tools: dict[Name, ToolEntry] = Field(default={}, description="Entries by tool name or glob.")
    checks: dict[Name, OwnCheck] = Field(default={}, description="HTTP services that judge calls, by name.")
    mcp: dict[Name, McpServer] = Field(default={}, description="MCP servers to stand in front of, by name.")
    effects: Effects = Field(default=Effects(), description="What the tools that have `does` may do.")
    tasks: dict[Name, Task] = Field(default={}, description="Sets of tools that a request can choose.")
    identity: IdentityProvider | None = Field(
        default=None, description="The OIDC provider whose tokens name users."
    )
    agents: dict[Name, Agent] | None = Field(default=None, description="Callers. Absent: no key is checked.")
    limits: tuple[Limit, ...] = Field(default=(), description="Caps on calls, dollars, tokens and sums.")
    loops: Loops = Field(default=Loops(), description="When an agent counts as a runaway.")
    prices: dict[Name, Price] = Field(default={}, description="Prices by model name or glob.")
    redact: Redact = Field(default=Redact(), description="What to keep out of the records.")
    relevance: Relevance = Field(default=Relevance(), description="How tools are ranked for `keep`.")
    approvals: Approvals = Field(default=Approvals(), description="How calls wait for people.")
    audit: Audit = Field(default=Audit(), description="How long records are kept.")

    def limit_lists(self) -> list[tuple[KeyPath, tuple[Limit, ...]]]:
        """The global limits and each agent's own, with the path of each list."""
        agents = (self.agents or {}).items()
        return [(("limits",), self.limits), *((("agents", name, "limits"), a.limits) for name, a in agents)]

    def every_limit(self) -> list[tuple[KeyPath, Limit]]:
        return [((*path, n), limit) for path, limits in self.limit_lists() for n, limit in enumerate(limits)]

    def agent_names(self) -> list[str]:
        return list(self.agents or ["default"])

    def mcp_names(self) -> McpNames:
        return McpNames(self.mcp, self.tools)
