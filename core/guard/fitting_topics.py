"""Fit the guard's test for texts that are off topic, which needs an encoder."""

import numpy as np
from scipy import sparse

from demur.core.arrays import Flags, Floats, Ints
from demur.core.data.kinds.free_text import Texts
from demur.core.datasets.training_set import TrainingSet
from demur.core.free_text.embedded import encoded_columns
from demur.core.free_text.fitting import fit_terms, tf_idf_matrix
from demur.core.free_text.lexicons import Lexicon
from demur.core.free_text.topics import Cloud, Topic, likeness
from demur.core.guard.false_alarms import RATE_OF_ONE_TEST
from demur.core.representations.landmarks import clusters_of_groups

_FEWEST_GROUPS = 40  # fewer texts do not show what is on topic
_FOLDS = 4  # the limits are set on texts that were held out
_FITTED_TEXTS = 2000  # enough for the cloud and the phrasings, and bounds their time and size
_MOST_AXES = 128  # along further ones, the texts vary little more than along any other
_GROUPS_PER_AXIS = 4  # so few axes cannot span the training texts, and so give none away
_MOST_TERMS = 2048  # the commonest tell the usual wording
_UNLIKE_SHARE = 0.25  # of ordinary texts, whose words are too unusual to vouch for them
_TINY = 1e-12  # so that texts which are all alike have a scale


def fit_topic(data: TrainingSet, column: int, known_shares: Floats) -> tuple[Topic | None, Flags]:
    """Return the topic of a column's texts, or None without an encoder or enough texts.

    Also return a mask of the texts that would be off topic had they not been trained on.
    `known_shares` [texts] are likewise those that they would have as new texts.
    """
    is_off = np.zeros(len(data), np.bool_)
    if data.embeddings is None or column not in encoded_columns(data):
        return None, is_off
    texts, groups, encoder = (
        data.rows.values(data.schema, column),
        data.groups,
        data.embeddings.encoder,
    )
    embeddings = data.embeddings.embed(encoder, texts)
    usable = np.flatnonzero(~np.isnan(known_shares) & ~np.isnan(embeddings[:, 0]))
    distinct_groups, group_of_usable = np.unique(groups[usable], return_inverse=True)
    if len(distinct_groups) < _FEWEST_GROUPS:
        return None, is_off

    def fit_to(rows: Ints) -> tuple[Cloud, Lexicon]:
        """Fit both parts to an evenly spaced sample of these rows."""
        rows = rows[np.linspace(0, len(rows) - 1, min(len(rows), _FITTED_TEXTS)).astype(int)]
        row_groups = np.unique(groups[rows], return_inverse=True)[1]
        return (
            _fit_cloud(embeddings[rows], int(row_groups.max()) + 1),
            _fit_phrasings(column, [texts[row] for row in rows], embeddings[rows], row_groups),
        )

    distances, likenesses = np.empty((2, len(usable)))
    for fold in range(_FOLDS):
        held_out = group_of_usable % _FOLDS == fold
        cloud, phrasings = fit_to(usable[~held_out])
        rows = usable[held_out]
        distances[held_out] = cloud.distances(embeddings[rows])
        likenesses[held_out] = likeness(phrasings, [texts[row] for row in rows])

    cloud, phrasings = fit_to(usable)
    topic = Topic(
        encoder,
        cloud,
        most_distance=float(np.quantile(distances, 1 - RATE_OF_ONE_TEST, method="higher")),
        phrasings=phrasings,
        sure_likeness=float(np.quantile(likenesses, _UNLIKE_SHARE)),
        sure_share=float(np.median(known_shares[usable])),
    )
    is_doubted = topic.doubts(likenesses, known_shares[usable])
    is_off[usable] = is_doubted & (distances > topic.most_distance)
    return topic, is_off


def _fit_cloud(embeddings: Floats, group_count: int) -> Cloud:
    """Return the cloud of `embeddings` [texts, width].

    Its covariance is that along the leading axes, plus the mean variance in every direction.
    """
    covariance = np.atleast_2d(np.cov(embeddings, rowvar=False, bias=True))
    variances, axes = np.linalg.eigh(covariance)
    mean_variance = max(float(variances.mean()), _TINY)
    count = min(_MOST_AXES, group_count // _GROUPS_PER_AXIS)
    leading = variances[::-1][:count].clip(0)
    shortened = axes[:, ::-1][:, :count] * np.sqrt(leading / (leading + mean_variance))
    return Cloud(embeddings.mean(axis=0), np.ascontiguousarray(shortened.T, np.float32))


def _fit_phrasings(column: int, texts: Texts, embeddings: Floats, groups: Ints) -> Lexicon:
    """Cluster the texts by their embeddings, and return each cluster's usual words."""
    terms = fit_terms(texts, groups, _MOST_TERMS, spelled=False)
    cluster_of_text = clusters_of_groups(embeddings, groups)
    membership = sparse.csr_array((np.ones(len(texts)), (np.arange(len(texts)), cluster_of_text)))
    sums = (tf_idf_matrix(terms, texts).T @ membership).toarray()
    centres = sums / (np.linalg.norm(sums, axis=0) + _TINY)
    no_categories = np.empty(0, np.float32)
    return Lexicon(column, terms, np.ascontiguousarray(centres, np.float32), no_categories)
