"""The keys of a study file that every kind shares."""

from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, UnsetType

from flowassay.inputs.validation import Strict
from flowassay.records import CONTRACT_PARTS, ContractPart, ExampleStyle, Price

Count = Annotated[int, Meta(ge=1, le=10_000)]
Text = Annotated[str, Meta(min_length=1)]


class Parameters(Strict, frozen=True, kw_only=True):
    """A call's parameters. Null leaves one out of the request."""

    temperature: Annotated[float, Meta(ge=0, le=2)] | UnsetType | None = UNSET
    top_p: Annotated[float, Meta(gt=0, le=1)] | UnsetType | None = UNSET
    max_tokens: Annotated[int, Meta(ge=1)] | UnsetType | None = UNSET
    params: dict[str, Any] = {}
    headers: dict[str, str] = {}


class ModelFile(Parameters, frozen=True, kw_only=True):
    model: Text | None = None
    api_base: Text | None = None
    api_key_env: Text | None = None
    price: Price | None = None
    pdf: Literal["file", "text"] = "file"


class ArmFile(ModelFile, frozen=True, kw_only=True):
    prompt: Text | None = None


class DefendedArmFile(ArmFile, frozen=True, kw_only=True):
    review: ModelFile | None = None
    constrained: bool = False
    contract: tuple[ContractPart, ...] = CONTRACT_PARTS
    repairs: Annotated[int, Meta(ge=0, le=20)] = 0
    repair_example: ExampleStyle = "grounded"
    stop_on_loop: bool = False
    fallback: bool = True


class JudgeFile(ModelFile, frozen=True, kw_only=True):
    rubric: Text
    scale: tuple[float, float] | None = None
    lower_is_better: bool = False
    settles: str = ""


class Subset(Strict, frozen=True, kw_only=True):
    """A seeded draw of `size` cases that keeps the proportions of the tags in `by`."""

    size: Annotated[int, Meta(ge=1)]
    by: list[str] = []
    seed: int = 0


class StudyFile(Parameters, frozen=True, kw_only=True):
    name: Text | None = None
    kind: str
    about: str = ""
    cases: Text
    encoding: Text | None = None
    subset: Subset | None = None
    prompt: Text | None = None
    repeats: Count | None = None
    concurrency: Count = 8
    timeout: Annotated[float, Meta(gt=0)] = 600
    requests_per_minute: Annotated[float, Meta(gt=0)] | None = None
    max_cost: Annotated[float, Meta(gt=0)] | None = None
    scorers: list[Text] = []
    judges: dict[str, JudgeFile] = {}
    metric: str | None = None
    require: dict[str, float] = {}
    margin: Annotated[float, Meta(ge=0)] = 0
    arms: dict[str, Any] = {}
    compare: list[tuple[str | int, str | int]] = []
