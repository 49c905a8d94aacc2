"""What a stage's code remembers from item to item, such as a count, and how a state holds it."""
