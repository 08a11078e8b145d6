"""What multiple-choice options give away without the question: measuring it, and removing it."""
