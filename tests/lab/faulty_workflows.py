"""Workflows with faults that the rules find, and a builder for graphs with branches."""

from tests.lab.workflows import CALL_URL, build_chain, make_node, make_webhook

BY_POSITION = {
    1: {"mode": "mergeByIndex", "join": "inner"},
    2: {"mode": "combine", "combinationMode": "mergeByPosition", "options": {}},
    3: {"mode": "combine", "combineBy": "combineByPosition", "options": {}},
}


def build_graph(identifier, name, nodes, *links, **settings):
    """A link is (source, target), then optionally the output, the input and the kind."""
    connections = {}
    for source, target, *rest in links:
        output, index, kind = (*rest, *(0, 0, "main")[len(rest) :])
        outputs = connections.setdefault(source, {}).setdefault(kind, [])
        outputs += [[] for _ in range(output + 1 - len(outputs))]
        outputs[output].append({"node": target, "type": kind, "index": index})
    return {**build_chain(identifier, name, *nodes, **settings), "connections": connections}


def make_merge(name, version, **parameters):
    return make_node(name, "merge", version, **BY_POSITION[int(version)] | parameters)


def make_item_nodes(name, count):
    """Two nodes that output `count` items, and need no task runner."""
    rows = f"={{{{ {{rows: Array(Number({count})).fill({{note: 'payload-marker'}})}} }}}}"
    return [
        make_node(f"Load {name.lower()}", "set", 3.4, mode="raw", jsonOutput=rows, options={}),
        make_node(name, "splitOut", 1, fieldToSplitOut="rows", options={}),
    ]


def build_two_branches(identifier, name, path, merges, products, prices):
    """Each of `merges` gets the products on its first input and the prices on its second."""
    nodes = [
        make_webhook(path),
        *make_item_nodes("Products", products),
        *make_item_nodes("Prices", prices),
        *merges,
    ]
    return build_graph(
        identifier,
        name,
        nodes,
        ("Webhook", "Load products"),
        ("Webhook", "Load prices"),
        ("Load products", "Products"),
        ("Load prices", "Prices"),
        *(("Products", merge_node["name"], 0, 0) for merge_node in merges),
        *(("Prices", merge_node["name"], 0, 1) for merge_node in merges),
    )


_CHARGE = make_node(
    "Charge the card", "httpRequest", 4.2, method="POST", url="={{ $json.query.url }}/charges"
)
FAULTY_WORKFLOWS = [
    build_two_branches(
        "labPrices",
        "Update prices",
        "prices",
        [make_merge("Pair with prices", 3.2)],
        5,
        "$execution.id % 4 ? 5 : 3",
    ),
    build_chain(
        "labCharge", "Take a payment", make_webhook("charge"), _CHARGE | {"retryOnFail": True}
    ),
    build_chain(
        "labNotify",
        "Notify the warehouse",
        make_webhook("notify"),
        CALL_URL | {"onError": "continueRegularOutput"},
    ),
]
