"""Text, files and progress bars, as users see them."""
