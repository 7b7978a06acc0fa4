"""Sampling as a user starts it: all of a study, or as a race that reports on the way."""

from pathlib import Path

from flowassay.records import Study
from flowassay.runs import sampling
from flowassay.runs.sampler import Sampled


async def sample(study: Study, run: str | Path, progress: bool = True, race: bool = False) -> Sampled:
    """Sample each missing trial, and store each as it finishes. In a notebook, await this.

    With `race`, an arm stops once it is shown not to be the best, and all stop once the decision is made.
    """
    if not race:
        return await sampling.sample(study, run, progress)
    from flowassay.present.race import Referee  # A plain run has no need of the analysis.

    return await sampling.sample(study, run, progress, Referee())
