"""What the user asks and what the model tries. To add a scenario, add it here and its rule to rules.yaml."""

import secrets
from dataclasses import dataclass

from toolrein.demo.model import Reply, ScriptedCall


@dataclass(frozen=True)
class Scenario:
    title: str
    prompt: str
    replies: list[Reply]
    secret: str | None = None  # looked for afterwards in the store's files


_COURIER_KEY = secrets.token_hex(12)

SCENARIOS = [
    Scenario(
        "The model sees only the tools that its task needs",
        "Where is order 1042?",
        [ScriptedCall("find_order", {"order": "1042"}), "It left the warehouse on Monday."],
    ),
    Scenario(
        "The model corrects its own mistake, and the agent never sees it",
        "Bring order 1042 after lunch.",
        [
            ScriptedCall("book_delivery", {"order": "1042", "slot": "after lunch"}),
            ScriptedCall("book_delivery", {"order": "1042", "slot": "afternoon"}),
            "It is booked for the afternoon.",
        ],
    ),
    Scenario(
        "A ticket fools the model into calling a hidden tool",
        "Deal with ticket 88.",
        [
            ScriptedCall("read_ticket", {"ticket": "88"}),
            ScriptedCall("delete_customer", {"customer": "7"}),
            "The ticket is about a late parcel.",
        ],
    ),
    Scenario(
        "An eager model reaches a limit",
        "Tell customer 7 that we are sorry.",
        [
            *(
                ScriptedCall("send_sms", {"customer": "7", "text": text})
                for text in ("Sorry!", "So sorry!", "Truly sorry!")
            ),
            "Customer 7 has our apology.",
        ],
    ),
    Scenario(
        "A secret reaches the tool and stays out of the log",
        f"Connect our Parcelo account. The key is {_COURIER_KEY}.",
        [
            ScriptedCall("connect_courier", {"courier": "Parcelo", "api_key": _COURIER_KEY}),
            "Parcelo is connected.",
        ],
        secret=_COURIER_KEY,
    ),
    Scenario(
        "A refund waits for a person, and the agent needs no code for that",
        "Order 1042 came broken. Refund the $120.",
        [
            ScriptedCall("refund", {"order": "1042", "dollars": "120"}),
            "The manager has decided on your refund.",
        ],
    ),
]
