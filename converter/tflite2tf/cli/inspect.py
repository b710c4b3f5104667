"""`tflite2tf inspect`."""

import shutil
import textwrap
from argparse import Namespace
from collections.abc import Iterable
from typing import Any

from tflite2tf.api.inspecting import describe_model
from tflite2tf.api.layers import layers
from tflite2tf.api.members import describe_member
from tflite2tf.cli.layers import print_layers
from tflite2tf.cli.printing import complain, format_size, print_about, print_columns, print_json, print_signatures, warn
from tflite2tf.containers import Contents, open_contents
from tflite2tf.ir import format_model
from tflite2tf.planning import typed_model
from tflite2tf.text.name_runs import folded
from tflite2tf.text.quoting import printable
from tflite2tf.text.short_names import short_names

_MOST_LISTED = 8


def run(arguments: Namespace) -> int:
    contents = open_contents(arguments.model)
    names = contents.named(arguments.member)
    if len(names) > 1 and not arguments.graph and not arguments.layers:
        return _list_members(arguments, contents, names)
    file = contents.open(arguments.member)
    model = typed_model(file)
    warn(model.warnings)
    if arguments.json:
        facts = describe_model(model, file).to_dict()
        if arguments.graph:
            facts["graph"] = format_model(model)
        if arguments.layers:
            facts["layers"] = layers(model)
        print_json(facts)
    elif arguments.graph or arguments.layers:
        short = short_names(value.name for graph in model.graphs for value in graph.values())
        if arguments.graph:
            print(format_model(model, short))
        if arguments.layers:
            print_layers(layers(model), short)
    else:
        _print_summary(describe_model(model, file).to_dict())
    return 0


def _list_members(arguments: Namespace, contents: Contents, names: list[str]) -> int:
    members = [describe_member(contents, name) for name in names]
    if arguments.json:
        print_json({"model": arguments.model, "members": members})
    else:
        print(f"{contents.label} holds {len(members)} models")
        print_columns(map(_member_row, members))
        files = {name: size for member in members for name, size in member.get("packed_files", {}).items()}
        _print_list("Packed files", (f"{name} ({format_size(size)})" for name, size in files.items()))
        print("--member NAME picks one, and `convert --format` converts them all.")
    failed = [member for member in members if member["error"]]
    if failed:
        more = f" ({len(failed) - 1} more cannot be read)" if len(failed) > 1 else ""
        complain(failed[0]["error"] + more)
    return min((member["status"] for member in failed), default=0)


def _member_row(member: dict[str, Any]) -> tuple[str, ...]:
    if member["error"]:
        return member["name"], "cannot be read", "", ""
    keys = [run.name for run in folded((key, None) for key in member["signatures"])]
    return member["name"], format_size(member["bytes"]), f"{member['operators']} operators", ", ".join(_some(keys))


def _print_list(heading: str, entries: Iterable[str]) -> None:
    # No-break spaces keep each entry on one line.
    text = ", ".join(printable(entry).replace(" ", "\xa0") for entry in entries) or "none"
    lines = textwrap.wrap(
        text, min(shutil.get_terminal_size().columns, 120), initial_indent=heading.ljust(14), subsequent_indent=" " * 14
    )
    print("\n".join(lines).replace("\xa0", " "))


def _some(entries: list[str]) -> list[str]:
    if len(entries) <= _MOST_LISTED:
        return entries
    return [*entries[:_MOST_LISTED], f"and {len(entries) - _MOST_LISTED} more"]


def _print_summary(facts: dict[str, Any]) -> None:
    subgraphs = f"{facts['subgraphs']} subgraph{'s' * (facts['subgraphs'] != 1)}"
    heading = (facts["model"], facts["member"], format_size(facts["bytes"]), subgraphs, facts["description"][:60])
    print(printable("  ".join(filter(None, heading))))
    print_signatures(facts["signatures"])
    print_about(facts["about"])
    _print_list(
        f"{sum(facts['operators'].values())} operators ",
        (f"{name} {count}" for name, count in facts["operators"].items()),
    )
    _print_list("Parameters", (f"{count:,} {dtype}" for dtype, count in facts["parameters_by_type"].items()))
    state = folded((slot["name"], slot["type"]) for slot in facts["state"])
    _print_list("State", _some([f"{run.name} {facts['state'][run.positions[0]]['type']}" for run in state]))
    _print_list("Metadata", _some([f"{name} ({format_size(size)})" for name, size in facts["metadata"].items()]))
    _print_list("Packed files", (f"{name} ({format_size(size)})" for name, size in facts["packed_files"].items()))
    _print_formats(facts["formats"], facts["checked"])
    for flaw in facts["flaws"]:
        print(f"{flaw}. `convert -o NEW.tflite` repairs that.")


def _print_formats(formats: dict[str, Any], checked: str) -> None:
    """Formats that are refused for the same causes share a line."""
    by_problems: dict[tuple[str, ...], list[str]] = {(): []}
    for name, found in formats.items():
        by_problems.setdefault(tuple(found["problems"]), []).append(name)
    converting = by_problems.pop(())
    verdict = f"to {', '.join(converting) or 'nothing'}" if by_problems else "yes, to every format"
    if checked != "fully":
        verdict += f", going by its {checked}"
    print("Converts".ljust(14) + verdict)
    if one_at_a_time := [name for name in converting if formats[name]["needs_signature"]]:
        print(f"  {', '.join(one_at_a_time)}: one signature at a time, with --signature")
    for problems, names in by_problems.items():
        print(f"Not to {', '.join(names)}:")
        for problem in _some(list(problems)):
            print(f"  {printable(problem)}")
