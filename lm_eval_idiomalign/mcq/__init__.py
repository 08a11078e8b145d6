"""Multiple choice with typed distractors."""
