"""Schemas as Pydantic and Zod write them."""

from datetime import date
from enum import Enum
from typing import Annotated, Literal

from pydantic import BaseModel, Field, HttpUrl


class Currency(Enum):
    EUR = "EUR"
    USD = "USD"


class Card(BaseModel):
    kind: Literal["card"]
    digits: str = Field(pattern=r"^\d{4}$")


class Cash(BaseModel):
    kind: Literal["cash"]


class Receipt(BaseModel):
    answer: str = Field(max_length=40)
    currency: Currency = Field(description="As printed")
    payment: Annotated[Card | Cash, Field(discriminator="kind")]
    shop: HttpUrl | None = None
    day: date | None = None
    position: tuple[float, float]
    tags: set[str] = Field(default_factory=set)
    copies: int = Field(1, ge=1)


PYDANTIC = Receipt.model_json_schema()
ZOD = {
    "$schema": "http://json-schema.org/draft-07/schema#",
    "type": "object",
    "properties": {
        "answer": {"enum": ["right", "wrong"]},
        "home": {
            "type": "object",
            "properties": {"city": {"type": "string"}, "site": {"type": "string", "format": "uri"}},
            "required": ["city", "site"],
            "additionalProperties": False,
        },
        "work": {"$ref": "#/properties/home", "description": "Where they work"},
        "email": {"type": "string", "format": "email", "pattern": r"^(?!\.)[\w.]+@\w+\.\w+$"},
        "span": {
            "type": "array",
            "items": [{"type": "number"}, {"type": "number"}],
            "minItems": 2,
            "maxItems": 2,
        },
        "note": {"type": ["string", "null"]},
    },
    "required": ["answer", "home", "work", "email", "span", "note"],
    "additionalProperties": False,
}
