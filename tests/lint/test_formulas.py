import pytest

from nfc_tools.lint.analysis.formulas import Formulas, Mismatch


@pytest.fixture
def formulas():
    known = Formulas()
    known.assign("a", "np.random.randn(5, 10)")
    known.assign("b", "np.zeros((10, k))")
    return known


@pytest.mark.parametrize(
    ("formula", "shape"),
    [
        ("a @ b", (5, "k")),
        ("np.dot(b.T, a.T)", ("k", 5)),
        ("np.exp(a) / a.sum(axis=1, keepdims=True)", (5, 10)),
        ("a.mean(0)", (10,)),
        ("np.ones(a.shape) * 2", (5, 10)),
        ("a @ unknown", None),
        ("the rows of a", None),
        ("open('marker', 'w')", None),
    ],
)
def test_shape(formulas, workspace, formula, shape):
    assert formulas.assign("c", formula) == shape
    assert not list(workspace.root.iterdir())


@pytest.mark.parametrize("formula", ["a.dot(a)", "a + a.T", "a - a.sum(axis=1)"])
def test_mismatch(formulas, formula):
    with pytest.raises(Mismatch):
        formulas.assign("c", formula)
