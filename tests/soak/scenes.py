"""The starts from which an episode's command is given: a load, a migration, a merge or an export."""

import shutil
from functools import partial

from lakes import Lake
from released_warehouse import unpack, unpack_other
from tracked_jobs import unpack_jobs

from . import commands
from .processes import Process
from .sources import Sources
from .states import Breach


class Scene:
    """Making one brings the place to the start."""

    # Those that make the commits which the command makes before its last.
    first_steps = ()
    # What the command says if it has been done already.
    refusal = None
    writes_warehouse = True

    def __init__(self, place, conditions, folder, random):
        self.place, self.conditions, self.random = place, conditions, random
        self.folder, self.sources = folder, Sources(folder / "tree", random)
        self.load = partial(commands.load, sources=self.sources.tree)
        self.reader = partial(commands.read)
        # The command, and any that it races with besides a second of itself.
        self.command, self.rival = self.set_up()

    def set_up(self):
        raise NotImplementedError

    def audit(self):
        """Checks the undisturbed command's result by other means than a twin."""

    def start(self, command, fault=None):
        return Process(partial(command, self.place.addresses), self.conditions, self.place.endpoint, fault)

    def do(self, command):
        with self.start(command) as process:
            if not process.finish().has_succeeded:
                raise Breach(f"It failed with no fault: {process.error}")
        self.place.fetch()
        return process

    def live(self, loads):
        for _ in range(loads):
            self.sources.go_on()
            self.do(self.load)

    def some_runs(self, count):
        run_ids = Lake(self.place.disk / "lake").column("select run_id from runs order by path, started_at")
        return self.random.sample(run_ids, count)

    def tag(self, run_id):
        return partial(commands.tag, run_id=run_id)


class FirstLoad(Scene):
    def set_up(self):
        self.sources.go_on()
        return self.load, None

    def audit(self):
        self.sources.audit(self.place.disk / "lake")


class Load(FirstLoad):
    def set_up(self):
        self.live(self.random.randint(1, 3))
        self.sources.go_on()
        return self.load, self.tag(*self.some_runs(1))


class Merge(Scene):
    refusal = "That is only one run"

    def set_up(self):
        self.live(2)
        run_ids = self.some_runs(3)
        return partial(commands.merge, run_ids=run_ids[:2]), self.tag(self.random.choice(run_ids))


class Migration(Scene):
    """Of a warehouse that release 0.1 wrote, by a tag or by a load of its sources."""

    def set_up(self):
        released, lake = self._unpack(), self.place.disk / "lake"
        if self.place.endpoint:
            self.do(partial(commands.copy, original=released))
        else:
            shutil.copytree(released, lake, symlinks=self.conditions.has_links)
        self.first_steps = [commands.upgrade]
        command = self.tag(*self.some_runs(1))
        if self.random.random() < 0.3:
            command = partial(commands.load, sources=self.folder / "runs")
        return command, None

    def _unpack(self):
        name = self.random.choice(["warehouse", "warehouse", "growing", "all-forgotten"])
        if name == "warehouse":
            return unpack(self.folder).lake.path
        if name == "growing":
            unpack_jobs(self.folder / "runs")
        else:
            unpack(self.folder)  # for its sources
        return unpack_other(name, self.folder).path


class Export(Scene):
    """The first to its destination, or one that brings an earlier one up to date."""

    file_format = "parquet"
    writes_warehouse = False

    def set_up(self):
        export = partial(commands.export, file_format=self.file_format)
        self.live(1)
        if self.random.random() < 0.7:
            self.do(export)
            self.live(1)
        (run_id,) = self.some_runs(1)
        return export, partial(commands.tag_and_export, run_id=run_id, file_format=self.file_format)


class CsvExport(Export):
    file_format = "csv"


class DeltaExport(Export):
    file_format = "delta"
