"""A check that looks a refund up in the shop's orders. Run it as: python service.py [PORT]"""

import sys

from aiohttp import web

PAID = {"A1": 40, "A2": 900}  # stands for the shop's own database


async def verdict(request: web.Request) -> web.Response:
    arguments = (await request.json())["input"]["arguments"]
    paid = PAID.get(arguments["order"], 0)
    if not 0 < arguments["amount"] <= paid:
        return web.json_response({"result": {"verdict": "deny", "say": f"{paid} was paid for this order"}})
    return web.json_response({"result": {"verdict": "ask", "say": "a large order"} if paid > 500 else True})


app = web.Application()
app.router.add_post("/verdict", verdict)
web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]) if sys.argv[1:] else 8181)
