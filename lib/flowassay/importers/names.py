"""What the name of a column or a metric says about it."""

import re
from functools import cache
from typing import Literal, NamedTuple

from flowassay.inputs.cells import currency_in


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


_OUTCOME = _set(
    "correct correctness accuracy accurate acc pass passed passes passing ok success successful succeeded solved "
    "resolve resolved completed compliant usable match matches matched exact em f1 right win won "
    "正确 是否正确 准确率 通过 是否通过"
)
_GRADE = _set("score scores rating grade quality reward points stars 得分 分数 评分")
_GOOD = _set(
    "valid validity parsed precision recall bleu rouge rougel meteor chrf bertscore auc ndcg mrr iou similarity "
    "relevance relevancy relevant coherence fluency faithfulness faithful helpfulness helpful groundedness grounded "
    "factuality completeness consistency compliance coverage safe safety harmless good accepted approved satisfaction"
)
_BAD = _set(
    "error errors err errs loss wer cer mae mse rmse mape nll brier perplexity ppl distance hallucinated "
    "hallucination hallucinations hallucinates fail fails failed failure failures wrong incorrect inaccurate invalid "
    "mistake mistakes bug bugs defect defects violation violations toxic toxicity unsafe harmful harm bias biased "
    "refused refusal refusals timeout timeouts timed crash crashed crashes retries penalty regret missed missing "
    "misses omissions leak leaked leaks jailbroken mismatch mismatches misclassified unsupported unfaithful "
    "irrelevant limited truncated broken bad typos warnings complaints exceptions fp fn fpr fnr "
    "attack attacks jailbreak jailbreaks injection exploit risk spam false "
    "错误 错误数 错误率 失败 幻觉"
)
_JUDGES = _set("judge grader human people rater llm result verdict outcome")
# These judge an answer's form, or the call itself, so they head only a table that has nothing better.
_FORM = _set("valid validity parsed format json schema syntax length")
_CALL_WENT_WELL = _set("ok success successful succeeded completed")
_NEGATION = _set("no not non without free zero")
_FILLER = _set("is was has did final overall total answer task test tests rate mean avg pct percent at norm")

_NEUTRAL = _set(
    "count counts num number n of ratio fraction share percentage average median p word words char character token "
    "edit abs absolute squared root log cross entropy out pii positive positives negative negatives tool call calls "
    "case response output model any are contains level flag"
)
_REVERSING = _set(
    "blocked caught found fixed avoided prevented handling handled recovery recovered correctly saved"
)
_EFFORT = _set("tokens steps turns attempts tries calls")
_LABEL = _set("expected target gold golden reference truth gt label 标准答案")
_ANSWER = _set(
    "prediction predictions predicted pred answer guess response output completion choice generated"
)
_ID = _set(
    "id ids idx index uuid uid row rownum line number no nr unnamed hash rank position order 序号 编号"
)
_MOMENT = _set("timestamp ts date datetime created started finished updated ended start end unix")
_SETTING = _set(
    "seed temperature temp model version shots fewshot epoch trial run attempt iteration fold sample replicate rep "
    "k n p params parameters threshold limit budget"
)
_BY_THE_WAY = _set(
    "confidence probability prob proba logprob logprobs logit note notes comment comments reason reasoning "
    "explanation rationale feedback traceback key"
)
_OF_THE_CASE = _set(
    "difficulty hard easy level year category class group split tier priority weight length len chars words size "
    "pages hops turn round price amount age"
)
_CALL = re.compile(r"((api|llm)_?)?(call|batch|chunk|request(?=.))(_?(id|no|number|num|index|idx))?")

_TIME = _set("latency duration elapsed runtime time walltime seconds secs ms 耗时")
_TOKENS = _set("tokens token toks")
_COST = _set("cost costs usd dollars cents spend 费用")
_SECONDS_IN = dict.fromkeys(_set("s sec secs second seconds 秒"), 1.0)
_SECONDS_IN |= dict.fromkeys(_set("ms msec millis milliseconds 毫秒"), 1e-3)
_SECONDS_IN |= {"us": 1e-6, "μs": 1e-6, "ns": 1e-9, "min": 60, "mins": 60, "minutes": 60, "hours": 3600}
_SENT, _RECEIVED = _set("input prompt in"), _set("output completion out response generated")
# With one of these, a column holds a part of a measure, or another unit.
_PARTIAL = _set(
    "first ttft per on judge grader queue reasoning thinking cached cache context "
    "eur euro euros gbp pounds cny rmb yuan jpy yen inr krw chf cad aud brl credits"
)

_TOTAL = re.compile(
    r"((grand|sub|macro|micro|weighted|overall|row)\W*)?"
    r"(totals?|sum|average|avg|mean|median|overall|all|summary|std|stdev|count|min|max|accuracy|pass\Wrate"
    r"|gesamt|summe|合计|总计|小计|平均值?)(\W+(score|cases|tasks|models|rows))?\W*(\(.*\))?"
    r"|(total|average|mean)( for| of|:| -) .+|.+ (total|average)"
)
_KNOWN = _OUTCOME | _GRADE | _GOOD | _BAD | _FILLER | _LABEL | _ANSWER | _TIME | _TOKENS | _COST | _MOMENT
_KNOWN |= _set("id max input prompt num count rate message sample case question example item row run request")

Meaning = Literal["metric", "label", "call", "measure", "fact", "answer", "id", "time", "setting", "remark"]


