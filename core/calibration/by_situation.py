"""Share a user's rows out among the rules, each of which is set on rows of its own situation."""

from dataclasses import replace

import numpy as np

from demur.core.datasets.labelled_rows import LabelledRows
from demur.core.deciding.rule import Rules, row_rule_of
from demur.core.deciding.situations import NEW, SITUATIONS, Situations
from demur.core.predictor import Predictor
from demur.core.ranges import Clusters

_FEWEST_ROWS = 50  # a rule's stored answers set it better than fewer rows could
_MOST_ENTITIES = 0.5  # rows of this share of the known entities are a sample of rows, not of them


def rows_by_rule(
    predictor: Predictor, rules: Rules, labelled: LabelledRows
) -> dict[str, LabelledRows]:
    """Return the rows that each rule can be set on, by the rule's name and with the most first.

    A situation is left out if it has no rule, or only a few rows beside a larger one. The user's
    word that the rows are independent, or that their entities only share names with trained ones,
    gives them all to the most cautious rule.
    """
    situations = predictor.situations
    if situations is None or labelled.independent or (labelled.fresh and situations.entity_columns):
        return {row_rule_of(rules).name: labelled}
    codes = situations.of(labelled.rows.cells)
    counts = np.bincount(codes, minlength=len(SITUATIONS))
    by_rule: dict[str, LabelledRows] = {}
    for code in np.argsort(-counts, kind="stable").tolist():
        if SITUATIONS[code] in rules and counts[code] >= (_FEWEST_ROWS if by_rule else 1):
            rows = labelled.take(codes == code)
            by_rule[SITUATIONS[code]] = rows if code == NEW else of_known_entities(situations, rows)
    return by_rule


def of_known_entities(situations: Situations, labelled: LabelledRows) -> LabelledRows:
    """Return rows of known entities, which no longer count as groups if most entities are there.

    New rows will be about these very entities, so the entities add no sampling error.
    """
    if not situations.entity_columns:
        return labelled
    positions, _ = situations.find_entities(labelled.rows.cells)
    groups = labelled.clusters.groups
    if groups is None or len(np.unique(positions)) < _MOST_ENTITIES * len(situations.entities):
        return labelled
    are_the_entities = groups.max() + 1 == len(np.unique(positions))
    if not are_the_entities:  # copies, or groups that the user named, tie the rows as well
        return labelled
    return replace(labelled, clusters=Clusters(None, labelled.clusters.periods))
