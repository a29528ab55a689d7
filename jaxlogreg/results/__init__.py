"""What a fit returns: its fields, predictions, summary and file."""
