"""Models of scikit-learn, XGBoost and LightGBM, as their converters write them."""

from pathlib import Path
from typing import Any

import numpy as np
import onnxmltools
from lightgbm import LGBMClassifier, LGBMRegressor
from onnxmltools.convert.common.data_types import FloatTensorType as BoostedInput
from skl2onnx import convert_sklearn
from skl2onnx.common.data_types import FloatTensorType, StringTensorType
from sklearn import ensemble, linear_model, preprocessing, svm
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier, XGBRegressor

from .builder import RANDOM
from .cases import Feed

FEATURES = 8
CITIES = np.array(["Zürich", "東京", "São Paulo", "Oslo"], object)


def examples(rows: int, missing: float = 0) -> tuple[np.ndarray, np.ndarray]:
    x = RANDOM.standard_normal((rows, FEATURES), np.float32)
    y = x[:, 0] * x[:, 1] + np.sin(2 * x[:, 2]) + x[:, 3] / 2 + RANDOM.normal(0, 0.3, rows)
    x[RANDOM.random(x.shape) < missing] = np.nan
    return x, y


def fitted(model: Any, classes: int, rows: int, missing: float) -> Any:
    x, y = examples(rows, missing)
    return model.fit(x, np.digitize(y, [0, 1][: classes - 1]) if classes else y)


def feeds(missing: float = 0) -> list[Feed]:
    return [{"x": examples(rows, missing)[0]} for rows in (1, 8, 70)]


def of_sklearn(model: Any, classes: int, path: Path) -> list[Feed]:
    converted = convert_sklearn(
        fitted(model, classes, 120, 0), "model", [("x", FloatTensorType([None, FEATURES]))]
    )
    path.write_bytes(converted.SerializeToString())
    return feeds()


def boosted(model: Any, classes: int, path: Path, rows: int = 300) -> list[Feed]:
    convert = onnxmltools.convert_xgboost if "XGB" in type(model).__name__ else onnxmltools.convert_lightgbm
    inputs = [("x", BoostedInput([None, FEATURES]))]
    path.write_bytes(convert(fitted(model, classes, rows, 0.1), initial_types=inputs).SerializeToString())
    return feeds(0.1)


def boosting(path: Path, trees: int = 5, rows: int = 300) -> list[Feed]:
    return boosted(XGBClassifier(n_estimators=trees), 2, path, rows)


def forest(path: Path, trees: int = 4, rows: int = 100) -> list[Feed]:
    """A pipeline on missing numbers and on strings, with strings for labels."""
    numbers = make_pipeline(SimpleImputer(), preprocessing.StandardScaler())
    columns = make_column_transformer(
        (numbers, list(range(FEATURES))), (preprocessing.OneHotEncoder(handle_unknown="ignore"), [FEATURES])
    )
    (x, y), cities = examples(rows, 0.1), RANDOM.choice(CITIES[:3], (rows, 1))
    labels = np.array(["high", "low", "middle"])[np.digitize(y + (cities[:, 0] == "東京"), [0, 1])]
    model = make_pipeline(columns, ensemble.RandomForestClassifier(trees, random_state=0))
    model.fit(np.hstack([x.astype(object), cities]), labels)
    inputs = [("x", FloatTensorType([None, FEATURES])), ("city", StringTensorType([None, 1]))]
    path.write_bytes(convert_sklearn(model, "forest", inputs).SerializeToString())
    return [feed | {"city": RANDOM.choice(CITIES, (len(feed["x"]), 1))} for feed in feeds(0.1)]


def leaves(path: Path) -> list[Feed]:
    model = fitted(DecisionTreeClassifier(max_depth=3, random_state=0), 3, 120, 0)
    inputs, options = [("x", FloatTensorType([None, FEATURES]))], {"decision_leaf": True, "zipmap": False}
    path.write_bytes(convert_sklearn(model, "leaves", inputs, options=options).SerializeToString())
    return feeds()


def words(path: Path) -> list[Feed]:
    texts = ["Win a free prize now", "Lunch at noon?", "Free entry, win now!", "See you at the café at noon"]
    model = make_pipeline(TfidfVectorizer(ngram_range=(1, 2)), MultinomialNB()).fit(texts, [1, 0, 1, 0])
    options = {TfidfVectorizer: {"locale": "C"}}
    converted = convert_sklearn(model, "words", [("text", StringTensorType([None, 1]))], options=options)
    path.write_bytes(converted.SerializeToString())
    return [{"text": np.array([["WIN a lunch now"], ["at noon, at the office"], ["?"]], object)}]


FEW = {"n_estimators": 4, "random_state": 0}
LIGHT = FEW | {"verbose": -1, "min_child_samples": 10}

# Each with its number of classes, or 0 for a regression.
SKLEARN = {
    "extra-trees": (ensemble.ExtraTreesClassifier(**FEW, max_depth=4), 2),
    "forest-regressor": (ensemble.RandomForestRegressor(**FEW, max_depth=4), 0),
    "gradient-boosting-2": (ensemble.GradientBoostingClassifier(**FEW), 2),
    "gradient-boosting-3": (ensemble.GradientBoostingClassifier(**FEW), 3),
    "ada-boost": (ensemble.AdaBoostClassifier(**FEW), 3),
    "logistic-2": (make_pipeline(PCA(4), linear_model.LogisticRegression()), 2),
    "logistic-3": (make_pipeline(preprocessing.Normalizer(), linear_model.LogisticRegression()), 3),
    "ridge": (make_pipeline(preprocessing.Binarizer(), linear_model.Ridge()), 0),
    "svc-2": (svm.SVC(), 2),
    "svc-3": (svm.SVC(kernel="poly"), 3),
    "svc-probability-2": (svm.SVC(probability=True, random_state=0), 2),
    "svc-probability-3": (svm.SVC(probability=True, random_state=0), 3),
    "linear-svc": (svm.LinearSVC(), 2),
    "svr": (make_pipeline(preprocessing.MinMaxScaler(), svm.SVR()), 0),
    "naive-bayes": (GaussianNB(), 3),
    "neighbours": (KNeighborsClassifier(), 3),
    "perceptron": (MLPClassifier([6], random_state=0), 3),
}
BOOSTED = {
    "xgboost-3": (XGBClassifier(**FEW, max_depth=3), 3),
    "xgboost-regressor": (XGBRegressor(**FEW, max_depth=3), 0),
    "lightgbm-2": (LGBMClassifier(**LIGHT), 2),
    "lightgbm-3": (LGBMClassifier(**LIGHT, num_leaves=6), 3),
    "lightgbm-regressor": (LGBMRegressor(**LIGHT), 0),
}
