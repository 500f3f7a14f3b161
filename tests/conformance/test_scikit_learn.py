"""Real skl2onnx exports, against ONNX Runtime at three batch sizes."""

import numpy as np
import onnxruntime
import pytest
from skl2onnx import to_onnx
from sklearn import base, ensemble, impute, linear_model, pipeline, preprocessing, svm

ROWS = np.random.default_rng(0).standard_normal((1500, 8)).astype(np.float32)
TRAINING = ROWS[:300]
SIGNAL = TRAINING[:, 0] * TRAINING[:, 1] + TRAINING[:, 2]
TWO_CLASSES = np.where(SIGNAL > 0, 7, 3)
FOUR_NAMES = np.array(["a", "b", "c", "d"])[np.digitize(SIGNAL, [-1, 0, 1])]

CLASSIFIERS = [
    # Mixed leaves avoid ties between classes, which rounding would decide.
    ensemble.RandomForestClassifier(21, min_samples_leaf=5, random_state=0),
    ensemble.GradientBoostingClassifier(n_estimators=10, random_state=0),
    pipeline.make_pipeline(
        impute.SimpleImputer(), preprocessing.StandardScaler(), linear_model.LogisticRegression()
    ),
    svm.LinearSVC(),
    svm.SVC(kernel="poly"),
    svm.SVC(probability=True, random_state=0),
]
CASES = [
    *((classifier, labels) for classifier in CLASSIFIERS for labels in (TWO_CLASSES, FOUR_NAMES)),
    (ensemble.ExtraTreesRegressor(10, random_state=0), np.stack([SIGNAL, -SIGNAL], 1)),
    (ensemble.GradientBoostingRegressor(n_estimators=10, random_state=0), SIGNAL),
    (pipeline.make_pipeline(preprocessing.Normalizer(), linear_model.Ridge()), SIGNAL),
    (svm.SVR(), SIGNAL),
]


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(("estimator", "targets"), CASES, ids=[type(case[0]).__name__ for case in CASES])
def test_export_agrees_with_onnx_runtime(graphmill, estimator, targets):
    fitted = base.clone(estimator).fit(TRAINING, targets)
    has_zipmap = base.is_classifier(fitted) and not isinstance(fitted, svm.LinearSVC)
    graph = to_onnx(fitted, ROWS[:1], options={"zipmap": False} if has_zipmap else None)
    session = onnxruntime.InferenceSession(graph.SerializeToString())
    for batch in (1, 37, 1200):
        feeds = {"X": ROWS[-batch:]}
        for found, wanted in zip(graphmill.run(graph, feeds).values(), session.run(None, feeds), strict=True):
            assert found.shape == wanted.shape
            if wanted.dtype.kind == "f":
                np.testing.assert_allclose(found, wanted, rtol=1e-4, atol=1e-4)
            else:
                assert found.astype(str).tolist() == wanted.astype(str).tolist()
