"""Machine code from Python: the host CPU, a small language over LLVM, and the routines that every cell shares."""
