"""The only code of ours inside the sandbox.

It runs on the user's interpreter, imports nothing else of ours, and imports no library that the
notebook has not imported itself. The host trusts nothing that it sends back.
"""
