"""`make eval`: the measurements. Most take a folder of tables and questions in the layout of InfiAgent-DABench."""
