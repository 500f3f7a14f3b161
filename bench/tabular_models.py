"""scikit-learn's models, trained on a made-up table and converted by skl2onnx."""

from pathlib import Path
from typing import Any

from real_inputs import table, table_labels


def export_fitted(classifier: Any, path: Path) -> None:
    import skl2onnx

    rows = table(5000)
    classifier.fit(rows, table_labels(rows))
    path.write_bytes(skl2onnx.to_onnx(classifier, rows[:1], options={"zipmap": False}).SerializeToString())


def export_forest(path: Path) -> None:
    from sklearn.ensemble import RandomForestClassifier

    export_fitted(RandomForestClassifier(100, random_state=0), path)


def export_boosted_trees(path: Path) -> None:
    from sklearn.ensemble import GradientBoostingClassifier

    export_fitted(GradientBoostingClassifier(max_depth=6, max_features="sqrt", random_state=0), path)


def export_perceptron(path: Path) -> None:
    from sklearn.neural_network import MLPClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    export_fitted(
        make_pipeline(StandardScaler(), MLPClassifier((128, 64), early_stopping=True, random_state=0)), path
    )
