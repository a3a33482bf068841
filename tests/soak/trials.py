"""What must hold when a command meets faults, another writer or readers.

Each trial is a generator that goes on for ever, and yields the kinds of the faults that fired in each round.
"""

from contextlib import ExitStack

from .faults import ON_FILES, ON_REQUESTS, PAUSE, choose_fault
from .states import Breach, Observer

WRITERS_RACE = "race of writers"
READER_RACES = "race with a reader"

_MOST_FAULTS_IN_A_ROW = 6
_READERS = 4


class Trial:
    def __init__(self, scene, story, most_faults):
        """`story` gets a line for each step of the present round."""
        self._most_faults = most_faults
        self.scene, self.place, self.random, self.story = scene, scene.place, scene.random, story
        self.observer = Observer(self.place.disk)
        self._image = scene.folder / "start"
        self.place.save(self._image)
        self.twins = [self.observer.state()]
        if scene.first_steps:
            self._undisturbed(*scene.first_steps)
        (self.sites,) = self._undisturbed(scene.command)
        self.end = self.twins[-1]
        if self.end == self.twins[0]:
            raise Breach("The command changes nothing.")
        scene.audit()

    def faults(self):
        """A command's retries meet faults too. The last meets none, and must end as the twin did."""
        kinds = ON_REQUESTS if self.place.endpoint else ON_FILES
        while True:
            self._start_again()
            state, fired, may_be_done = self.twins[0], [], False
            for attempt in range(min(_MOST_FAULTS_IN_A_ROW, self._most_faults)):
                fault = choose_fault(self.random, kinds, self.sites, is_retry=attempt > 0)
                process, state = self._attempt(fault, state, may_be_done)
                fired += [fault.kind] * process.has_suffered
                # The next writer takes up a whole snapshot that a killed one had not yet made current.
                may_be_done = may_be_done or process.was_killed or state == self.end
                if state == self.end:
                    break
            if process.tripped_at and not self._has_caught_up:
                self._attempt(None, state, may_be_done)
            self.observer.require_tidy(self.scene.conditions.grace_seconds or not self.scene.writes_warehouse)
            yield fired

    def writers(self):
        """One stops anywhere, and another gets as far as it can. They must end as if they had taken turns."""
        races = self._races()
        while True:
            self._start_again()
            runners, ends = self.random.choice(races)
            (one, its_sites), (other, other_sites) = self.random.sample(runners, 2)
            with ExitStack() as stack:
                first = self._paused(stack, one, its_sites)
                self._state()
                has_raced = not first.has_ended
                second = self._paused(stack, other, self.random.choice([other_sites, None]))
                self._state()
                # The first may now have to wait for a lock that the second holds.
                first.go_on()
                for process in (second, first):
                    self._require_success(process.finish())
            self._state().require_among(ends)
            yield [WRITERS_RACE] * has_raced

    def readers(self):
        """They stop anywhere while the command commits, and must each answer from one snapshot."""
        answers = [self.scene.do(self.scene.reader).answer]
        self._start_again()
        before = self.scene.do(self.scene.reader)
        answers.append(before.answer)
        while True:
            self._start_again()
            with ExitStack() as stack:
                readers = [self._paused(stack, self.scene.reader, before.sites) for _ in range(_READERS)]
                raced = sum(not reader.has_ended for reader in readers)
                self.scene.do(self.scene.command)
                for reader in readers:
                    self._require_success(reader.finish())
                    if reader.answer not in answers:
                        raise Breach(f"A reader got {reader.answer}, which is neither of {answers}.")
            self._state().require_among([self.end])
            yield [READER_RACES] * raced

    def _races(self):
        """For each: two commands with their sites, and the states in which they may end."""
        command, rival = self.scene.command, self.scene.rival
        own = command, self.sites
        races = [] if self.scene.refusal else [([own, own], [self.end])]
        if rival:
            self.scene.do(rival)
            self.twins.append(rival_last := self.observer.state())
            sites, _ = self._undisturbed(rival, command)
            # More often, as only here the loser has something to lose.
            races += [([own, (rival, sites)], [rival_last, self.twins[-1]])] * 3
        return races

    def _undisturbed(self, *commands):
        """Makes twins from the start, and returns each command's sites."""
        self._start_again()
        sites = []
        for command in commands:
            sites.append(self.scene.do(command).sites)
            self.twins.append(self.observer.state())
        self.observer.verify()
        return sites

    def _start_again(self):
        self.story.clear()
        self._has_caught_up = False
        self.place.restore(self._image)

    def _attempt(self, fault, before, may_be_done):
        self.story.append(str(fault or "no fault"))
        with self.scene.start(self.scene.command, fault) as process:
            process.finish()
        self.story[-1] += f": {_outcome(process)}"
        self.place.clear_litter()
        if process.tripped_at and self._caught_up():
            return process, self.end
        state = self._state()
        if state.snapshot < before.snapshot:
            raise Breach(f"Snapshot {before.snapshot} was committed, and is lost.")
        refusal = self.scene.refusal
        if is_refused := bool(refusal and refusal in (process.error or "")):
            if not may_be_done:
                raise Breach("A command that had failed took effect later.")
        elif not process.tripped_at:
            self._require_success(process)
        if process.has_succeeded or is_refused:
            state.require_among([self.end])
        return process, state

    def _caught_up(self):
        """No twin has a load that put off a file. The next load must bring all that the twin has."""
        self.place.fetch()
        if self.observer.has_put_off_a_file():
            self.story.append("a file was put off, so one more load")
            self.scene.do(self.scene.command)
            self.place.fetch()
            self.observer.verify()
            self.observer.state().require_curves_of(self.end)
            self._has_caught_up = True
        return self._has_caught_up

    def _paused(self, stack, command, sites):
        fault = sites and choose_fault(self.random, [PAUSE], sites)
        self.story.append(f"{command.func.__name__}: {fault or 'no pause'}")
        return stack.enter_context(self.scene.start(command, fault)).go_on()

    def _state(self):
        self.place.fetch()
        state = self.observer.state()
        state.require_among(self.twins)
        return state

    def _require_success(self, process):
        if not process.has_succeeded:
            raise Breach(f"It failed, though nothing was wrong any more: {process.error}")


def _outcome(process):
    ending = "killed" if process.was_killed else process.error or "succeeded"
    return ending if process.tripped_at or not process.fault else f"not reached, {ending}"
