"""The captures of one run as a job: who works with whom, in what rhythm, and who holds the others up."""
