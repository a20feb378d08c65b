"""The admin API from a shell."""
