"""How facts and questions are put. It is language, not answers: the scripted reader may know it."""

from typing import Literal, NamedTuple

Style = Literal["literal", "reworded", "indirect"]


class Attribute(NamedTuple):
    stated: str
    reworded: str
    """It shares no word with `stated`."""


ATTRIBUTES = (
    Attribute("access code", "passphrase that unlocks"),
    Attribute("serial number", "manufacturer's stamp on"),
    Attribute("invoice reference", "billing identifier for"),
    Attribute("storage locker", "cabinet that houses"),
    Attribute("radio callsign", "on-air handle of"),
    Attribute("insurance policy", "damage cover bought for"),
    Attribute("shipping label", "parcel sticker on"),
    Attribute("repair ticket", "maintenance request about"),
    Attribute("export licence", "customs permit for"),
    Attribute("firmware build", "embedded software release on"),
    Attribute("parking bay", "garage spot reserved for"),
    Attribute("audit stamp", "inspector's seal on"),
)
THINGS = ("unit", "rig", "relay", "crate")

_STATEMENTS = (
    "The {attribute} of the {subject} is {code}.",
    "For the {subject}, the {attribute} was set to {code}.",
    "{code} is on file as the {attribute} of the {subject}.",
)
_ALIAS = "The {subject} is also known as the {alias}."


def statements(attribute: Attribute, subject: str, code: str) -> list[str]:
    return [form.format(attribute=attribute.stated, subject=subject, code=code) for form in _STATEMENTS]


def alias_statement(subject: str, alias: str) -> str:
    return _ALIAS.format(subject=subject, alias=alias)


def question(attribute: Attribute, subject: str, *, reworded: bool) -> str:
    if reworded:
        return f"Remind me: which is the {attribute.reworded} the {subject}?"
    return f"What is the {attribute.stated} of the {subject}?"
