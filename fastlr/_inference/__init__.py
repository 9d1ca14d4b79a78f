"""How sure a least-squares fit is: from its moments, or from one more pass over its rows."""
