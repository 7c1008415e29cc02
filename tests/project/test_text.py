import pytest

from nfc_tools.project.text import MAX_FILE_BYTES, Lines, Unreadable, read_source


def test_columns_count_characters_after_a_bom_and_mixed_line_ends():
    content = "\ufeff/*中*/ a\r\nb\n/*é*/ c".encode()
    positions = [Lines(content).position(content.index(letter)) for letter in b"abc"]
    assert positions == [(1, 7), (2, 1), (3, 7)]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("int a;".encode("utf-16"), "UTF-16"),
        (b"a\0b", "binary"),
        (b" " * (MAX_FILE_BYTES + 1), "limit"),
    ],
    ids=["utf-16", "binary", "huge"],
)
def test_what_is_no_source_is_refused_with_the_cause(workspace, content, cause):
    with pytest.raises(Unreadable, match=cause):
        read_source(workspace.write("a.cu", content))
