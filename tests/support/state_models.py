"""Small models with variables."""

from tests.support.models import Subgraph, feed, given, op, random, result, variable


def add(x, y, **details):
    return op("ADD", x, y, table="AddOptions", **details)


def handle(name="total"):
    return op("VAR_HANDLE", out="resource", shared_name=name, container="")


def read(resource, shape=(3,)):
    return op("READ_VARIABLE", resource, out=result(shape=shape))


def assign(resource, value):
    return op("ASSIGN_VARIABLE", resource, value, out=[])


def initializer(value):
    return Subgraph([], effects=[assign(handle(), value)])


def call_once(graph):
    return op("CALL_ONCE", out=[], init_subgraph_index=graph)


def accumulator(initial=None):
    start = call_once(initializer(random(3) if initial is None else initial))
    resource = handle()
    before = read(resource)
    store = assign(resource, add(before, feed(3, name="x")))
    return Subgraph([op("NEG", before), op("NEG", read(resource), out=result(name="y"))], effects=[start, store])


def delay_line():
    """What it stores does not depend on what it read."""
    start, resource = call_once(initializer(random(3))), handle()
    before = op("NEG", read(resource))
    return Subgraph([before], effects=[start, assign(resource, feed(3))])


def growing():
    start, resource = call_once(initializer(random(1))), handle()
    history = op("CONCATENATION", read(resource, ()), feed(2), axis=0)
    return Subgraph([history], effects=[start, assign(resource, history)])


def accumulated_in_a_loop():
    start, count, test_count, resource = call_once(initializer(random(3))), given(0), given(0), handle()
    body = Subgraph([add(count, 1)], [count], [assign(resource, op("SIN", add(read(resource), random(3))))])
    condition = Subgraph([op("LESS", test_count, 3)], [test_count])
    turns = op("WHILE", given(0), out=[result("int32")], cond_subgraph_index=condition, body_subgraph_index=body)
    return Subgraph([read(handle())], effects=[start, turns[0].producer])


def counted_by_the_condition():
    start, count, test_count, resource = call_once(initializer(random(3))), given(0), given(0), handle()
    condition = Subgraph([op("LESS", test_count, 2)], [test_count], [assign(resource, add(read(resource), 1.0))])
    body = Subgraph([add(count, 1)], [count])
    turns = op("WHILE", given(0), out=[result("int32")], cond_subgraph_index=condition, body_subgraph_index=body)
    return Subgraph([read(handle())], effects=[start, turns[0].producer])


def assigned_in_a_branch():
    start, passed, other = (
        call_once(initializer(random(3))),
        result("resource", role="input"),
        result("resource", role="input"),
    )
    then = Subgraph([], [passed], [assign(passed, add(read(passed), 1.0))])
    choice = op(
        "IF", given([True]), handle(), out=[], then_subgraph_index=then, else_subgraph_index=Subgraph([], [other])
    )
    return Subgraph([read(handle())], effects=[start, choice])


def shared_by_signatures():
    setup = initializer(random(3))
    start, resource = call_once(setup), handle()
    total = add(read(resource), feed(3))
    writer = Subgraph([total], effects=[start, assign(resource, total)])
    again = call_once(setup)
    return {"add": writer, "get": Subgraph([op("MUL", read(handle()), feed(3), table="MulOptions")], effects=[again])}


def overwritten_variable_tensor():
    total = variable(3)
    before = op("NEG", total)
    return Subgraph([op("NEG", before)], effects=[add(before, feed(3), out=total).producer])
