import csv
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from anomalib_tiae import InputError
from anomalib_tiae.report.confirmations import read_confirmations
from anomalib_tiae.report.table import Row, write_table

NAMES = {name: Path(name) for name in ("line 1/a.png", "line 2/a.png", "teil ä.png")}
file_names = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="/\\\0"), max_size=8).map(
    "{}.png".format
)


@settings(derandomize=True, deadline=None, database=None)
@given(
    st.dictionaries(file_names | st.sampled_from(["=1+1.png", "@x.png", "-1.png"]), st.sampled_from(["good", "bad"]))
)
def test_any_name_makes_the_round_trip_and_none_is_a_formula(tmp_path_factory, confirmed):
    table = tmp_path_factory.mktemp("table") / "scores.csv"
    write_table(table, [Row(name, 0.4, "pass", "", None, 0, "") for name in confirmed], confirmed)
    assert read_confirmations(table, {name: Path(name) for name in confirmed}) == confirmed
    with table.open(encoding="utf-8-sig", newline="") as stream:
        assert not any(cell.lstrip().startswith(tuple("=+-@")) for row in csv.reader(stream) for cell in row)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffPath;Score;Confirmed\r\nline 1/a.png;0,61;BAD\r\nteil ä.png;0,52; Good \r\nline 2/a.png;0,4;\r\n;;\r\n",
        "sep=;\nSecond shift\n\nconfirmed;path\nbad;LINE 1\\A.PNG\ngood;teil a\u0308.png\n",
        "path\tconfirmed\nD:\\old place\\line 1\\a.png\tbad\n/old/teil ä.png\tgood\n",
        'path,verdict,confirmed\n"./line 1/a.png",pass,bad\nteil ä.png,reject,good\nline 2/a.png,reject\n',
    ],
)
def test_a_table_as_a_spreadsheet_saved_it(text, tmp_path):
    (tmp_path / "scores.csv").write_bytes(text.encode())
    assert read_confirmations(tmp_path / "scores.csv", NAMES) == {"line 1/a.png": "bad", "teil ä.png": "good"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"path,confirmed\nline 1/a.png,ok\n", "line 2: confirmed is 'ok'; type good or bad"),
        (b"path,confirmed\na.png,bad\n", "could be line 1/a.png or line 2/a.png"),
        (b"path,confirmed\nline 1/a.png,bad\nline 1/a.png,good\n", "both good and bad"),
        (b"path,confirmed\nother.png,bad\n", "No confirmation applies"),
        (b"path,confirmed,checksum\nline 1/a.png,good,crc00000001\n", "gone or have changed"),
        (b"path,score\nline 1/a.png,1\n", "no header row"),
        ("path;confirmed\nteil ä.png;bad\n".encode("cp1252"), "CSV UTF-8"),
        ("path\tconfirmed\n".encode("utf-16"), "CSV UTF-8"),
    ],
)
def test_an_unclear_table_names_the_cause(content, message, tmp_path):
    (tmp_path / "scores.csv").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_confirmations(tmp_path / "scores.csv", NAMES)
