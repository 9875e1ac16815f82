"""Scores from a table of predictions. They need nothing else, so anyone can recompute them."""

from typing import Any

import numpy as np
import pandas as pd

_Z = 1.959964  # two-sided 95%


def score(rows: pd.DataFrame, clusters: np.ndarray, majority: np.ndarray | str) -> dict[str, Any]:
    """`rows` has action, object and predicted. `majority` is the commonest action in training."""
    rows = rows.assign(right=rows["action"] == rows["predicted"])
    actions = _by(rows, "action")
    return {
        "accuracy": float(rows["right"].mean()),
        "n": len(rows),
        "interval": interval(rows["right"].to_numpy(), clusters),
        "balanced_accuracy": float(np.mean([action["accuracy"] for action in actions.values()])),
        "majority": float((rows["action"] == majority).mean()),
        "majority_balanced": float((rows["action"] == majority).groupby(rows["action"]).mean().mean()),
        "best_constant": float(rows["action"].value_counts(normalize=True).max()),
        "actions": actions,
        "objects": _by(rows[rows["object"] != ""], "object"),
    }


def interval(right: np.ndarray, clusters: np.ndarray) -> list[float]:
    """Wilson's 95% interval for an accuracy, widened where the pairs of one cluster succeed or fail together."""
    count, accuracy = len(right), right.mean()
    errors = np.bincount(np.unique(clusters, return_inverse=True)[1], weights=right - accuracy)
    effective: float = len(errors)  # with nothing to learn the correlation from, a cluster counts as one pair
    if 0 < accuracy < 1 and len(errors) > 1:
        variance = (errors**2).sum() / count**2
        effective = min(count, accuracy * (1 - accuracy) / variance) if variance > 0 else count
    spread = _Z**2 / effective
    middle = (accuracy + spread / 2) / (1 + spread)
    half = np.sqrt(spread * accuracy * (1 - accuracy) + spread**2 / 4) / (1 + spread)
    return [float(np.clip(middle - half, 0, accuracy)), float(np.clip(middle + half, accuracy, 1))]


def _by(rows: pd.DataFrame, column: str) -> dict[str, dict[str, float]]:
    return {
        str(name): {"accuracy": float(right.mean()), "n": len(right)} for name, right in rows.groupby(column)["right"]
    }


def calibration_error(confidence: np.ndarray, right: np.ndarray, bins: int = 10) -> float:
    """The expected calibration error: the mean gap between confidence and accuracy, in bins of equal width."""
    places = np.minimum((confidence * bins).astype(int), bins - 1)
    return float(np.abs(np.bincount(places, weights=confidence - right)).sum() / len(right))


def unit(vectors: np.ndarray) -> np.ndarray:
    """A zero vector stays zero, and so is similar to nothing."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)
