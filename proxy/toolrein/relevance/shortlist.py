"""Shows the model only the permitted tools that fit the request, and answers its search for the others.

Relevance is not permission: a call to a tool that is hidden only here is judged as usual.
"""

from toolrein.core import jsonio
from toolrein.core.conversation import Call, ModelTurn, Tool, user_messages
from toolrein.core.text import clip, digest
from toolrein.dialects.base import Request
from toolrein.policy.arguments import arguments_of
from toolrein.policy.session import Session
from toolrein.relevance.rankers import Ranker

_SEARCH_NAMES = ("find_tools", "toolrein_find_tools")
_SEARCH_DESCRIPTION = (
    "More tools exist than you can see. If none of yours fits the task, describe the tool that you need, "
    "and the matches become available."
)
_SEARCH_SCHEMA = jsonio.dumps(
    {"type": "object", "properties": {"query": {"type": "string"}}, "required": ["query"]}
)
_MOST_MATCHES = 5
_MOST_NAMES = 200
# Tools shown, digests of the user messages already ranked for, and tools that were called while hidden.
_NOTHING_STORED: dict[str, list[str]] = {"shown": [], "asked": [], "used": []}


class Shortlist:
    """The tools shown in one conversation. It grows at a new user message or through a search, and never shrinks."""

    def __init__(self, rankers: Ranker, request: Request, session: Session) -> None:
        selection = session.selection
        self._rankers = rankers
        self._request = request
        # A built-in with no description or schema cannot be ranked, so it is always shown.
        usable = (selection.offered[name] for name in selection.usable)
        self._tools = [tool for tool in usable if tool.description or tool.schema]
        name = next((name for name in _SEARCH_NAMES if name not in selection.offered), _SEARCH_NAMES[-1])
        self.search_tool = Tool(name, _SEARCH_DESCRIPTION, _SEARCH_SCHEMA)
        self.journal_name = "shortlist:" + digest(session.caller.task or "", *sorted(selection.offered))
        self._stored: dict[str, list[str]] = session.journal.get(self.journal_name) or _NOTHING_STORED
        self._shown = set(self._stored["shown"])
        self._used = set(self._stored["used"])
        self._asked = list(self._stored["asked"])

    @property
    def hidden(self) -> set[str]:
        return {tool.name for tool in self._tools} - self._shown

    @property
    def in_use(self) -> bool:
        """Once the search tool has been shown it stays, even with nothing left to find."""
        return bool(self._stored["asked"] or self.hidden)

    @property
    def to_store(self) -> dict[str, list[str]] | None:
        state = {"shown": sorted(self._shown), "asked": self._asked, "used": sorted(self._used - self._shown)}
        return state if self.in_use and state != self._stored else None

    async def update(self, keep: int, always: set[str], used: set[str]) -> None:
        """Show the tools in `always`, and at each new user message the `keep` that fit it best."""
        request = self._request
        self._used |= used
        self._shown.update(always, request.callable or ())
        if len(request.forced) < len(self._tools):  # to demand any one of all the tools singles out none
            self._shown.update(request.forced)
        messages = user_messages(request.history)
        question = digest(*messages[-1:])[:16]
        if self._asked and (not messages or question in self._asked):
            return
        self._asked.append(question)
        turns = (item for item in request.history if isinstance(item, ModelTurn))
        self._shown |= self._used | {call.name for turn in turns for call in turn.calls}
        others = [tool for tool in self._tools if tool.name not in always]
        self._shown.update(await self._rankers.rank(others, "".join(messages[-1:]), messages[:-1], keep))

    async def answer(self, call: Call) -> str:
        """Run the model's call to the search tool, show what it finds, and return the tool result."""
        hidden = [tool for tool in self._tools if tool.name not in self._shown]
        query = " ".join(str(value) for value in (arguments_of(call) or {"": call.arguments}).values())
        matches = await self._rankers.search(hidden, query, _MOST_MATCHES)
        self._shown.update(matches)
        if matches:
            return f"These tools are now available: {', '.join(matches)}."
        if not hidden:
            return "There are no other tools."
        names = clip(", ".join(tool.name for tool in hidden[:_MOST_NAMES]), 8000)
        return f"No tool matches. Search for one of these by name: {names}."


async def shortlist_for(rankers: Ranker, request: Request, session: Session) -> Shortlist | None:
    policy, selection, caller = session.policy, session.selection, session.caller
    task, defaults = policy.rules.tasks.get(caller.task or ""), policy.rules.defaults
    keep = (task and task.keep) or defaults.keep
    # A tool list that grows would void signed thinking, and a search cannot be answered for several choices.
    if not keep or request.may_sign or request.is_signed or request.choices > 1:
        return None
    if any(name.startswith("tool_search") for name in selection.offered):
        return None  # the client has its own tool search, and has already deferred what it wants to
    selectors = (*defaults.always, *(task.always if task else ()))
    always = {
        name
        for name, tool in selection.offered.items()
        if selectors and policy.names.selects(selectors, name, policy.tool_rules(caller, tool).enforced.tags)
    }
    shortlist = Shortlist(rankers, request, session)
    await shortlist.update(keep, always, {call.tool for call in session.released.values()})
    return shortlist if shortlist.in_use else None
