"""The toolkit for passes that recognize a chain of operators and put others in its place.

A pass is a rule, which gets one node at a time. It looks at the graph, and declines unless all is as it must be. Then
it replaces the chain's last node, and the nodes before that go once nothing reads them:

>>> def drop_sign(editor, node):
...     negation = present(made_by(node.input(0), "NEG"))
...     with editor.replacing(node) as new:
...         new.again(node, negation.inputs, into=node.output)
>>> model = parse('''
... x = input float32[2]
... negated = NEG(x)
... y = ABS(negated)
... ''')
>>> operators(apply_rule(model, drop_sign, "ABS"))
['ABS']

    rules       runs a rule over a model, and replaces nodes
    new_nodes   builds what replaces them
    nodes       a list of new nodes, and small edits that other passes use too
    declining   how a rule says no
    walks       bounded walks through the graph, which keep a pass linear in the model's size
    matching    questions about a node, and about who reads a chain
    constants   the one number in a tensor
    reshapes    what a value was before it was reshaped
    slices      which part of a tensor a slice or a split takes
    weights     a stored constant through its rearrangements, still lazy
    indices     names for axes that hold through reshapes and transposes, as in an einsum
    layouts     values with such names, and the moves from one layout to another
    sizes       sizes that are known only when the model runs
"""
