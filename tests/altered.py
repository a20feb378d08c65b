"""Models with a part swapped by hand, as no training would make them."""

from dataclasses import replace


def with_predictor(model, **fields):
    return replace(model, predictor=replace(model.predictor, **fields))


def with_row_rule(model, **fields):
    rule = replace(model.row_rule, **fields)
    return replace(model, rules=model.rules | {rule.name: rule})