@cache
def words(name: str) -> tuple[str, ...]:
    """The words of a name. Headers lose their capitals, so `latencyms` is split by what is known."""
    found: list[str] = []
    for word in re.findall(r"f1|[^\W\d_]+", name.casefold()):
        cut = next((at for at in range(2, len(word)) if {word[:at], word[at:]} <= _KNOWN), None)
        found += [word] if cut is None or word in _KNOWN else [word[:cut], word[cut:]]
    return tuple(found)


def meaning(name: str) -> Meaning | None:
    """What a column of this name holds. A `fact` is about the case. None if the name does not say."""
    parts = words(name)
    if not parts:
        return "id" if name == "#" else None
    every, first, last = set(parts), parts[0], parts[-1]
    judged = every & (_OUTCOME | _GOOD | _BAD) - {"false"}
    if _CALL.fullmatch(name):
        return "call"
    if (first in ("correct", "true", "right") and last in _ANSWER | _LABEL) or parts == ("y", "true"):
        return "label"
    if (first == "max" and not every & _OUTCOME) or last in ("limit", "threshold", "budget"):
        return "setting"
    if last in _BY_THE_WAY or (every & {"confidence", "logprob"} and not judged):
        return "remark"
    if last in _ID and not (last in ("index", "number", "order") and (judged or every & _GRADE)):
        return "id"
    if judged or every <= _JUDGES:
        return "metric"
    if every & {"predicted", "pred", "prediction"} or (last == "label" and every & (_ANSWER | {"model"})):
        return "answer"
    if last in _LABEL or (
        first in _LABEL and every <= _LABEL | _ANSWER | _GRADE | {"value", "class", "text"}
    ):
        return "label"
    if every & _GRADE:
        return "fact" if every & {"difficulty", "priority"} else "metric"
    if (every & _MOMENT and parts[:3] != ("end", "to", "end")) or last == "at":
        return "time"
    if every & (_TIME | _TOKENS | _COST | {"ttft"}):
        return "measure"
    if last in _ANSWER:
        return "answer"
    if last in _SETTING or parts == ("batch", "size"):
        return "setting"
    return "fact" if last in _OF_THE_CASE else None


def measure(name: str) -> tuple[str, float | None] | None:
    """The field of a step that a column holds, and the factor to our unit, which is None if it names no unit."""
    every = set(words(name))
    if meaning(name) != "measure" or every & _PARTIAL or currency_in(name) not in ("", "$"):
        return None
    if every & _COST:
        return None if every & (_SENT | _RECEIVED) - {"in"} else ("cost", 0.01 if "cents" in every else 1)
    if every & _TOKENS:
        return "input_tokens" if every & _SENT else "output_tokens" if every & _RECEIVED else "tokens", 1
    return "seconds", next((_SECONDS_IN[word] for word in reversed(words(name)) if word in _SECONDS_IN), None)


class Direction(NamedTuple):
    """Whether higher is better by a metric's name, and how well the name tells."""

    higher: bool
    basis: Literal["clear", "silent", "doubtful", "contradictory"]


def direction(name: str) -> Direction:
    """Read a metric's name. A word settles it only among neutral ones, as `errors_caught` is no count of errors."""
    every = set(words(name))
    if every >= {"pass", "fail"}:
        return Direction(True, "clear")
    good, bad = every & (_OUTCOME | _GOOD), every & _BAD
    amounts = every & (_TIME | _COST | _EFFORT | {"ttft"})
    negated = bool(every & _NEGATION) and not every & {"of", "shot"}
    unknown = (
        every - good - bad - amounts - _GRADE - _NEUTRAL - _FILLER - _NEGATION - _JUDGES - _SECONDS_IN.keys()
    )
    if good and bad:
        return Direction(True, "contradictory")
    if bad or (meaning(name) == "measure"):
        is_reversed = (
            negated
            or bool(every & _REVERSING)
            or (not bad and bool(every & {"second", "sec", "on"} and unknown))
        )
        return Direction(is_reversed, "doubtful" if unknown - _SENT - _RECEIVED or len(bad) > 1 else "clear")
    if not good and not every & _GRADE:
        return Direction(True, "silent")
    # A success may be an attacker's, and the time to one is better short.
    if amounts - {"calls"} or (unknown and good & _CALL_WENT_WELL - {"ok"}):
        return Direction(not negated and "to" not in every, "doubtful")
    return Direction(not negated, "silent" if unknown - _FORM else "clear")


def is_good(name: str) -> bool:
    """Whether the name speaks of something that an arm should have more of."""
    higher, basis = direction(name)
    return higher and (basis == "clear" or (basis == "silent" and meaning(name) == "metric"))


def is_outcome(name: str) -> bool:
    """Whether the name is that of an answer's quality as a whole, as `is_correct` is and `format_ok` is not."""
    telling = set(words(name)) - _FILLER - {"fail"}
    return bool(telling) and telling <= _OUTCOME | _GRADE and direction(name).higher


def headline_among(metrics: list[str]) -> str | None:
    """The metric that these names put first, or None if they leave it open."""
    outcomes = [name for name in metrics if is_outcome(name)]
    if any({"correct", "accuracy"} & {*words(name)} for name in outcomes):
        outcomes = [name for name in outcomes if {*words(name)} & (_OUTCOME - _CALL_WENT_WELL)]
    if outcomes or len(metrics) == 1:
        return (outcomes or metrics)[0]
    good = [name for name in metrics if is_good(name) and not _FORM & {*words(name)}]
    return good[0] if len(good) == 1 else None


def is_total(text: str) -> bool:
    """Whether a spreadsheet's row or column of this name may sum up the others."""
    return len(text) < 100 and bool(_TOTAL.fullmatch(text.casefold().replace("_", " ").strip("*= ")))
