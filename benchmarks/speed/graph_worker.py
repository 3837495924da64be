"""Build the graphs of one file with whichever gnnzoo is on the path, and record what it took.

python graph_worker.py STRUCTURES SPEC OUT
"""

import json
import sys
import time
from pathlib import Path

import gnnzoo

if __name__ == "__main__":
    structures = gnnzoo.read_structures(sys.argv[1])
    spec = gnnzoo.GraphSpec.model_validate_json(sys.argv[2])
    gnnzoo.StructureDataset(structures[:1], spec, cache=False)  # for its imports
    start = time.process_time()
    dataset = gnnzoo.StructureDataset(structures, spec, cache=False)
    seconds = time.process_time() - start
    Path(sys.argv[3]).write_text(
        json.dumps({"seconds": seconds, "edges": len(dataset.edge_length)})
    )
