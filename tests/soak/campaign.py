"""The programme of episodes, and playing one of them."""

import shutil
import traceback
from collections import Counter
from random import Random
from typing import NamedTuple

from runlake.warehouse import RunlakeError

from .child import Conditions
from .places import Folder, Store, small_disk
from .scenes import CsvExport, DeltaExport, Export, FirstLoad, Load, Merge, Migration
from .states import Breach
from .trials import Trial

DISK, NO_LINKS, STORE = "disk", "no links", "store"
BUCKET = "soak"

# Played round and round: scenes that take turns, places to choose from, the trial, and how many faults.
# A fault in an export or on a store costs about four times what one in a merge on a disk does.
PROGRAMME = (
    ([DeltaExport], [DISK], Trial.faults, 14),
    ([Merge], [STORE], Trial.faults, 20),
    ([Migration], [DISK], Trial.faults, 40),
    ([Load], [DISK], Trial.faults, 90),
    ([Load], [NO_LINKS], Trial.writers, 15),
    ([Load, Merge], [DISK], Trial.readers, 48),
    ([Export, Export, CsvExport], [DISK], Trial.faults, 16),
    ([Merge], [DISK], Trial.faults, 90),
    ([FirstLoad], [DISK, DISK, NO_LINKS], Trial.faults, 30),
    ([Load], [STORE], Trial.faults, 20),
    ([Load, Merge], [NO_LINKS], Trial.faults, 80),
    ([Export, DeltaExport], [STORE], Trial.faults, 5),
    ([Load, Merge], [DISK], Trial.writers, 20),
    ([Migration], [NO_LINKS], Trial.faults, 15),
    ([Load, Merge, Migration], [NO_LINKS, STORE], Trial.readers, 16),
    ([FirstLoad, Load, Merge], [STORE], Trial.writers, 5),
    ([FirstLoad, Migration], [STORE], Trial.faults, 6),
    ([FirstLoad, Migration], [DISK, NO_LINKS], Trial.writers, 8),
    ([Export, DeltaExport], [DISK, STORE], Trial.writers, 3),
    ([Load], [DISK], Trial.faults, 70),
    ([Merge], [DISK, NO_LINKS], Trial.faults, 50),
)
_MOST_ROUNDS_IN_VAIN = 30


class Result(NamedTuple):
    number: int
    scene: str
    place: str
    fired: Counter
    # Whether a full disk was one, and not a limit on the size of files.
    had_own_disk: bool
    failure: str | None


def play(seed, number, scratch, server, most_faults):
    """All its choices follow from the seed and its number. The files of one that fails stay in `scratch`."""
    random, folder = Random(f"{seed} {number}"), scratch / f"episode-{number}"
    turn, line = divmod(number, len(PROGRAMME))
    scenes, places, kind, wanted = PROGRAMME[line]
    scene, where = scenes[(seed + turn) % len(scenes)], random.choice(places)
    fired, story, failure = Counter(), [], None
    folder.mkdir()
    with small_disk(folder / "disk") as disk:
        had_own_disk = disk.is_mount()
        conditions = Conditions(
            disk,
            has_links=where != NO_LINKS,
            grace_seconds=0 if kind is Trial.readers or random.random() < 0.8 else 3600,
            checks_health=random.random() < 0.15,
            merges_shards=random.random() < 0.6,
        )
        place = Store(disk, server, BUCKET) if where == STORE else Folder(disk)
        try:
            trial = Trial(scene(place, conditions, folder, random), story, most_faults)
            for rounds, kinds in enumerate(kind(trial)):
                fired.update(kinds)
                if fired.total() >= min(wanted, most_faults):
                    break
                if rounds > fired.total() + _MOST_ROUNDS_IN_VAIN:
                    raise Breach("The faults do not fire.")
            trial.observer.verify()
        except Exception as error:
            cause = str(error) if isinstance(error, Breach | RunlakeError) else traceback.format_exc()
            place.save(folder / "end")
            failure = "\n".join([*story, cause, f"Its files are in {folder}."])
    if not failure:
        shutil.rmtree(folder)
    return Result(number, scene.__name__, where, fired, had_own_disk, failure)
