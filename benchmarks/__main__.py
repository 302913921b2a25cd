"""The one entry point. Each public module is a topic, and lists its functions in `PARTS`."""

import argparse
import inspect
import pkgutil
from importlib import import_module

import benchmarks


def parts_of(topic):
    module = import_module(f"benchmarks.{topic}")
    return {part.__name__.replace("_", "-"): part for part in module.PARTS}


def main():
    topics = [
        module.name
        for module in pkgutil.iter_modules(benchmarks.__path__)
        if not module.name.startswith("_")
    ]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=benchmarks.__doc__)
    parser.add_argument("topic", nargs="?", choices=topics)
    parser.add_argument("parts", nargs="*", help="default: every part of the topic")
    arguments = parser.parse_args()
    if arguments.topic is None:
        for topic in topics:
            print(f"{topic}: {' '.join(parts_of(topic))}")
        return
    parts = parts_of(arguments.topic)
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"no part named {', '.join(unknown)}; choose from {', '.join(parts)}")
    for name in arguments.parts or parts:
        print(f"## {arguments.topic} {name}\n\n{inspect.getdoc(parts[name])}\n", flush=True)
        parts[name]()


if __name__ == "__main__":
    main()
