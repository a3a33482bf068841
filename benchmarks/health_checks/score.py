"""Load the jobs that train.py made, and print each check's precision and recall, then each mistake.

python -m benchmarks.health_checks.score OUTPUT
"""

import argparse
import tempfile
from pathlib import Path

from runlake.pipeline import ingest
from runlake.warehouse import Warehouse

from .truth import faults_of

# A job and a check.
Pairs = set[tuple[str, str]]


def warnings_of(jobs: Path) -> Pairs:
    with tempfile.TemporaryDirectory() as lake:
        ingest([jobs], lake)
        query = "select name, check_name from findings where severity != 'info' and check_name != 'stalled'"
        return set(Warehouse(lake).sql(query).rows())


def share(pairs: Pairs, among: Pairs, check: str | None) -> str:
    among = {pair for pair in among if check in (None, pair[1])}
    return (
        f"{len(pairs & among)} of {len(among)} ({len(pairs & among) / len(among):.0%})" if among else "none"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description="Score the health checks on jobs with planted faults.")
    parser.add_argument("output", type=Path, help="the directory that train.py filled")
    output = parser.parse_args().output
    jobs = {path.stem: faults_of(output, path.stem) for path in (output / "probes").glob("*.json")}
    warned = {pair for pair in warnings_of(output / "jobs") if pair[0] in jobs}
    present = {(job, check) for job, (_, faults) in jobs.items() for check in faults}
    planted = {(job, check) for job, (check, _) in jobs.items() if check}

    print("| Check | Warnings that are true | Planted faults found | All faults found |")
    print("| --- | ---: | ---: | ---: |")
    for check in (*sorted({check for _, check in planted | warned}), None):
        cells = (
            share(present, warned, check),
            share(warned, planted & present, check),
            share(warned, present, check),
        )
        print(f"| {f'`{check}`' if check else 'All'} | {' | '.join(cells)} |")
    healthy = {job for job, (check, _) in jobs.items() if check is None}
    print(f"\n{len(jobs)} jobs. Of {len(healthy)} with no planted fault, ", end="")
    print(f"{len(healthy & {job for job, _ in warned})} got a warning.")
    for title, pairs in {
        "Planted, but did not take": planted - present,
        "False warnings": warned - present,
        "Planted and missed": (planted & present) - warned,
        "Other faults missed": present - planted - warned,
    }.items():
        print(f"\n{title}: {len(pairs)}")
        for job, check in sorted(pairs, key=lambda pair: pair[::-1]):
            print(f"  {check}: {job}")


if __name__ == "__main__":
    main()
