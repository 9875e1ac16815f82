"""The targets that were set for answers from words, before their phrases were written."""

import pandas as pd

from cdetools.study.verdicts import Claim, against_target, measured


def _reaches(text: str, column: str, targets: dict[str, float]) -> Claim:
    def rule(rows: pd.DataFrame) -> tuple[str, str] | None:
        least = targets.get(rows["data"].iloc[0])
        return None if least is None else against_target(rows[column].mean(), least)

    return Claim(text, "not published", measured("words", rule, ["words"]))


WORD_CLAIMS = {
    "words": [
        _reaches("Words alone reach their target", "words", {"world-single": 0.87, "world-multi": 0.87, "chop": 0.70}),
        _reaches("With five examples of each action, too", "5-shot", {"world-single": 0.92}),
    ]
}
