"""The code that a checkpoint's object needs: noting it in a save, and comparing it in a load."""
