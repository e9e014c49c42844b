"""The help that the embedded model gets, since it is small."""
