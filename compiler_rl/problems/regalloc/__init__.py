"""What the two register allocation problems share. An episode is one function."""
