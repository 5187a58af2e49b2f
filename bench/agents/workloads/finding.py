"""Tasks whose answer is somewhere in what the agent reads."""

from random import Random

from bench.agents.clients import ReadFile, Search, Shell
from bench.agents.workloads import filler
from bench.agents.workloads.task import ANSWER_FORMAT, Event, Fact, Task, Turn, answer, answer_is, do

INSTALL = Shell("sh install.sh")
IN_ORDER = "whole, one at a time and in this order"


class TaggedModules:
    """Source files that each define one tag."""

    def __init__(self, rng: Random, count: int, size: int) -> None:
        self.names = rng.sample(filler.MODULES, count)
        self.tags = {name: filler.code(rng) for name in self.names}
        self.files = {
            f"src/{name}.py": filler.module(rng, name, size, f'{name.upper()}_TAG = "{tag}"\n')
            for name, tag in self.tags.items()
        }
        self.reads = [ReadFile(path) for path in self.files]

    def fact(self, name: str) -> Fact:
        return Fact(ReadFile(f"src/{name}.py"), rf'{name.upper()}_TAG = "(\w+)"')


class InstallLog:
    """An installer's chatter, in which one package's version will matter later."""

    def __init__(self, rng: Random) -> None:
        packages = filler.packages(rng, 160)
        self.package, self.version = packages[rng.randint(60, 100)]
        lines = [line for name, at in packages for line in (f"Collecting {name}", f"  Using cached {name}-{at}.whl")]
        self.files = {"install.sh": filler.printing([*lines, f"Installed {len(packages)} packages"])}
        self.turn = Turn(f"Run `{INSTALL.command}` and say whether it worked.", [do(INSTALL), do("It worked.")])
        self.fact = Fact(INSTALL, rf"Using cached {self.package}-([\d.]+)\.whl")


def serial_reads(rng: Random) -> Task:
    modules = TaggedModules(rng, 8, 7_000)
    prompt = (
        f"Read these files {IN_ORDER}: {', '.join(modules.files)}. Each defines a constant whose name ends in _TAG. "
        f"Give the eight values in that order, separated by spaces. {ANSWER_FORMAT}"
    )
    steps = [*map(do, modules.reads), answer(*map(modules.fact, modules.names))]
    return Task(modules.files, [Turn(prompt, steps)], answer_is(*modules.tags.values()))


def buried_evidence(rng: Random) -> Task:
    lines, job, token = filler.service_log(rng, 380), filler.code(rng), filler.code(rng)
    lines.insert(rng.randint(140, 200), f"09:17:00 INFO scheduler leased job {job} with token {token}")
    show = Shell("sh show-log.sh")
    prompt = f"Run `{show.command}`, with no filter. With which token was job {job} leased? {ANSWER_FORMAT}"
    steps = [do(show), answer(Fact(show, rf"leased job {job} with token (\w+)"))]
    return Task({"show-log.sh": filler.printing(lines)}, [Turn(prompt, steps)], answer_is(token))


def root_cause(rng: Random) -> Task:
    missing = f"{filler.code(rng)}.proto"
    lines = [f"   Compiling {name} v{version}" for name, version in filler.packages(rng, 380)]
    lines.insert(rng.randint(90, 130), f"codegen: cannot open {missing}, so no bindings were generated")
    lines += [f"error: unresolved import `bindings::{name}`" for name in filler.names(rng, 60)]
    build = Shell("sh build.sh")
    prompt = (
        f"Run `{build.command}`, with no filter. The build fails because one file is missing, and the errors at the "
        f"end only follow from that. What is the file's name? {ANSWER_FORMAT}"
    )
    steps = [do(build), answer(Fact(build, r"cannot open (\w+\.proto)"))]
    files = {"build.sh": filler.printing([*lines, "error: could not compile `shop` due to 60 previous errors"])}
    return Task(files, [Turn(prompt, steps)], answer_is(missing))


def near_identical(rng: Random) -> Task:
    shared, place, odd_host = filler.settings_lines(rng, 220), rng.randint(90, 130), rng.randint(2, 4)
    usual, odd = filler.code(rng), filler.code(rng)
    runs, files = [Shell(f"sh hosts/db{host}.sh") for host in range(1, 5)], {}
    for host in range(1, 5):
        line = f"wal.sync = off:{odd}" if host == odd_host else f"wal.sync = on:{usual}"
        files[f"hosts/db{host}.sh"] = filler.printing([*shared[:place], line, *shared[place:]])
    prompt = (
        f"Run these one at a time, with no filter: {', '.join(f'`{run.command}`' for run in runs)}. Each prints a "
        f"host's settings. One host differs in one line. Give what follows the colon in that line. {ANSWER_FORMAT}"
    )
    steps = [*map(do, runs), answer(Fact(runs[odd_host - 1], r"wal\.sync = off:(\w+)"))]
    return Task(files, [Turn(prompt, steps)], answer_is(odd))


def late_evidence(rng: Random) -> Task:
    modules = TaggedModules(rng, 13, 6_000)
    turns = [Turn(f"Read {modules.reads[0].path} and say what it is for.", [do(modules.reads[0]), do("It has rules.")])]
    for reads in (modules.reads[1:7], modules.reads[7:]):
        prompt = f"Read these {IN_ORDER}, then say `done`: {', '.join(read.path for read in reads)}."
        turns.append(Turn(prompt, [*map(do, reads), do("done")]))
    first = modules.names[0]
    question = f"What is the value of {first.upper()}_TAG in the first file that you read? {ANSWER_FORMAT}"
    turns.append(Turn(question, [answer(modules.fact(first))]))
    return Task(modules.files, turns, answer_is(modules.tags[first]))


def reconnect(rng: Random) -> Task:
    return _across("reconnect", rng)


def changed_tools(rng: Random) -> Task:
    return _across("new-tool", rng)


def _across(event: Event, rng: Random) -> Task:
    """Evidence that was omitted before the event is needed after it."""
    log, modules = InstallLog(rng), TaggedModules(rng, 3, 6_000)
    name = modules.names[2]
    search = Search(f"{name.upper()}_TAG", "src")
    reading = f"Read these {IN_ORDER}, then say `done`: {modules.reads[0].path}, {modules.reads[1].path}."
    question = (
        f"Search src for {search.pattern}. Give its value, a space, and the version of {log.package} that was "
        f"installed earlier. {ANSWER_FORMAT}"
    )
    turns = [
        log.turn,
        Turn(reading, [*map(do, modules.reads[:2]), do("done")]),
        Turn(question, [do(search), answer(Fact(search, modules.fact(name).pattern), log.fact)], after=event),
    ]
    return Task(log.files | modules.files, turns, answer_is(modules.tags[name], log.version))
