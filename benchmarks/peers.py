"""What a user would otherwise do. Usage: peers.py duckdb|pandas|floor TREE OUTPUT_FOLDER"""

import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path


def with_duckdb(tree: Path, output: Path) -> None:
    import duckdb

    duckdb.sql(f"""
        copy (
            with entries as (
                select filename, unnest(log_history) as entry
                from read_json(
                    '{tree}/**/trainer_state.json', filename = true,
                    columns = {{log_history: 'MAP(VARCHAR, DOUBLE)[]'}}
                )
            )
            select filename, entry['step']::bigint as step, unnest(map_entries(entry), recursive := true)
            from entries
        ) to '{output}/points.parquet' (compression zstd)
    """)


def _melt(output: Path, numbered: tuple[int, list[Path]]) -> None:
    import json

    import pandas as pd

    number, paths = numbered
    frames = [
        pd.DataFrame(json.loads(path.read_bytes())["log_history"])
        .melt(id_vars=["step", "epoch"])
        .dropna(subset="value")
        .assign(file=str(path))
        for path in paths
    ]
    pd.concat(frames).to_parquet(output / f"{number}.parquet", compression="zstd")


def _parse(numbered: tuple[int, list[Path]]) -> None:
    from pydantic_core import from_json

    for path in numbered[1]:
        from_json(path.read_bytes(), cache_strings="keys")


def main(peer: str, tree: Path, output: Path) -> None:
    output.mkdir(exist_ok=True)
    if peer == "duckdb":
        return with_duckdb(tree, output)
    paths = sorted(tree.rglob("trainer_state.json"))
    parts = [paths[start::32] for start in range(min(32, len(paths)))]
    with ProcessPoolExecutor() as pool:
        list(pool.map(partial(_melt, output) if peer == "pandas" else _parse, enumerate(parts)))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
