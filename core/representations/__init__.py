"""The ways in which an ensemble can see the input columns.

A representation is a function that is fitted on the training rows. It returns their features,
together with the view and the steps that will make the same features of new rows.
"""
