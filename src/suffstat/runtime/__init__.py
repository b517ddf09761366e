"""What any numerical program needs: threads, compiling, limits, and checks of input."""
