"""franz-go's own tests pass, and none skips: none does on Apache Kafka.

Only the tests that tests.txt lists may run. Others in the same binary dial fixed ports.
"""

import os
import re

from ..case import Case
from ..checks import expect
from ..processes import SUITE_DIR, install, spawn
from ..scenario import scenario

# They mostly wait, so more run at a time than there are cores.
PARALLEL = 8


@scenario("own-tests", only="franz-go", own_broker=True)
def every_listed_test_and_subtest_passes(case: Case) -> None:
    names = (SUITE_DIR / "franz-go-tests/tests.txt").read_text().split()
    settings = {
        "KGO_SEEDS": case.broker.address,
        "KGO_TEST_RF": str(case.broker.size),
        "KGO_TEST_RECORDS": "20000",
        "KGO_LOG_LEVEL": "none",
    }
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("KGO_")}
    command = [
        install("franz-go-tests") / "kgo.test",
        f"-test.run=^({'|'.join(names)})$",
        f"-test.parallel={PARALLEL}",
        "-test.timeout=10m",
        "-test.v",
    ]
    log = case.directory / "tests.log"
    with log.open("w") as output:
        status = spawn(command, output, output, inherited | settings).wait()

    verdicts = re.findall(r"--- (PASS|FAIL|SKIP): (\S+)", log.read_text(errors="replace"))
    others = [f"{verdict} {name}" for verdict, name in verdicts if verdict != "PASS"]
    expect(f"tests in {log} that did not pass", ", ".join(others), "")
    passed = [name for _, name in verdicts if "/" not in name]
    expect(f"tests in {log} that passed", sorted(passed), sorted(names))
    expect("exit status", status, 0)
