"""One closed-loop drive of one or more egos."""
