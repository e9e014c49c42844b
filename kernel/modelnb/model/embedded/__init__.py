"""The model that runs on this machine.

A child process fetches, converts and serves the weights, so all of that ends the moment it is stopped.
"""
