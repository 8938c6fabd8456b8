"""What users see of a result: its verdict, page, plots and citations, and a batch's index."""
