import pandas as pd
import pytest

from flycircuit.cli.folder import read_table, write_table


@pytest.mark.parametrize("names", [["007", "1", "007"], ["=A1", "NA", "'"]])
def test_names_come_back_as_they_were_written(names, tmp_path):
    write_table(pd.DataFrame({"stimulus": names, "spikes": 1}), tmp_path / "t.csv")
    assert read_table(tmp_path / "t.csv")["stimulus"].tolist() == names
