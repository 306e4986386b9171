"""Judges a run of the server's own suites: compare.py RESULTS_FOLDER SUITES_FOLDER.

Ignored are plan text, the order of rows where the statement has no ORDER BY, and the line of context that the server
adds to a worker's error. Any other difference from the expected output must be in known_differences.txt.
"""

import collections
import difflib
import re
import sys
from pathlib import Path

RULE = re.compile(r"-+(\+-+)*")
FOOTER = re.compile(r"\(\d+ rows?\)")
WORKER_CONTEXT = re.compile(r"(CONTEXT:  )?parallel worker")
PLAN_HEADER = re.compile(r"QUERY PLAN|^explain")
ALARM = re.compile(r"TRAP:|PANIC:|terminated by signal|WARNING:.*(leak|still referenced|was not closed|still active)")
TAP_LINE = re.compile(r"^(ok|not ok) \d+ +[-+] (\S+)", re.MULTILINE)  # From 16 on.
PATH_TAKEN = re.compile(r"pg_braid ran (?!BraidCopyScan|BraidWriter)(a change|\w+)(, and workers wrote [1-9])?")


def is_ordered(statement: str) -> bool:
    removed = 1
    while removed:
        statement, removed = re.subn(r"\([^()]*\)", "", statement)
    return "order by" in statement.lower()


def entries(path: Path) -> list[str]:
    """One for each line of a test's output, except that a table of rows joins the statement that gave it."""
    raw = [line for line in path.read_text(errors="replace").splitlines() if not WORKER_CONTEXT.fullmatch(line)]
    lines = [" ".join(line.split()) for line in raw]
    result: list[str] = []
    statement_start = 0
    at = 0
    while at < len(lines):
        end = None
        if at + 1 < len(lines) and RULE.fullmatch(lines[at + 1]) and lines[at + 1] != "--":
            end = next((n for n in range(at + 2, len(lines)) if FOOTER.fullmatch(lines[n]) or not raw[n]), None)
        if end is None:
            if result and (result[-1].endswith(";") or result[-1].startswith("--")):
                statement_start = len(result)
            result.append(lines[at])
            at += 1
            continue
        statement = " ".join(result[statement_start:])
        rows = [] if PLAN_HEADER.search(lines[at]) else lines[at + 2:end]
        result[statement_start:] = [f"{statement} => {rows if is_ordered(statement) else sorted(rows)}"]
        statement_start = len(result)
        at = end + 1
    return result


def differences(expected: Path, actual: Path) -> list[tuple[str, str]]:
    """Each as the statement that it belongs to, and a description."""
    before, after = entries(expected), entries(actual)
    found = []
    for change, start, end, new_start, new_end in difflib.SequenceMatcher(None, before, after, False).get_opcodes():
        if change == "replace" and end - start == new_end - new_start:
            pairs = [(start + n, [before[start + n]], [after[new_start + n]]) for n in range(end - start)]
        else:
            pairs = [] if change == "equal" else [(start, before[start:end], after[new_start:new_end])]
        for place, old, new in pairs:
            statement = next((line for line in before[place::-1] if " => " in line or line.endswith(";")), "")
            found.append((statement.split(" => ")[0], f"  expected {old!s:.600}\n  got      {new!s:.600}"))
    return found


def unexplained(results: Path, suites: Path) -> list[str]:
    listed = Path(__file__).with_name("known_differences.txt").read_text().splitlines()
    known = [line.split(None, 1) for line in listed if line and not line.startswith("#")]
    problems = []
    for suite in ("regress", "isolation"):
        log = (results / suite / "log").read_text()
        ran = re.findall(r"(\S+) +\.\.\. (ok|FAILED|failed)", log)
        ran += [(name, verdict) for verdict, name in TAP_LINE.findall(log)]
        print(f"{suite}: {len(ran)} tests, {sum(verdict == 'ok' for _, verdict in ran)} with identical output")
        if not ran:
            problems.append(log)
        for test in (name for name, verdict in ran if verdict != "ok"):
            variants = [path for path in (suites / suite / "expected").iterdir()
                        if re.fullmatch(rf"{test}(_\d)?\.out", path.name)]
            actual = results / suite / "results" / f"{test}.out"
            for statement, description in min((differences(path, actual) for path in variants), key=len):
                if not any(test == name and part in statement for name, part in known):
                    problems.append(f"{test}: {statement:.400}\n{description}")
    return problems


def main() -> int:
    results = Path(sys.argv[1])
    problems = unexplained(results, Path(sys.argv[2]))
    paths: collections.Counter[str] = collections.Counter()
    with (results / "server.log").open(errors="replace") as log:
        for line in log:
            if ALARM.search(line):
                problems.append(line)
            if taken := PATH_TAKEN.search(line):
                paths[taken[1] + (" with rows from workers" if taken[2] else "")] += 1
    for path, count in sorted(paths.items()):
        print(f"{path}: {count}")
    print(*problems, f"{len(problems)} unexplained differences; the results are in {results}", sep="\n")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
