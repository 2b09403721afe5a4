import pytest

from nbsolve.packs.robotics.simulator import Unusable
from nbsolve.packs.robotics.simulator.table import table_of


@pytest.mark.parametrize(
    "text",
    [
        "# by hand\n0 -0.5\n1.5  2",
        "t,\tq\n0.0,\t-0.5\n1.5,\t2",
        "t,0\n0,-0.5,\n1.5,2,\n",
        "sep=;\nMy path;\n\nZeit;q\ns;rad\n0;\u22120,5\n;\n1,5;2\n",
        'torso,"Time (s)"\n-0.5,0\n"2","1,5"\n',
    ],
)
def test_a_table_is_read_as_a_spreadsheet_saves_it(text):
    assert table_of("a.csv", text).tolist() == [[0, -0.5], [1.5, 2]]


@pytest.mark.parametrize(
    ("row", "cause"),
    [("#DIV/0!,1", "line 2: '#DIV/0!'"), ("NA,1", "line 2: 'NA'"), ("0,", "line 2: it has 1")],
)
def test_no_row_is_passed_over(row, cause):
    with pytest.raises(Unusable, match=cause):
        table_of("a.csv", f"t,q\n{row}\n1,1\n2,1\n")
