"""What runs in the sandbox. It only records: the checks beside this package compare and judge."""
