"""The schedule for trees and DAGs: all nodes of one height take a step together."""
