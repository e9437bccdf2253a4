"""Trains each text app for an epoch on its sample with every `--cell`, and checks the export.

An export must hold core ops alone, answer in a process that cannot import this project, and give a text
alone the answer that it gets in a padded batch. The table has the seconds that each took to train and
export, which on so little data are the fixed costs: tracing, compiling, saving and checking.

python benchmarks/every_cell.py [CELL ...]
"""

import sys
import tempfile
import time
from pathlib import Path

from harness import print_table

from recurra.apps import classify, samples, tag, translate
from recurra.apps.modelling.cells import cell_names

SAMPLES = {classify: "classify.tsv", tag: "tag.txt", translate: "translate.tsv"}


def main():
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    cells = sys.argv[1:] or cell_names()
    with tempfile.TemporaryDirectory() as out:
        options = {"epochs": 1, "units": 16, "layers": 1, "batch_size": 16}
        versions = []
        rows = []
        for cell in cells:
            rows.append([cell])
            for app, sample in SAMPLES.items():
                began = time.perf_counter()
                model = app.train(samples.path(sample), cell=cell, out=Path(out, cell, sample), **options)
                rows[-1].append(f"{time.perf_counter() - began:.1f}")
                versions.append(model.path)
        from exports import assert_portable

        assert_portable(versions)
    print_table(["cell", "classify", "tag", "translate"], rows)


if __name__ == "__main__":
    main()
