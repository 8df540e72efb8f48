"""PrimeKG: kg.csv, or edges.csv with nodes.csv."""

from collections.abc import Collection
from pathlib import Path

from ...errors import InputError
from ...kg.graph import Names
from ..tables import Table, read_table
from .facts import Facts

_HEADS_FIRST = ("exposure", "drug", "disease", "anatomy", "gene/protein")
"""PrimeKG lists each edge both ways under one name. Of two types of node, the earlier one here is the head."""


def is_header(headings: Collection[str]) -> bool:
    return {"displayrelation", "xindex", "yindex"} <= set(headings)


def read_facts(table: Table, nodes_path: Path | None) -> Facts:
    """A node is known by its index, as its id is unique only within its source, and its name only within its type."""
    if {"xtype", "xname", "ytype", "yname"} <= set(table.headings):
        nodes = _nodes(table, "x", "y")
    elif nodes_path:
        nodes = _nodes(read_table(nodes_path, lambda headings: "nodeindex" in headings), "node")
    else:
        raise table.error("these are PrimeKG's edges by index; give its nodes.csv with --kg-names, or use its kg.csv")
    order = {kind: i for i, kind in enumerate(_HEADS_FIRST)}
    rank = {index: order.get(kind, len(order)) for index, (kind, _) in nodes.items()}
    triples = []
    for row, x, relation, y in zip(table.rows, *_columns(table, "xindex", "displayrelation", "yindex"), strict=True):
        if x not in nodes or y not in nodes:
            raise table.error(f"{nodes_path} lacks the node {y if x in nodes else x}", row)
        triples.append((x, relation, y) if rank[x] <= rank[y] else (y, relation, x))
    names: Names = {index: [name] for index, (_, name) in nodes.items()}
    return Facts(triples, names, "PrimeKG's columns x_index, display_relation, y_index, with the nodes' names")


def _nodes(table: Table, *prefixes: str) -> dict[str, tuple[str, str]]:
    """The type and the name of each index, from the columns whose headings have these prefixes."""
    nodes: dict[str, tuple[str, str]] = {}
    for prefix in prefixes:
        columns = _columns(table, f"{prefix}index", f"{prefix}type", f"{prefix}name")
        for index, kind, name in dict.fromkeys(zip(*columns, strict=True)):
            if nodes.setdefault(index, (kind, name)) != (kind, name):
                cause = f"node {index} is both the {' '.join(nodes[index])!r} and the {f'{kind} {name}'!r}"
                raise InputError(f"{table.path}: {cause}; to read the names alone, give --kg-columns")
    return nodes


def _columns(table: Table, *headings: str) -> list[list[str]]:
    columns = []
    for name in headings:
        if (index := table.find_column(frozenset({name}))) is None:
            raise table.error("expected PrimeKG's header node_index, node_type, node_name")
        columns.append(table.column(index))
        if "" in columns[-1]:
            raise table.error(f"{table.title(index)} is empty", table.rows[columns[-1].index("")])
    return columns
