"""What follows a run: the report, the submission, its verification and the leaderboard."""
