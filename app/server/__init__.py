"""The process: the application put together, its connections, and starting it."""
