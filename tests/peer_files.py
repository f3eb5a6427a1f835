"""Checks other tools' files, which are not kept in this repository.

python -m tests.peer_files FOLDER...

A folder with an expected.tsv (file, valid, entry_agent, agents) is checked against it, and against the JSON
Schema; at least 80% of its files must have nothing unsupported, and each of those is started and must answer.
In any other, each YAML example in its *.txt manuals is made a whole file, and must be valid.
"""

import csv
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import jsonschema
import yaml

from tests.peer_runs import Outside, fault_of_run
from tests.support.swarm import RELEASE_BIN

FILE_KEYS = ("agents", "models", "mcps", "permissions")
AGENT_KEYS = ("toolsets", "sub_agents", "collaborators")
OPENING = f"(?:{'|'.join(FILE_KEYS + AGENT_KEYS)}):"
EXAMPLE = re.compile(rf"^{OPENING}.*\n(?:(?:{OPENING}.*|  .*|)\n)*", re.M)


def swarmctl(*args):
    with tempfile.TemporaryDirectory() as home:
        done = subprocess.run(
            [RELEASE_BIN / "swarmctl", *args, "--json"], capture_output=True, env={"HOME": home}
        )
    return json.loads(done.stdout)


def check_table(folder):
    schema = jsonschema.Draft7Validator(swarmctl("schema"))
    for row in csv.DictReader((folder / "expected.tsv").read_text().splitlines(), delimiter="\t"):
        path = folder / row["file"]
        verdict = swarmctl("validate", path)
        expected = [row["valid"] == "yes", row["entry_agent"], row["agents"].split(",")]
        right = [verdict["valid"], verdict["entry"], verdict["agents"]] == expected
        yield row["file"], verdict, right and schema.is_valid(yaml.safe_load(path.read_text())) == expected[0]


def check_runs(folder, results):
    answered = supported = 0
    with Outside() as outside:
        for name, verdict, _ in results:
            if verdict["unsupported"]:
                print(
                    f"unsupported: {name}: {' | '.join(item['message'] for item in verdict['unsupported'])}"
                )
            elif verdict["valid"]:
                fault = fault_of_run(folder / name, verdict["agents"], outside)
                supported += 1
                answered += not fault
                if fault:
                    print(f"no answer: {name}: {fault}")
    print(f"{folder}: {answered} of {supported} started and answered")
    return answered == supported >= 0.8 * len(results)


def whole_file(example):
    """Adds to the example's own text the agents that it lacks."""
    keys = yaml.safe_load(example)
    if "agents" in keys:
        return example
    if set(keys) <= set(FILE_KEYS):
        return example + "\nagents: {root: {model: openai/gpt-4o}}\n"
    others = keys.get("sub_agents", []) + keys.get("collaborators", [])
    indented = "".join(f"    {line}\n" for line in example.splitlines())
    return (
        "agents:\n  root:\n" + indented + "".join(f"  {name}: {{model: openai/gpt-4o}}\n" for name in others)
    )


def check_manuals(folder):
    for manual in sorted(folder.glob("*.txt")):
        text = manual.read_text()
        for example in EXAMPLE.finditer(text):
            with tempfile.TemporaryDirectory() as scratch:
                Path(scratch, "agentfile.yaml").write_text(whole_file(example[0]))
                verdict = swarmctl("validate", scratch)
            line = text.count("\n", 0, example.start()) + 1
            yield f"{manual.name}:{line}", verdict, verdict["valid"]


def main(folders):
    passed = bool(folders)
    for folder in map(Path, folders):
        has_table = (folder / "expected.tsv").exists()
        results = list((check_table if has_table else check_manuals)(folder))
        for name, verdict, right in results:
            if not right:
                print(f"wrong: {name}: {json.dumps(verdict)}")
        right = sum(result[2] for result in results)
        runnable = sum(verdict["valid"] and not verdict["unsupported"] for _, verdict, _ in results)
        print(f"{folder}: {right} of {len(results)} as expected; {runnable} with nothing unsupported")
        ran = not has_table or check_runs(folder, results)
        passed = passed and ran and 0 < right == len(results)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
