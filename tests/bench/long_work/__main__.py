import argparse
import tempfile
from pathlib import Path

from tests.bench import long_work
from tests.bench.long_work.trial import FULL, QUICK
from tests.bench.table import Printer
from tests.support.swarm import RELEASE_BIN

parser = argparse.ArgumentParser(description=long_work.__doc__)
parser.add_argument("cases", nargs="*", metavar="CASE", help=f"of {', '.join(long_work.CASES)}; default: all")
parser.add_argument("--quick", action="store_true", help="at about a fifth of the size")
parser.add_argument("--no-release", action="store_true", help="measure only today's build")
parser.add_argument("--bin", type=Path, default=RELEASE_BIN, metavar="FOLDER", help="today's build")
options = parser.parse_args()
if unknown := set(options.cases) - set(long_work.CASES):
    parser.error(f"no such case: {', '.join(sorted(unknown))}")

printer, sizes = Printer(), QUICK if options.quick else FULL
with tempfile.TemporaryDirectory(prefix="bench") as scratch:
    cases = options.cases or long_work.CASES
    for figure in long_work.measure(
        Path(scratch), cases, sizes, options.bin.resolve(), not options.no_release
    ):
        printer.show(figure)
