"""One module for each kind of finding. A new one needs only a function `install`, which gets the `Watcher`."""
