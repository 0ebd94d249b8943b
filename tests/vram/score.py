"""Holds the VRAM estimate against published peaks: python -m tests.vram.score tests/vram/*.tsv"""

import csv
import json
import sys
import tempfile
from pathlib import Path
from statistics import median

from gputui.gpus.model_names import model_by_name
from gputui.gpus.need import need_of
from gputui.host.model_files import find_model
from gputui.model.errors import InputError
from gputui.model.workload import Workload

COLUMNS = {
    "num_hidden_layers": "layers",
    "hidden_size": "hidden",
    "intermediate_size": "intermediate",
    "num_attention_heads": "heads",
    "num_key_value_heads": "kv_heads",
    "head_dim": "head_dim",
    "vocab_size": "vocab",
}


def rows_of(path):
    with open(path, newline="") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def by_folder(row):
    """The model as its bf16 download describes it, without the weights."""
    with tempfile.TemporaryDirectory() as folder:
        config = {key: int(row[column]) for key, column in COLUMNS.items()} | {"torch_dtype": "bfloat16"}
        index = {"metadata": {"total_size": 2 * int(row["parameters"])}, "weight_map": {}}
        Path(folder, "config.json").write_text(json.dumps(config))
        Path(folder, "model.safetensors.index.json").write_text(json.dumps(index))
        return find_model(folder)


def by_name(row):
    """By the size in its name, or by its rounded size where the name has none."""
    try:
        return model_by_name(row["model"])
    except InputError:
        return model_by_name(f"{int(row['parameters']) / 1e9:.2g}B")


def times_the_peak(row, read=by_folder):
    given = Workload(
        read(row), row["task"], row["precision"], int(row["batch"]), int(row["tokens"]), row["recompute"] != "no"
    )
    return need_of(given, gpus=int(row.get("gpus", 1))).gb / float(row["peak_gib"])


if __name__ == "__main__":
    for path in sys.argv[1:]:
        for read in (by_folder, by_name):
            rows = rows_of(path)
            ratios = [times_the_peak(row, read) for row in rows]
            for row, ratio in zip(rows, ratios):
                if ratio < 1:
                    print(f"  {ratio:.2f} times the peak:", *list(row.values())[:7])
            short = sum(ratio < 1 for ratio in ratios)
            print(f"{path}, {read.__name__}: too little for {short} of {len(rows)}; median {median(ratios):.2f}")
