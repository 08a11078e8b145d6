"""A model as a judge: opening it, checking it and getting its verdicts. Its prompts are its protocol's."""
