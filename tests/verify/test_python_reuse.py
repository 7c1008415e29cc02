import ast
import random

from nfc_tools.verify.python_reuse import parsed_beside

PIECES = (
    "def f():\n    return 1\n",
    "@a\ndef g(x):\n    pass\n",
    "@(\n    b\n)\ndef h(): pass\n",
    "class A:\n    def m(self):\n        return 2\n",
    "class B:\n",
    "    def m(self):\n        return 2\n",
    "        y = 3\n",
    "    z = 4\n",
    "@c\n",
    "if x:\n",
    "else:\n    pass\n",
    "s = '''\n",
    "'''\n",
    "x = \\\n",
    "x = (\n",
    ")\n",
    "# Why.\n",
)


def tree_of(text):
    try:
        return ast.parse(text)
    except SyntaxError:
        return None


def test_a_tree_that_shares_functions_is_the_tree_of_a_whole_parse():
    rng = random.Random(0)
    new = ("\n" + "".join(PIECES[:4])).encode()
    new_tree = ast.parse(new)
    shared = 0
    for _ in range(6000):
        weights = [4] * 4 + [1] * (len(PIECES) - 4)
        old = ("import a\n" + "".join(rng.choices(PIECES, weights, k=rng.randrange(7)))).encode()
        if quick := parsed_beside(old, new, new_tree):
            whole = tree_of(old)
            assert whole and ast.dump(quick) == ast.dump(whole), old
            shared += any(node in new_tree.body for node in quick.body)
    assert shared > 500
