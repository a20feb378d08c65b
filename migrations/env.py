"""Run the migrations, inside the transaction that `Database.migrate` has opened."""

from alembic import context

context.configure(**context.config.attributes, render_as_batch=True)
context.run_migrations()
