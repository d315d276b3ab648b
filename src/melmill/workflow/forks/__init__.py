"""On one host, jobs are forks of a process that has done their imports, so they start at once."""
