"""Made-up support tickets in English, for the real encoder."""

import numpy as np
import pandas as pd

_SUBJECTS = {
    "card": ["my card", "the new card", "my debit card", "the replacement card"],
    "transfer": ["my transfer", "the payment to my landlord", "the money I sent", "a wire"],
    "login": ["my password", "the app's passcode", "my login", "the code to sign in"],
}
_TROUBLES = {
    "card": ["has not arrived", "was stolen", "is cracked", "got stuck in a cash machine"],
    "transfer": ["is still pending", "went to the wrong account", "bounced", "is late"],
    "login": ["does not work", "needs a reset", "is forgotten", "locks me out"],
}
_OPENINGS = ["", "Hello, ", "Help: ", "I think ", "It seems ", "Since Monday ", "Sorry, but "]
_CLOSINGS = [".", ". What can I do?", ", please help.", " again!", ". Who should I call?"]


def tickets(rows=240, seed=0):
    """One in twenty has the wrong label, as in any real queue."""
    rng = np.random.default_rng(seed)
    queues = list(_SUBJECTS)
    table = []
    for queue in rng.choice(queues, rows):
        choices = (_OPENINGS, _SUBJECTS[queue], _TROUBLES[queue], _CLOSINGS)
        text = "{}{} {}{}".format(*map(rng.choice, choices))
        table.append((text, rng.choice(queues) if rng.random() < 0.05 else queue))
    return pd.DataFrame(table, columns=["text", "label"]).drop_duplicates("text")
