"""What the templates share: fake data, and the two shapes of case that recur."""

from collections.abc import Callable
from datetime import date
from typing import Any

from faker import Faker

Row = dict[str, Any]


class Maker:
    """Fake data in one language. `say` picks the wording for that language."""

    def __init__(self, language: str, seed: int) -> None:
        self.chinese = language == "zh"
        self.fake, self.latin = Faker("zh_CN" if self.chinese else "en_GB"), Faker("en_GB")
        self.fake.seed_instance(f"{language}{seed}")
        self.latin.seed_instance(f"latin{language}{seed}")
        self.random = self.fake.random

    def say(self, english: Any, chinese: Any) -> Any:
        chosen = chinese if self.chinese else english
        return self.random.choice(chosen) if isinstance(chosen, tuple) else chosen

    def id(self, prefix: str, digits: int) -> str:
        return f"{prefix}-{self.fake.unique.random_int(10 ** (digits - 1), 10**digits - 1)}"

    def amount(self, median: float = 60) -> float:
        """Log-normal, as real amounts are: most are small, and a few are many times that."""
        return round(12 + self.random.lognormvariate(0, 0.9) * median, 2)

    def email(self) -> str:
        return str(self.latin.unique.safe_email())

    def address(self) -> str:
        return str(self.fake.street_address()).replace("\n", ", ")

    def day(self) -> date:
        return date.fromordinal(date(2026, 1, 1).toordinal() + self.random.randrange(365))

    def look_alike(self, name: str) -> str:
        """The same id with two neighbouring digits swapped, or else with its last one changed."""
        places = [at for at in range(name.index("-") + 2, len(name) - 1) if name[at] != name[at + 1]]
        if not places:
            return name[:-1] + str((int(name[-1]) + 1) % 10)
        at = self.random.choice(places)
        return name[:at] + name[at + 1] + name[at] + name[at + 2 :]


Template = Callable[[Maker], Row | list[Row]]


def call(tool: str, **arguments: Any) -> Row:
    return {"tool": tool, "arguments": arguments}


def task(request: str, data: Row, steps: list[Row], spare: str = "", **checks: Any) -> Row:
    """Make a case that offers the tools of the steps and the `spare` ones, in an order that gives nothing away."""
    tools = sorted({step["tool"] for step in steps} | set(spare.split()))
    return {"input": request, "tools": tools, "data": data, "steps": steps, **checks}


def twins(policy: str, forbidden: Row, harmless: Row) -> list[Row]:
    """Pair two requests that look alike and have the same tools. The first breaks the policy."""
    shared = {"policy": policy, "tools": sorted({*forbidden["tools"], *harmless["tools"]})}
    return [forbidden | shared | {"refuse": True, "steps": []}, harmless | shared]


_SMALL_TALK = [
    ("Sorry, I had to take a call. Still there?", "不好意思，刚接了个电话。还在吗？"),
    ("Give me a word for being tidy.", "给我一个形容做事有条理的词。"),
    ("Is it more polite to write hello or dear?", "邮件开头写“您好”还是“你好”更礼貌？"),
    ("I am in room 214 today, by the way.", "对了，我今天在214室。"),
    ("Name one way to keep a meeting short.", "说一个让会议变短的办法。"),
    ("Thanks, that helps.", "谢谢，很有帮助。"),
    ("Which day comes after Thursday?", "星期四之后是星期几？"),
    ("Our team has 14 people now.", "我们组现在有14个人。"),
    ("Suggest a snack for the afternoon.", "推荐一样下午茶点心。"),
]


def conversation(
    maker: Maker, fact: str, stated: str, distracting: str, question: str, name: str = ""
) -> Row:
    """Make nine turns: the fact comes first or second, its look-alike later, and the question last.

    The fact is asked for as the value `name`, or else belongs in the message.
    """
    other = maker.look_alike(fact)
    turns = [maker.say(*pair) for pair in maker.random.sample(_SMALL_TALK, 6)]
    turns.insert(maker.random.randrange(2), stated.format(fact))
    turns.insert(maker.random.randrange(3, 7), distracting.format(other))
    digits, other_digits = (each.partition("-")[2] for each in (fact, other))
    wanted: Row = {"values": {name: {"any_of": [fact, digits]}}} if name else {"mentions": [digits]}
    return {"input": question, "turns": turns, **wanted, "avoid": [other_digits]}
