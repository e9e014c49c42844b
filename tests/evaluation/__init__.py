"""`make eval`: accuracy on a folder of labelled questions, in the layout of InfiAgent-DABench."""
