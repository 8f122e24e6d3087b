"""The bookkeeping of a run: its budget, clocks, summary, folder and progress display."""
