"""The representations that an ensemble can be trained on, by the names that users know."""

from demur.core.free_text.embedded import ENCODED
from demur.core.free_text.fitting import words
from demur.core.representations import signal, tabular
from demur.core.representations.base import Representation

REPRESENTATIONS: dict[str, Representation] = {
    "standard": tabular.standard,
    "scaled": tabular.scaled,
    "ranks": tabular.ranks,
    "sphered": tabular.sphered,
    "selected": tabular.selected,
    "bins": tabular.bins,
    "rbf": tabular.rbf,
    "laplace": tabular.laplace,
    "gaussian": tabular.gaussian,
    "manhattan": tabular.manhattan,
    "components": tabular.components,
    "words": words,
    **ENCODED,
    "trace": signal.trace,
    "spectrum": signal.spectrum,
    "sonogram": signal.sonogram,
    "fine_sonogram": signal.fine_sonogram,
    "envelope": signal.envelope,
    "sonograms": signal.sonograms,
    "intervals": signal.intervals,
    "kernels": signal.kernels,
    "raw": tabular.raw,
}
