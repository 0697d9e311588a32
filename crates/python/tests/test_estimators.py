"""The estimators, against scikit-learn's own and inside its tools."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import semi_supervised
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import halflit

TESTS = Path(__file__).parents[3] / "tests"
QUICK = {"steps": 150, "device": "cpu", "settings": {"verdict.enabled": False}}
EXCEPTIONS = {"check_classifiers_classes": "it takes -1 for a class, and here that marks an unlabeled item"}


def moons(name):
    table = pd.read_csv(TESTS / "moons" / name)
    return table[["x1", "x2"]].to_numpy(), table.label.fillna(-1).to_numpy(int)


def test_label_spreading_scores_as_in_scikit_learns_script():
    model = halflit.LabelSpreading(kernel="rbf", gamma=20).fit(*moons("clean.csv"))
    assert model.score(*moons("clean-truth.csv")) == 0.965


@pytest.mark.parametrize("name", ["LabelSpreading", "LabelPropagation"])
@pytest.mark.parametrize("parameters", [{}, {"gamma": 5, "tol": 1e-2}, {"kernel": "knn", "n_neighbors": 25}])
def test_graph_estimators_agree_with_scikit_learns(name, parameters):
    (X, y), new = moons("noisy.csv"), moons("clean-test.csv")[0]
    # Halflit's order of these classes is not theirs.
    y = np.select([y == 0, y == 1], [-5, 10], -1)
    ours, theirs = (getattr(module, name)(**parameters).fit(X, y) for module in (halflit, semi_supervised))
    np.testing.assert_allclose(ours.label_distributions_, theirs.label_distributions_, atol=1e-4)
    np.testing.assert_allclose(ours.predict_proba(new), theirs.predict_proba(new), atol=1e-4)
    assert (ours.transduction_ == theirs.transduction_).all() and (ours.predict(new) == theirs.predict(new)).all()
    assert ours.n_iter_ == theirs.n_iter_


@parametrize_with_checks(
    [
        halflit.AutoClassifier(device="cpu"),
        halflit.FixMatch(**QUICK),
        halflit.MeanTeacher(**QUICK),
        halflit.LabelSpreading(),
        halflit.LabelPropagation(),
    ],
    expected_failed_checks=lambda estimator: {} if "Label" in type(estimator).__name__ else EXCEPTIONS,
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_a_grid_search_over_a_pipeline_scores_on_the_labeled_items():
    X, y = moons("clean-truth.csv")
    y = np.where(np.arange(len(y)) < 45, y, -1)
    pipeline = make_pipeline(StandardScaler(), halflit.FixMatch(**QUICK))
    search = GridSearchCV(pipeline, {"fixmatch__steps": [1, 400]}, cv=3, n_jobs=2, error_score="raise").fit(X, y)
    assert search.best_params_ == {"fixmatch__steps": 400} and search.best_score_ > 0.85


@pytest.mark.parametrize("blank", [None, np.nan, pd.NA, -1, ""])
def test_a_frame_with_words_and_gaps_gives_the_files_model(blank, tmp_path):
    file = TESTS / "tables/customers.csv"
    table = pd.read_csv(file)
    X, y = table.drop(columns="status"), [label if isinstance(label, str) else blank for label in table.status]
    fitted = halflit.AutoClassifier(device="cpu").fit(X, pd.Series(y, dtype=object))
    assert list(halflit.AutoClassifier(device="cpu").fit(X, y).transduction_) == list(fitted.transduction_)
    run = halflit.train(file, label="status", out=tmp_path / "run", device="cpu")
    assert (fitted.predict_proba(X) == run.model.predict_proba(file)).all()
    assert list(fitted.classes_) == ["left", "stayed"] and fitted.verdict_ == run.summary["verdict"]
    assert (pickle.loads(pickle.dumps(fitted)).predict(X) == fitted.transduction_).all()


def test_classes_keep_their_own_order_and_spelling():
    X, y = moons("clean-truth.csv")
    names = np.array(["10", "9"])[y]
    fitted = halflit.AutoClassifier(device="cpu").fit(X, names)
    assert list(fitted.classes_) == ["10", "9"] and fitted.model_.classes == ["9", "10"]
    assert (fitted.classes_[fitted.predict_proba(X).argmax(1)] == fitted.predict(X)).all()
    assert fitted.score(X, names) > 0.95


def test_an_item_that_no_label_reaches_gets_no_class():
    X = np.array([[0.0], [0.1], [1.0], [1.1], [50.0], [50.1]])
    fitted = halflit.LabelSpreading("knn", n_neighbors=2).fit(X, ["a", -1, "b", -1, -1, -1])
    assert list(fitted.transduction_) == ["a", "a", "b", "b", -1, -1]


def test_texts_and_pictures_are_items_too():
    y = np.array([0, 1] * 4 + [-1] * 16)
    texts = [f"{['my card is lost', 'where is my refund'][item % 2]} since day {item}" for item in range(24)]
    pictures = np.random.default_rng(0).integers(0, 60, (24, 8, 8, 3), np.uint8)
    pictures[1::2, :4] += 190
    for X, flags in [(texts, {"encoder": str(TESTS / "encoders/bert")}), (pictures, {"steps": 60, "model": "cnn-4"})]:
        assert list(halflit.AutoClassifier(device="cpu", **flags).fit(X, y).predict(X)) == [0, 1] * 12


def test_an_unreadable_picture_cannot_shift_the_answers(tmp_path):
    paths, broken = sorted((TESTS / "encoders/pictures").iterdir()), tmp_path / "broken.png"
    broken.write_bytes(b"no picture")
    model = halflit.AutoClassifier("logistic-regression", encoder=str(TESTS / "encoders/vit"), device="cpu")
    assert len(model.fit(paths, [0, 1, -1]).predict(paths)) == 3
    for work in [model.predict, model.predict_proba, model.model_.predict_proba, lambda X: model.fit(X, [0, 0, 1, 1])]:
        with pytest.raises(ValueError, match="1 of the items cannot be read"):
            work([broken, *paths])
