import asyncio

import shop
from openai import AsyncOpenAI

from agents import (
    Agent,
    Runner,
    function_tool,
    set_default_openai_api,
    set_default_openai_client,
    set_tracing_disabled,
)


async def main():
    set_tracing_disabled(True)
    set_default_openai_client(AsyncOpenAI(base_url=f"{shop.ROOT}/v1"), use_for_tracing=False)
    if shop.DIALECT == "chat":
        set_default_openai_api("chat_completions")
    agent = Agent("shop", model="gpt-5.5", tools=[function_tool(shop.get_order), function_tool(shop.refund)])
    history, answers = [], []
    for question in shop.QUESTIONS:
        history.append({"role": "user", "content": question})
        if shop.STREAMED:
            result = Runner.run_streamed(agent, history)
            async for _ in result.stream_events():
                pass
        else:
            result = await Runner.run(agent, history)
        history = result.to_input_list()
        answers.append(result.final_output)
    shop.report(answers)


asyncio.run(main())
