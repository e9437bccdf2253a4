import sys
from pathlib import Path

# `toy_task` is both imported and run as a script.
sys.path.insert(0, str(Path(__file__).parent))
# Collecting it for doctests would import it again, and register its model class twice.
collect_ignore = ["toy_task.py"]
