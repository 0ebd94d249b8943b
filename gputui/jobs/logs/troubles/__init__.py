"""The known ways for a job to go wrong, by subject: each with its cause, its advice and the lines that show it."""
