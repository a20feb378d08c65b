"""The experiments of "Robust prediction in many-parameter models"."""
