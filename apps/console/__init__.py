"""What the apps' commands share. Importing it does not import TensorFlow."""
