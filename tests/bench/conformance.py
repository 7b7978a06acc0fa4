"""Every chat model that litellm lists for the supported providers, against servers that enforce their rules."""

import asyncio
import logging
from collections import Counter

from providers.conformance import JOBS, chat_models, confined_to, outcomes
from providers.server import Providers


async def _all_outcomes():
    with Providers() as server, confined_to(server):
        return {name: await outcomes(server, name) for name in chat_models()}


def main():
    logging.disable(logging.WARNING)
    found = asyncio.run(_all_outcomes())
    print(f"Models: {len(found):,}")
    wrong = [
        (name, job, each[job])
        for name, each in found.items()
        for job in JOBS
        if each[job] not in ("passed", "refused")
    ]
    for job in JOBS:
        counts = Counter(each[job] for each in found.values())
        print(f"{job}: passed {counts['passed']:,}; refused, naming the key to change: {counts['refused']:,}")
    for name, job, outcome in wrong:
        print(f"FAILED {name}, {job}: {outcome[:300]}")
    raise SystemExit(bool(wrong))
