"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

InputPath = Annotated[
    Path,
    Argument(
        metavar="INPUT",
        help="UMI counts: .h5ad, .zarr, Cell Ranger .h5 or folder, .mtx, .loom, .csv or .tsv.",
    ),
]
Database = Annotated[str, Argument(metavar="DB", help="The path or URL given to `tune --db`.")]
RunName = Annotated[str | None, Option(help="The run, where a database holds several.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Quiet = Annotated[bool, Option("--quiet", help="Show no progress.")]
ConfigFile = Annotated[Path | None, Option(help="A TOML file of settings; flags override it.")]
Device = Annotated[str | None, Option(help="Where torch runs: cpu, cuda, mps or auto.")]
Memory = Annotated[
    str | None,
    Option(metavar="SIZE", help="Memory to plan for, such as 16G [default: all that is allowed]."),
]

Layer = Annotated[str | None, Option(help="The layer that holds the counts, or 'raw'.")]
Batch = Annotated[str | None, Option(help="The cell annotation that names batches.")]
Mask = Annotated[str | None, Option(help="The true/false gene annotation of genes to model.")]
CellsIn = Annotated[str | None, Option(metavar="rows|columns", help="A table's orientation.")]
Genome = Annotated[str | None, Option(help="The genome to read, from a file with several.")]
RoundCounts = Annotated[bool, Option("--round-counts", help="Round fractional counts.")]
MinCounts = Annotated[int, Option(help="Model only the cells with this many molecules.")]
AllowReads = Annotated[
    bool, Option("--allow-reads", help="Go on although the counts look like reads, not UMIs.")
]

Genes = Annotated[
    str | None, Option(help="Write only these genes: names with commas, or a file of names.")
]
Deviation = Annotated[bool, Option("--sd", help="Also write the posterior standard deviation.")]
