"""The targets that were set for cde-plus before it was designed."""

from cdelib.analysis import Row, Table
from cdelib.study._verdicts import Claim, Evaluator, beats, mean_of, on_rows, only

_RIVALS = ("cde", "cde-patch")
_LEAST = {("hands", "ood"): 0.60, ("droid", "ood"): 0.30, ("droid", "iid"): 0.55}


def _compared(score: float, least: float) -> tuple[str, str]:
    return f"{score:.3f}; the target is {least:.3f}", "met" if score >= least else "missed"


def _best(rivals: tuple[Row, ...]) -> Row:
    return max(rivals, key=lambda row: mean_of(row, "ood"))


def _reaches_target(part: str) -> Evaluator:
    def rule(table: Table, ours: Row, *rivals: Row) -> tuple[str, str]:
        a_third_less_error = 1 - 2 / 3 * (1 - mean_of(_best(rivals), "ood"))
        return _compared(mean_of(ours, part), _LEAST.get((table.data, part), a_third_less_error))

    evaluate = on_rows(["cde-plus", *_RIVALS], "ood", "accuracy", rule)
    return only(lambda table: part == "ood" or (table.data, part) in _LEAST, evaluate)


def _keeps_iid(_: Table, ours: Row, *rivals: Row) -> tuple[str, str]:
    return _compared(mean_of(ours, "iid"), mean_of(_best(rivals), "iid") - 0.01)


PLUS_CLAIMS = {
    "cde_plus": [
        Claim("cde-plus beats the better of cde and cde-patch", "not published", beats("cde-plus", *_RIVALS)),
        Claim("It beats either frame alone", "not published", beats("cde-plus", "before-only", "after-only")),
        Claim("It reaches its OOD target; on the world, a third less error", "not published", _reaches_target("ood")),
        Claim("It reaches its IID target on droid", "not published", _reaches_target("iid")),
        Claim(
            "Its IID accuracy is at most 0.01 below that of the better rival",
            "not published",
            on_rows(["cde-plus", *_RIVALS], "ood", "accuracy", _keeps_iid),
        ),
    ]
}
