import pytest

from flowassay.errors import InputError
from flowassay.files import read_text, text_encoding


def test_a_named_encoding_is_used(tmp_path):
    (path := tmp_path / "t.csv").write_bytes("id,price\n1,£5\n".encode("cp1252"))
    with text_encoding("cp1252"), text_encoding(None):
        assert read_text(path) == "id,price\n1,£5\n"
    with text_encoding("utf-8"), pytest.raises(InputError, match=r"t\.csv, line 2: this is not utf-8"):
        read_text(path)


@pytest.mark.parametrize("name", ["klingon", "base64", ""])
def test_an_unknown_encoding_is_refused(name):
    with pytest.raises(InputError, match="There is no encoding"), text_encoding(name):
        pass
