"""The evaluator puts an agent file's folder first on `sys.path`, so this one holds nothing else."""
