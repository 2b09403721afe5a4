"""How often the file that a fix changed is found from the fix's description. See docs/benchmarks.md.

    python benchmarks/retrieval.py CASES.jsonl... --trees FOLDER [--aider PYTHON --keep FOLDER] [--embeddings]

A case has `package`, `version`, `query`, `gold` (paths) and perhaps `symbols` (`path::qualified.name`).
FOLDER holds each project as PACKAGE-VERSION. Tokens are counted with cl100k.
"""

import argparse
import json
import math
import re
import subprocess
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path
from statistics import mean, median

import tiktoken

BUDGET = 4096


def nbsolve(root, queries, options):
    from nbsolve.index import Index, draw_map, find

    Index(root)
    for query in queries:
        start = time.perf_counter()
        index = Index(root, embeddings=options.embeddings)
        drawn = draw_map(index, query, budget=BUDGET, cache=False)
        seconds = time.perf_counter() - start
        symbols = [f"{hit.path}::{hit.symbol}" for hit in find(index, query, cache=False)]
        yield {"files": drawn.files, "text": drawn.text, "seconds": seconds, "symbols": symbols}


def bm25(root, queries, options):
    """Okapi BM25 over the words of the same files, with identifiers split and nothing else."""
    from nbsolve.index import Index

    def words(text):
        return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", text)]

    index, postings, lengths = Index(root), defaultdict(dict), {}
    for path in index.paths:
        counts = Counter(words(index.text(path)))
        lengths[path] = counts.total()
        for word, count in counts.items():
            postings[word][path] = count
    usual = mean(lengths.values())
    for query in queries:
        start, scores = time.perf_counter(), Counter()
        for word in sorted(set(words(query))):
            rarity = math.log(1 + (len(lengths) - len(postings[word]) + 0.5) / (len(postings[word]) + 0.5))
            for path, count in postings[word].items():
                scores[path] += rarity * count / (count + 1.2 * (0.25 + 0.75 * lengths[path] / usual))
        yield {"files": [path for path, _ in scores.most_common(100)], "seconds": time.perf_counter() - start}


def aider(root, queries, options):
    """Its answers take seconds each, so they are kept."""
    kept = options.keep / f"{root.name}.json"
    answers = json.loads(kept.read_text()) if kept.exists() else {}
    if missing := [query for query in queries if query not in answers]:
        with tempfile.TemporaryDirectory() as cache:
            command = [options.aider, Path(__file__).with_name("aider_map.py"), root, cache]
            asked = "".join(f"{json.dumps(query)}\n" for query in missing)
            done = subprocess.run(command, input=asked, capture_output=True, text=True, check=True)
        answers |= zip(missing, map(json.loads, done.stdout.splitlines()), strict=True)
        kept.parent.mkdir(parents=True, exist_ok=True)
        kept.write_text(json.dumps(answers))
    return [answers[query] for query in queries]


def measures(case, answer):
    gold, files = set(case["gold"]), answer["files"]
    rank = next((place for place, path in enumerate(files, 1) if path in gold), math.inf)
    found = {f"Hit@{k}": rank <= k for k in (1, 5, 10)}
    found |= {
        "Recall@10": len(gold & set(files[:10])) / len(gold),
        "MRR": 1 / rank,
        "ms": 1000 * answer["seconds"],
    }
    if "text" in answer:
        found["In map"] = any(re.search(rf"(?m)^{re.escape(path)}(?!\w)", answer["text"]) for path in gold)
        found["Over budget"] = (
            len(tiktoken.get_encoding("cl100k_base").encode_ordinary(answer["text"])) > BUDGET
        )
    if case.get("symbols") and "symbols" in answer:
        found["Symbol@10"] = not set(case["symbols"]).isdisjoint(answer["symbols"][:10])
    return found


COLUMNS = ("Hit@1", "Hit@5", "Hit@10", "Recall@10", "MRR", "Symbol@10", "In map", "Over budget", "ms")


def row(name, method, results):
    def cell(column):
        values = [result[column] for result in results if column in result]
        if not values:
            return ""
        return (
            f"{median(values):.0f}"
            if column == "ms"
            else format(mean(values), ".2f" if column == "MRR" else ".0%")
        )

    print("|", " | ".join([name, str(len(results)), method, *map(cell, COLUMNS)]), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="+", type=Path)
    parser.add_argument("--trees", type=Path, required=True)
    parser.add_argument("--aider", metavar="PYTHON", help="of an environment with aider-chat")
    parser.add_argument("--keep", type=Path, default=Path("aider-answers"))
    parser.add_argument("--embeddings", action="store_true")
    parser.add_argument("--only", choices=("nbsolve", "bm25", "aider"))
    options = parser.parse_args()
    trees = {folder.name.lower(): folder for folder in options.trees.iterdir()}
    print("| Cases | n | Method |", " | ".join(COLUMNS), "|\n|" + "---|" * (3 + len(COLUMNS)))
    for method in (nbsolve, bm25, aider) if options.aider else (nbsolve, bm25):
        if options.only not in (None, method.__name__):
            continue
        everything = []
        for file in options.cases:
            projects, results = defaultdict(list), []
            for case in map(json.loads, file.read_text().splitlines()):
                projects[trees[f"{case['package']}-{case['version']}".lower()]].append(case)
            for root, cases in projects.items():
                results += map(measures, cases, method(root, [case["query"] for case in cases], options))
            row(file.stem, method.__name__, results)
            everything += results
        row("all", method.__name__, everything)


if __name__ == "__main__":
    main()
