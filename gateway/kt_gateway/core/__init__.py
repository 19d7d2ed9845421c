"""What every feature shares: accounts, runs, delivery, budgets and approvals."""
