"""From a column of cells to times, and from times to a calendar."""
