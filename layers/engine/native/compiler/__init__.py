"""From a traced step and its derivative to a program: loops over one row's columns, and matmuls between them."""
