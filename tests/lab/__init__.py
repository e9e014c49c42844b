"""A package, so that the browser closes when these tests end: its event loop would break `asyncio.run` in others."""
