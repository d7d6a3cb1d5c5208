"""Follows what a broker logs, and turns signs of its work into notes and alarms into crashes."""

import re
from pathlib import Path

from .history import Crash, History

_SIGNS = {
    "cleaned reason=Compact": "compaction passes",
    "cleaned reason=Merge": "merges of segments",
    "made for another data file": "indexes of unfinished rewrites dropped",
    "a crash had torn": "torn writes cut off",
    "a transaction that timed out": "transactions timed out",
    "group member timed out": "members timed out",
    "giving up a tail": "uncommitted tails given up",
    "copying the master's log": "copies of a whole log",
    "this node leads the controllers": "elections among the controllers",
}
# No fault damages a file or defeats a quorum, so nothing else may be given up or worked around.
_ALARM = re.compile(
    r"panicked| ERROR |record is lost|not used: |rebuilding an index"
    r"|may be lost|giving up committed|lossy election|started afresh"
)


class BrokerLog:
    def __init__(self, path: Path, history: History) -> None:
        self._path, self._history = path, history
        self._read = 0

    def news(self) -> list[str]:
        """The whole lines that were added since the last call."""
        with self._path.open("rb") as log:
            log.seek(self._read)
            whole, newline, _ = log.read().rpartition(b"\n")
        self._read += len(whole + newline)
        lines = whole.decode(errors="replace").splitlines()
        for line in lines:
            if note := next((note for sign, note in _SIGNS.items() if sign in line), None):
                self._history.note(note)
            elif _ALARM.search(line):
                self._history.add(Crash(f"{self._path.name}: {line}", self._history.now()))
        return lines
