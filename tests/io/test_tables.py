import csv

import numpy as np
import pytest

from mcvopt.errors import InputError
from mcvopt.io import read_dataset

HABITS = {
    "tabs": lambda f: f.to_csv(sep="\t"),
    "spaces": lambda f: f.to_csv(sep=" ", index_label=False, quoting=csv.QUOTE_NONNUMERIC),
    "aligned": lambda f: f.to_string(),
    "decimal commas": lambda f: f.astype(float).to_csv(sep=";", decimal=","),
    "CRLF and BOM": lambda f: "\ufeff" + f.to_csv(lineterminator="\r\n"),
    "CR": lambda f: f.to_csv(lineterminator="\r"),
    "UTF-16": lambda f: f.to_csv(sep="\t").encode("utf-16"),
    "Windows-1252": lambda f: f.to_csv().encode("cp1252"),
    "all quoted": lambda f: f.to_csv(quoting=csv.QUOTE_ALL),
    "R's header": lambda f: f.to_csv(index_label=False),
    "empty rows": lambda f: "\n" + f.to_csv().replace("\n", "\n,,,\n\n"),
    "title": lambda f: "Counts of 3 May, 2024\n\n" + f.to_csv(),
    "padded title": lambda f: "Counts" + "," * f.shape[1] + "\n" + f.to_csv(),
    "comments": lambda f: "# made by a tool\nsep=;\n" + f.to_csv(sep=";"),
    "final separators": lambda f: f.to_csv().replace("\n", ",\n"),
    "annotations": lambda f: f.assign(kind="T cell").to_csv(),
}


def read(tmp_path, content, **options):
    (tmp_path / "a.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    return read_dataset(tmp_path / "a.csv", **options)


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("habit", HABITS)
def test_tables_as_people_save_them(tmp_path, frame, habit, transposed):
    frame = frame.rename(columns={"Aa": "Müller", "Bb": "NA", "Cc": "b,c;d"})
    dataset = read(tmp_path, HABITS[habit](frame.T if transposed else frame))
    np.testing.assert_array_equal(dataset.counts.toarray(), frame)
    assert (dataset.cell_names, dataset.gene_names) == (list(frame.index), list(frame.columns))


@pytest.mark.parametrize(
    "options",
    [{}, {"index": False}, {"header": False, "index": False}, {"index_label": "id"}],
    ids=str,
)
def test_numbered_or_missing_names_are_not_taken_for_counts(tmp_path, frame, options):
    frame.index, frame.columns = range(12), range(7)
    with pytest.raises(InputError, match=r"ambiguous.*--cells-in"):
        read(tmp_path, frame.to_csv(**options))
    dataset = read(tmp_path, frame.to_csv(**options), cells_in="columns")
    np.testing.assert_array_equal(dataset.counts.toarray(), frame.T)


def test_gene_symbols_or_the_corner_give_the_orientation(tmp_path, frame):
    frame.index = [f"s{n}" for n in range(12)]
    assert read(tmp_path, frame.T.to_csv(index_label="Gene")).counts.shape == (12, 7)
    frame.columns = ["Rps27", "Actb", "mt-Co1", "a", "b", "c", "d"]
    assert read(tmp_path, frame.to_csv()).counts.shape == (12, 7)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("cell,a,b\n", "no rows of numbers"),
        ("cell,a,b\nx,1,2\ny,1\nz,3,4\n", "Line 3.*2 fields"),
        ("cell,a,b\nx,1,2\n\ny,NA,1\n", "Line 4.*'NA' in column 'a'"),
        ("cell,a,b\nx,,2\ny,1,1\n", "Line 2.*empty field"),
        ("cell,a,b,c\nx,NA,NA,2\ny,1,1,1\n", "Line 2.*'NA'"),
        ("cell,a,b,c\nx,NA,NA,NA\ny,1,1,1\n", "Line 2.*'NA'"),
        ("cell,a,b,c,d\nx,1,2\ny,1,1\n", "header.*5 fields"),
        ("cell,gene,n\nx,a,2\ny,a,1\n", "pivot"),
    ],
)
def test_faults_are_named(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text)
