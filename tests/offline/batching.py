"""A provider's batch API, and a person with a table."""

import csv
import json
import random

from lm_eval_idiomalign.results.runs import read_run
from tests.results.making import draw
from tests.support.server import Call, Cut, Raw, completion


def lines_of(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def write_lines(path, lines):
    path.write_text("".join(json.dumps(line) + "\n" for line in lines), "utf-8")
    return path


def output_line(request, reply):
    """`reply` is what a `ModelServer` takes."""
    given = reply(Call(request["body"], {}))
    if not isinstance(given, Raw):
        given = completion(given.text, "length") if isinstance(given, Cut) else completion(given)
    response = {"status_code": given.status, "request_id": "req_1", "body": given.body}
    return {"id": "batch_req_1", "custom_id": request["custom_id"], "response": response, "error": None}


def run_batch(requests, reply):
    """The output file, shuffled."""
    lines = [output_line(request, reply) for request in lines_of(requests)]
    random.Random(0).shuffle(lines)
    return write_lines(requests.with_name(f"{requests.stem}-output.jsonl"), lines)


def guess(call):
    """Depends on the whole conversation, and meets every ending."""
    luck = draw(call.body["messages"])
    if luck < 0.04:
        return completion(None, "content_filter")
    usage = {"prompt_tokens": len(call.text) // 4, "completion_tokens": 30}
    letter = "ABCD"[int(luck * 1000) % 4]
    return completion(f"It is {letter}.", "length" if luck < 0.08 else "stop", usage=usage, model="m-2026")


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file, delimiter="\t" if path.suffix == ".tsv" else ","))


def write_rows(path, rows, **dialect):
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), **dialect)
        writer.writeheader()
        writer.writerows(rows)
    return path


def figures(results):
    """Of a results file or dict."""
    scores = results["results"] if isinstance(results, dict) else read_run(results).raw.results
    return {
        (name, metric): round(value, 9) if isinstance(value, float) else value
        for name, own in scores.items()
        for metric, value in own.items()
        if "," in metric
    }


def signature(results):
    return next(iter(results["configs"].values()))["metadata"]["signature"]
