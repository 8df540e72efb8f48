"""One reader for each published format of graph. Each gives `Facts`."""
