"""The marker that stands for a model's free text, and holds the prompt from which it was made."""

import re

AI_OPENS, AI_CLOSES = "⟦AI text from: ", "⟧"
AI_TEXT = "[AI text]"  # What a test writes in a marker's place.


def split_markers(text: str) -> tuple[list[str], list[str]]:
    """Give the pieces of a text around its markers, and each marker's prompt, which may hold markers itself."""
    around, prompts, start, depth = [], [], 0, 0
    for bracket in re.finditer(f"{AI_OPENS}|⟦|{AI_CLOSES}", text):
        if depth:
            depth += -1 if bracket[0] == AI_CLOSES else 1
            if not depth:
                prompts.append(text[start : bracket.start()])
                start = bracket.end()
        elif bracket[0] == AI_OPENS:
            around.append(text[start : bracket.start()])
            start, depth = bracket.end(), 1
    return ([*around, ""], [*prompts, text[start:]]) if depth else ([*around, text[start:]], prompts)


def without_prompts(text: str, in_place: str = AI_TEXT) -> str:
    return in_place.join(split_markers(text)[0])
