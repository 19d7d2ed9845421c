"""Work waits while its model is down or limited, and goes on when it is back."""
