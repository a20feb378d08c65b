"""The parts of the docstrings that all the estimators share.

Each is indented as it would be in a class's docstring, and is placed there on a line of its own.
"""

COMMON_PARAMETERS = """n_jobs : int, default=-1
        The number of threads for training, and for deciding many rows. -1 uses every core.
    random_state : int, RandomState or None, default=None
        The seed. On one kind of CPU one seed gives one model, with any number of threads.
    time : str or int, optional
        The column, by name or position, by which new rows come later than the training rows. The
        expected figures then allow for drift. By default such a column is looked for.
    independent : bool, default=False
        Say that new rows come from the same entities and period as the training rows, so that no
        groups and no time are looked for.
    use : list of str or int, optional
        Columns, by name or position, that stay inputs whatever they look like. Otherwise a column
        that looks like an identifier is left out, and a code such as -9999 is read as a missing
        value, each with a `DependenceWarning`. Naming the target keeps such a number in it."""

ENCODER_PARAMETER = """encoder : str or path, optional
        A pretrained ONNX sentence encoder that reads the free text too: its name on the Hugging
        Face hub, such as "Xenova/all-MiniLM-L6-v2", or its folder. `fit` fetches it, and the model
        then holds it. It needs the extra `text`."""

COMMON_ATTRIBUTES = """model_ : Model
        The trained model, with its `ensembles`, its `policy` and its expected `quality`.
    n_features_in_ : int
        The number of columns that `fit` was given, including any that were left out.
    feature_names_in_ : array of shape (n_features_in_,)
        Their names. It exists only if they had names."""

CLASSIFIER_ATTRIBUTES = f"""{COMMON_ATTRIBUTES}
    classes_ : array of shape (n_classes,)
        The labels, in the order of the probabilities. They keep their type."""
