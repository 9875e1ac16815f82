"""A linear probe, as a quick control beside a trained model."""

import numpy as np

_RIDGES = (0.1, 0.01, 1.0, 10.0)  # for each training sample; the first is the default


def linear_probe(features: np.ndarray, labels: np.ndarray, parts: np.ndarray) -> np.ndarray:
    """Each row's class by ridge regression on the `train` rows' standardised features. `val` rows choose the ridge."""
    training, validation = parts == "train", parts == "val"
    features = (features - features[training].mean(axis=0)) / (features[training].std(axis=0) + 1e-6)
    known, targets = features[training].astype(float), np.eye(labels.max() + 1)[labels[training]]
    gram, moments = known.T @ known / len(known), known.T @ targets / len(known)
    answers = [
        (features @ np.linalg.solve(gram + ridge * np.eye(len(gram)), moments) + targets.mean(axis=0)).argmax(axis=1)
        for ridge in _RIDGES
    ]
    return max(answers, key=lambda found: (found == labels)[validation].sum())
