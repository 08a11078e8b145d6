"""The report and the leaderboard."""
