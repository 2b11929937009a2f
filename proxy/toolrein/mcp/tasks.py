"""Calls that a server answers with a task. The result comes later, and is treated as that of the call."""

from toolrein.dialects.fields import object_of, text_of
from toolrein.enforcement.direct_calls import DirectCalls, RunningCall
from toolrein.mcp import results
from toolrein.mcp.exchange import Exchange, objects_in
from toolrein.mcp.messages import INVALID_PARAMS, Message


class Tasks:
    """All callers share a server's credentials, so it is toolrein that keeps each task to its own agent and user."""

    def __init__(self, calls: DirectCalls) -> None:
        self._calls = calls

    async def keep(self, exchange: Exchange, running: RunningCall, result: Message) -> bool:
        """Note whose task it is, if the result is a task and nothing else."""
        task = result if result.get("resultType") == "task" else object_of(result.get("task"))
        if task_id := text_of(task.get("taskId")):
            await self._calls.keep(f"task:{exchange.server}:{task_id}", running)
        return bool(task_id) and not results.has_content(result)

    async def handle(self, exchange: Exchange, shadow: bool) -> Message:
        if exchange.request["method"] == "tasks/list":
            response = await exchange.forward()
            if not shadow and "tasks" in (page := object_of(response.get("result"))):
                page["tasks"] = [
                    each for each in objects_in(page["tasks"]) if await self._own(exchange, each)
                ]
            return response
        running = await self._own(exchange, exchange.params)
        if running is None and shadow:
            return await exchange.forward()
        if running is None:
            return exchange.error(INVALID_PARAMS, "There is no such task.")
        response = await exchange.forward()
        if exchange.request["method"] == "tasks/result":
            await self._deliver(exchange, running, response)
        else:
            await self._deliver(exchange, running, object_of(response.get("result")))
        return response

    async def may_pass(self, exchange: Exchange, task: Message) -> bool:
        """For a notification of a task's state, which may carry its result."""
        if running := await self._own(exchange, task):
            await self._deliver(exchange, running, task)
        return running is not None

    async def _own(self, exchange: Exchange, task: Message) -> RunningCall | None:
        """None if the task is another's. One that we do not know is for its server to refuse."""
        identity = exchange.identity
        if sum(key.casefold() == "taskid" for key in task) > 1 or not isinstance(task.get("taskId"), str):
            return None
        running = await self._calls.recall(f"task:{exchange.server}:{task['taskId']}", once=False)
        if running is None:
            return RunningCall(identity.agent, identity.owner, exchange.tool_name("tasks/get"))
        return running if running.belongs_to(identity) else None

    async def _deliver(self, exchange: Exchange, running: RunningCall, holder: Message) -> None:
        if "result" in holder or "error" in holder:
            session = await self._calls.open(running.continued_by(exchange.identity))
            await results.deliver(self._calls, session, running, holder)
