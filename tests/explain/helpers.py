import json
import urllib.error
import urllib.request

QUESTION = "😀 Which drug is best for gout with fever?"
OPTIONS = ["Allopurinol", "Aspirin", "Rest", "Evilol"]
HOSTILE = "<img src=x onerror=window.hacked=1>\x1b[31m"
"""The preferred name of the entity that "Evilol" links to."""
LONG = "😀 fever " + "and so on " * 60 + "until gout?"


def option(answer, label):
    return next(option for option in answer.options if option.label == label)


def edge_between(option, head, tail):
    ids = {node.name: node.id for node in option.nodes}
    return next(edge for edge in option.edges if (edge.head, edge.tail) == (ids[head], ids[tail]))


def request(url, body=None, **headers):
    """The status and the JSON of the reply. `body` is bytes, or something to send as JSON."""
    data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        reply = opener.open(urllib.request.Request(url, data, {"Content-Type": "application/json"} | headers))
    except urllib.error.HTTPError as error:
        reply = error
    with reply:
        return reply.status, json.load(reply)
