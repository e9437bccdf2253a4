"""The compiled route: a whole scan as one native op, generated from the cell's traced step."""
